"""The pictures of a morph, and the mean of many faces."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mien.core.face import JAW
from mien.core.options import MorphOptions
from mien.jobs.morph.field import add_surroundings, displace, fit_spline, unfold

KEY_TIMES = 5  # at which a warp is solved; between them it is interpolated
INNER_LIPS = slice(60, 68)

Planes = Sequence[np.ndarray]  # square, and of any sizes: one of RGB, or luma and chroma


@dataclass(frozen=True, eq=False)
class AlignedFace:
    planes: Planes
    points: np.ndarray  # (68, 2), in sides of the picture


def measure_mouth(points: np.ndarray) -> float:
    return abs(cv2.contourArea(points[INNER_LIPS].astype(np.float32))) + 1e-6


def measure_contrast(face: AlignedFace) -> float:
    """How strongly the features stand out."""
    small = cv2.resize(face.planes[0], (256, 256), interpolation=cv2.INTER_AREA).astype(np.float32)
    outline = cv2.convexHull((face.points[JAW.stop :] * 256).astype(np.int32))
    inside = cv2.fillConvexPoly(np.zeros((256, 256), np.uint8), outline, 1)
    return sum(cv2.mean(np.abs(small - cv2.GaussianBlur(small, (0, 0), 6)), inside)) + 1e-3


class Transition:
    def __init__(self, first: AlignedFace, second: AlignedFace) -> None:
        self.first, self.second = first, second
        self.strengths = measure_contrast(first), measure_contrast(second)
        start, end = add_surroundings(first.points), add_surroundings(second.points)
        self.keys = [
            unfold(fit_spline(start + (end - start) * time, end - start), -time, 1 - time)
            for time in np.linspace(0, 1, KEY_TIMES)
        ]

    def draw(self, time: float) -> Planes:
        if time in (0, 1):
            return (self.second if time else self.first).planes
        part, key = math.modf(time * (KEY_TIMES - 1))
        field = cv2.addWeighted(self.keys[int(key)], 1 - part, self.keys[int(key) + 1], part, 0)
        back, forth = field * np.float32(-time), field * np.float32(1 - time)
        return [
            self.dissolve(displace(old, back), displace(new, forth), time)
            for old, new in zip(self.first.planes, self.second.planes, strict=True)
        ]

    def dissolve(self, old: np.ndarray, new: np.ndarray, time: float) -> np.ndarray:
        """Inside the lips, each photo counts by how much it shows there. Teeth then appear solid, not as ghosts."""
        # In an even mix, the face with more contrast would be the one that is seen.
        share = time * self.strengths[0] / (time * self.strengths[0] + (1 - time) * self.strengths[1])
        mixed, size = cv2.addWeighted(old, 1 - share, new, share, 0), len(old)
        shown = np.array([(1 - time) * measure_mouth(self.first.points), time * measure_mouth(self.second.points)])
        lips = (self.first.points + (self.second.points - self.first.points) * time)[INNER_LIPS] * size - 0.5
        x1, y1 = (lips.min(axis=0) - size / 64).clip(0, size).astype(int)
        x2, y2 = (lips.max(axis=0) + size / 64).clip(0, size).astype(int)
        if x2 > x1 and y2 > y1:
            outline = ((lips - (x1, y1)) * 16).astype(np.int32)
            inside = cv2.fillPoly(np.zeros((y2 - y1, x2 - x1), np.float32), [outline], 1, shift=4)
            weight = share + cv2.GaussianBlur(inside, (0, 0), size / 500) * float(shown[1] / shown.sum() - share)
            mixed[y1:y2, x1:x2] = cv2.blendLinear(old[y1:y2, x1:x2], new[y1:y2, x1:x2], 1 - weight, weight)
        return mixed


def schedule_pictures(
    faces: Iterable[AlignedFace], count: int, options: MorphOptions
) -> Iterator[tuple[Transition, float, int]]:
    """Each picture of the morph: its transition, its time in that, and how many frames it stays."""
    times = np.linspace(0, 1, options["frames"])
    if options["ease"] == "smooth":
        times = times * times * (3 - 2 * times)
    still = 1 + round(options["hold"] * options["fps"])
    faces = iter(faces)
    first = next(faces)
    ending = [first] if options["loop"] else []
    for number, pair in enumerate(itertools.pairwise(itertools.chain([first], faces, ending)), 1):
        transition, is_last = Transition(*pair), number == count - 1 and not ending
        # The end of one transition is the start of the next, or of the loop.
        for time in (times if is_last else times[:-1]).tolist():
            yield transition, time, still if time in (0, 1) else 1


def average_faces(faces: Iterable[AlignedFace], mean_points: np.ndarray) -> np.ndarray:
    """(size, size, 3) uint8 RGB, with the (68, 2) `mean_points`. One photo is held at a time."""
    target, count = add_surroundings(mean_points), 0
    total: np.ndarray = np.zeros(1, np.float32)
    for face in faces:
        field = unfold(fit_spline(target, add_surroundings(face.points) - target), 1)
        total, count = total + displace(face.planes[0], field).astype(np.float32), count + 1
    return np.rint(total / count).astype(np.uint8)
