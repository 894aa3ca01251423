"""The values that pass between stages."""

import math
from dataclasses import dataclass

import numpy as np

from mien.geometry import fit_similarity

# Indices into the 68 iBUG points. Left and right are the viewer's.
JAW, BROWS, NOSE = slice(0, 17), slice(17, 27), slice(27, 36)
LEFT_EYE, RIGHT_EYE, EYES, MOUTH = slice(36, 42), slice(42, 48), slice(36, 48), slice(48, 68)
MIRRORED = np.r_[16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40, 54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1]  # fmt: skip


def roll_of(landmarks: np.ndarray) -> float:
    """Clockwise tilt in radians. The eye line and the eye-to-mouth line both vote, so it holds in profile."""
    left, right, mouth = (landmarks[part].mean(axis=0) for part in (LEFT_EYE, RIGHT_EYE, MOUTH))
    across, down = right - left, mouth - (left + right) / 2
    return math.atan2(across[1] - down[0], across[0] + down[1])


def eye_distance(landmarks: np.ndarray) -> np.ndarray:
    """Distance between the outer eye corners of (..., 68, 2) points, the usual unit of landmark error."""
    return np.linalg.norm(landmarks[..., 36, :] - landmarks[..., 45, :], axis=-1)


@dataclass(frozen=True, eq=False)
class Face:
    """One face, in pixels of the upright picture."""

    box: np.ndarray  # x1, y1, x2, y2
    score: float
    landmarks: np.ndarray  # (68, 2)
    track: int = 0


@dataclass(frozen=True)
class Framing:
    """Where a model wants a face: `anchors` are (landmark index, x, y), as fractions of the crop's side."""

    size: int
    anchors: tuple[tuple[int, float, float], ...]

    def matrix(self, landmarks: np.ndarray) -> np.ndarray:
        """From the picture to the crop."""
        anchors = np.array(self.anchors)
        return fit_similarity(landmarks[anchors[:, 0].astype(int)], anchors[:, 1:] * self.size - 0.5)


@dataclass(frozen=True, eq=False)
class Patch:
    """New pixels for a crop."""

    pixels: np.ndarray  # (size, size, 3) float32 RGB, 0 to 255
    alpha: np.ndarray  # (size, size) float32, 0 to 1
