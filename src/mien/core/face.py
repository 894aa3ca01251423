"""The values that pass between stages."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from mien.core.geometry import AS_COMPLEX, apply_flow, fit_similarity

# Indices into the 68 iBUG points. Left and right are the viewer's.
JAW, BROWS = slice(0, 17), slice(17, 27)
LEFT_EYE, RIGHT_EYE, EYES, MOUTH = slice(36, 42), slice(42, 48), slice(36, 48), slice(48, 68)
MIRRORED = np.r_[
    16:-1:-1, 26:16:-1, 27:31, 35:30:-1, 45:41:-1, 47, 46, 39:35:-1, 41, 40, 54:47:-1, 59:54:-1, 64:59:-1, 67:64:-1
]

SURE = 0.5  # the confidence below which landmarks are a guess, and the face is not edited


# The mean face of 300-W, in sides of the square around its points, with a rough depth toward the viewer.
_LEFT_HALF = (
    *((0, -0.483, -0.293, -0.45), (2, -0.466, -0.039, -0.43), (4, -0.39, 0.201, -0.33)),
    *((36, -0.294, -0.303, -0.06), (39, -0.126, -0.291, 0), (48, -0.186, 0.15, 0.01)),
    *((27, 0, -0.314, 0.09), (30, 0, -0.063, 0.23), (33, 0, 0.026, 0.13)),
)
_HEAD = np.array(sorted({*_LEFT_HALF, *((int(MIRRORED[index]), -x, y, z) for index, x, y, z in _LEFT_HALF)}))

_HEAD_POINTS, _HEAD_SOLVER = _HEAD[:, 0].astype(int), np.linalg.pinv(_HEAD[:, 1:] - _HEAD[:, 1:].mean(axis=0))
# As weights on the points: from one eye to the other, and from between them to the mouth.
_LEFT, _RIGHT, _BOTH, _LIPS = (np.eye(68)[part].mean(axis=0) for part in (LEFT_EYE, RIGHT_EYE, EYES, MOUTH))
_AXES = np.array([_RIGHT - _LEFT, _LIPS - _BOTH])


def estimate_roll(landmarks: np.ndarray) -> float:
    """Clockwise tilt in radians. The eye line and the eye-to-mouth line both vote, so it holds in profile."""
    across, down = _AXES @ landmarks
    return math.atan2(across[1] - down[0], across[0] + down[1])


def measure_eyes(landmarks: np.ndarray) -> np.ndarray:
    """Distance between the outer eye corners of (..., 68, 2) points, the usual unit of landmark error."""
    return np.linalg.norm(landmarks[..., 36, :] - landmarks[..., 45, :], axis=-1)


def measure_span(landmarks: np.ndarray) -> np.ndarray:
    """The eye distance of (..., 68, 2) points, kept from shrinking to nothing as the head turns away."""
    bridge_to_chin = np.linalg.norm(landmarks[..., 27, :] - landmarks[..., 8, :], axis=-1)
    return np.maximum(measure_eyes(landmarks), 0.6 * bridge_to_chin)


def estimate_pose(landmarks: np.ndarray) -> dict[str, float]:
    """Degrees, of the rigid head that fits best: yaw to the viewer's right, pitch down, roll clockwise."""
    left, _, right = np.linalg.svd((_HEAD_SOLVER @ landmarks[_HEAD_POINTS]).T, full_matrices=False)
    (a, b, c), (d, e, f) = (left @ right).tolist()  # the picture's axes, as the head has them
    # The head turns about its own neck first, so that pitch and roll stay apart even in full profile.
    angles = math.atan2(c * e - b * f, a * e - b * d), math.asin(min(max(a * f - c * d, -1), 1)), math.atan2(-b, e)
    return dict(zip(("yaw", "pitch", "roll"), map(math.degrees, angles), strict=True))


