"""Smooth warps between the landmarks of faces that share a framing.

A thin-plate spline moves every pixel, so forehead, hair and background follow the face without triangles or seams.
Fields are coarse, and measured in sides of the picture, so that one serves planes of any size.
"""

import cv2
import numpy as np

from mien.core.face import BROWS
from mien.core.geometry import apply_flow

GRID = 256
STIFFNESS = 2e-5  # lets points that coincide, as closed lips do, be pulled apart
LEAST_AREA = 0.03  # that a warp may squeeze any spot to
EDGE = np.array([(x, y) for x in np.linspace(0, 1, 6) for y in np.linspace(0, 1, 6) if 0 in (x % 1, y % 1)])
_LINE = ((np.arange(GRID) + 0.5) / GRID).astype(np.float32)


def add_surroundings(landmarks: np.ndarray) -> np.ndarray:
    """The face's points, three on its forehead, and the picture's edge, which stays put."""
    forehead = landmarks[BROWS].mean(axis=0) + (landmarks[27] - landmarks[8]) * 0.35
    across = (landmarks[16] - landmarks[0]) * 0.35
    return np.vstack([landmarks, forehead - across, forehead, forehead + across, EDGE])


def bend(squared_distance: np.ndarray) -> np.ndarray:
    return squared_distance * np.log(squared_distance + np.float32(1e-12))


def fit_spline(points: np.ndarray, values: np.ndarray) -> np.ndarray:
    """(GRID, GRID, 2): the smoothest field that takes `values` at `points`."""
    count, affine = len(points), np.column_stack([np.ones(len(points)), points])
    bends = bend(np.square(points[:, None] - points).sum(axis=2)) + STIFFNESS * np.eye(count)
    system = np.block([[bends, affine], [affine.T, np.zeros((3, 3))]])
    weights = np.linalg.solve(system, np.vstack([values, np.zeros((3, 2))])).astype(np.float32)
    across, down = (np.square(_LINE[:, None] - points[:, axis].astype(np.float32)) for axis in (0, 1))
    field = np.vstack([bend(rows[:, None] + across) @ weights[:count] for rows in np.split(down, 32)])
    return field + weights[count] + _LINE[:, None] * weights[count + 1] + _LINE[:, None, None] * weights[count + 2]


def measure_areas(field: np.ndarray) -> np.ndarray:
    """How much of the source each spot covers. Below zero, the warp folds."""
    across, down = (cv2.Sobel(field, -1, dx, 1 - dx, ksize=1, scale=GRID / 2) for dx in (1, 0))
    return (1 + across[..., 0]) * (1 + down[..., 1]) - across[..., 1] * down[..., 0]


def unfold(field: np.ndarray, *shares: float) -> np.ndarray:
    """Smooth the field wherever any of these `shares` of it would fold."""
    for attempt in range(60):
        folds = np.any([measure_areas(field * np.float32(share)) < LEAST_AREA for share in shares], axis=0)
        if not folds.any():
            break
        spread = 1 + attempt / 3
        near = (cv2.GaussianBlur(folds.astype(np.float32), (0, 0), spread) * 6 * spread).clip(0, 1)
        field = field + (cv2.GaussianBlur(field, (0, 0), spread) - field) * near[..., None]
    return field


def displace(plane: np.ndarray, field: np.ndarray) -> np.ndarray:
    """Each pixel of a square plane, taken from `field` away."""
    size = len(plane)
    return apply_flow(plane, [cv2.resize(field[..., axis] * np.float32(size), (size, size)) for axis in (0, 1)])
