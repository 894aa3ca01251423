"""Giving a new face the old one's skin tone and light."""

import cv2
import numpy as np

from mien.core.face import Patch

CELLS = 16
LIGHT_SPREAD = 2.2  # in cells: wide enough that eyes, brows and lips keep their own shading
BLACK = 12.0  # keeps ratios of dark pixels from running wild


def coarsen(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (CELLS, CELLS), interpolation=cv2.INTER_AREA).astype(np.float32, copy=False)


def match_colour(patch: Patch, crop: np.ndarray, method: str) -> np.ndarray:
    """The patch's (size, size, 3) float32 pixels, scaled to the uint8 crop's `light` or `mean` over the face."""
    if method == "none":
        return patch.pixels
    weight = coarsen(patch.alpha)[..., None] ** 2 + 1e-6

    def average(image: np.ndarray) -> np.ndarray:
        cells = (coarsen(image).clip(0) + BLACK) * weight
        if method == "mean":
            return cells.sum(axis=(0, 1), keepdims=True)
        return cv2.GaussianBlur(cells, (0, 0), LIGHT_SPREAD)

    gain = cv2.resize((average(crop) / average(patch.pixels)).clip(0.1, 10), patch.alpha.shape)
    return (patch.pixels + BLACK) * gain - BLACK
