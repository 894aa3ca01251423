"""Soft edges, and one patch laid over another."""

import cv2
import numpy as np

from mien.face import Patch

FEATHER = 1 / 42  # of the crop's side


def feathered(alpha: np.ndarray) -> np.ndarray:
    """Fade out inside the mask's edge, so that nothing spills onto what lies beyond it."""
    soft = cv2.GaussianBlur(alpha, (0, 0), len(alpha) * FEATHER, borderType=cv2.BORDER_CONSTANT)
    inside = ((soft - 0.45) * 2).clip(0, 1) * alpha
    inside[[0, -1]] = inside[:, [0, -1]] = 0  # pasting repeats the edge
    return inside


def over(patch: Patch, pixels: np.ndarray) -> np.ndarray:
    return pixels + (patch.pixels - pixels) * patch.alpha[..., None]


def stacked(upper: Patch, lower: Patch | None) -> Patch:
    """The one patch that does what both would."""
    if lower is None:
        return upper
    alpha = upper.alpha + lower.alpha * (1 - upper.alpha)
    return Patch(over(Patch(upper.pixels, upper.alpha / alpha.clip(1e-6)), lower.pixels), alpha)