def outline_jaw(landmarks: np.ndarray) -> np.ndarray:
    """With the jaw points that a turn has hidden brought out to the face's edge, where edit models want them."""
    points = (landmarks - landmarks[8]) @ AS_COMPLEX
    # On each side, the edge runs about straight from the chin to the end of the brow.
    outward = np.repeat([points[17] * -1j, points[26] * 1j], [8, 9])
    depth = -(points[JAW] * outward.conjugate()).real
    if depth.max() <= 0:
        return landmarks
    shift = outward * depth.clip(0) / (np.abs(outward) ** 2 + 1e-9)
    return np.vstack([landmarks[JAW] + np.column_stack([shift.real, shift.imag]), landmarks[JAW.stop :]])


def fit_box(landmarks: np.ndarray) -> np.ndarray:
    """The box of the points and of the forehead above them."""
    forehead = landmarks[19:25] + (landmarks[27] - landmarks[8]) * 0.3
    xs, ys = np.concatenate([landmarks, forehead]).T.tolist()
    return np.array([min(xs), min(ys), max(xs), max(ys)])


@dataclass(frozen=True, eq=False)
class Face:
    """One face, in pixels of the upright picture."""

    box: np.ndarray  # x1, y1, x2, y2
    score: float
    landmarks: np.ndarray  # (68, 2)
    track: int = 0
    confidence: float = 1.0  # that the landmarks lie on a face
    identity: np.ndarray | None = None  # unit length; over all of the track so far

    @cached_property
    def pose(self) -> dict[str, float]:
        return estimate_pose(self.landmarks)


@dataclass(frozen=True)
class Framing:
    """Where a model wants a face: `anchors` are (landmark index, x, y), as fractions of the crop's side."""

    size: int
    anchors: tuple[tuple[int, float, float], ...]

    @cached_property
    def places(self) -> tuple[np.ndarray, np.ndarray]:
        anchors = np.array(self.anchors)
        return anchors[:, 0].astype(int), anchors[:, 1:] * self.size - 0.5

    def matrix(self, landmarks: np.ndarray) -> np.ndarray:
        """From the picture to the crop."""
        indices, places = self.places
        return fit_similarity(outline_jaw(landmarks)[indices], places)


def frame_mean_face(size: int, margin: float, *, outline: bool) -> Framing:
    """Anchored on points that speech hardly moves. With the `outline`, a turned head stays inside the crop."""
    rows = [row for row in _HEAD.tolist() if outline or row[0] >= JAW.stop]
    return Framing(
        size, tuple((int(index), round(0.5 + x / margin, 4), round(0.54 + y / margin, 4)) for index, x, y, _ in rows)
    )


@dataclass(frozen=True, eq=False)
class Patch:
    """What a model makes of a crop: new pixels, and then perhaps a movement. All are float32."""

    pixels: np.ndarray  # (size, size, 3) RGB, 0 to 255
    alpha: np.ndarray  # (size, size), 0 to 1
    detail: np.ndarray | None = None  # (size, size): the factor on detail too fine for the crop
    flow: np.ndarray | None = None  # (size, size, 2): from each pixel to the place that it is fetched from
    fine: np.ndarray | None = None  # a multiple of size each way: relative light, too fine for `pixels`


@dataclass(frozen=True, eq=False)
class Change:
    """Any number of patches, in a form that holds at every resolution: the picture is painted, and then moved."""

    crop: np.ndarray  # (size, size, 3) uint8 RGB, before the change
    painted: np.ndarray  # the crop, before it is moved
    keep: np.ndarray  # the factor on the picture's detail that is too fine for the crop
    touched: np.ndarray  # (size, size) bool: where anything is painted
    flow: np.ndarray | None = None
    grain: bool = False  # whether the picture's grain returns where its pixels are not kept
    fine: np.ndarray | None = None  # on a finer grid: the relative change of the painted light

    @cached_property
    def pixels(self) -> np.ndarray:
        return apply_flow(self.painted, self.flow, sharp=True)

    @cached_property
    def painted_box(self) -> Sequence[int]:
        """x, y, width and height."""
        return cv2.boundingRect(self.touched.view(np.uint8))

    @cached_property
    def moved_box(self) -> Sequence[int]:
        assert self.flow is not None
        across, down = cv2.split(self.flow)
        return cv2.boundingRect(np.logical_or(across, down).view(np.uint8))

    @property
    def rounded(self) -> np.ndarray:
        return np.rint(self.pixels).clip(0, 255).astype(np.uint8)
