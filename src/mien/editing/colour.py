"""Giving a new face the old one's skin tone and light."""

from collections.abc import Callable

import cv2
import numpy as np

from mien.core.face import Patch

CELLS = 16
LIGHT_SPREAD = 2.2  # in cells: wide enough that eyes, brows and lips keep their own shading
BLACK = 12.0  # keeps ratios of dark pixels from running wild


def coarse(image: np.ndarray) -> np.ndarray:
    return cv2.resize(image, (CELLS, CELLS), interpolation=cv2.INTER_AREA).astype(np.float32, copy=False)


def regained(patch: Patch, original: np.ndarray, average: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """Scale the patch so that, over the face, its `average` is the original's."""
    weight = coarse(patch.alpha)[..., None] ** 2 + 1e-6
    old, new = (average((coarse(image).clip(0) + BLACK) * weight) for image in (original, patch.pixels))
    gain = cv2.resize((old / new).clip(0.1, 10), patch.alpha.shape)
    return (patch.pixels + BLACK) * gain - BLACK


COLOUR_MATCHERS: dict[str, Callable[[Patch, np.ndarray], np.ndarray]] = {
    "light": lambda patch, original: regained(
        patch, original, lambda cells: cv2.GaussianBlur(cells, (0, 0), LIGHT_SPREAD)
    ),
    "mean": lambda patch, original: regained(patch, original, lambda cells: cells.sum(axis=(0, 1), keepdims=True)),
    "none": lambda patch, original: patch.pixels,
}
