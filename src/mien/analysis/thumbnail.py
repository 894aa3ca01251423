"""A crop at a glance, for telling whether a face has changed since a network last saw it."""

import cv2
import numpy as np

SIDE = 32  # fine enough to show a lid or a lip, and coarse enough to hide grain


def make_thumbnail(crop: np.ndarray) -> np.ndarray:
    return cv2.resize(crop, (SIDE, SIDE), interpolation=cv2.INTER_AREA)


def measure_change(first: np.ndarray, second: np.ndarray) -> float:
    return cv2.norm(first, second, cv2.NORM_INF)
