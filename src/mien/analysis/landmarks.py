"""The 68 points of a face whose place is roughly known."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mien.analysis.detect import Detection
from mien.face import roll_of
from mien.geometry import enclosing_square, inverse, square_crop, transform
from mien.media.canvas import Canvas
from mien.model_files.session import Model

BATCH = 16


@dataclass(frozen=True, eq=False)
class Square:
    """The tilted square that just holds a face's points."""

    centre: np.ndarray
    side: float
    roll: float

    @classmethod
    def around(cls, points: np.ndarray) -> "Square":
        roll = roll_of(points)
        centre, side = enclosing_square(points, roll)
        return cls(centre, max(side, 2.0), roll)

    @classmethod
    def within(cls, detection: Detection) -> "Square":
        """Detector boxes take in the forehead, which has no points."""
        down = np.array([-math.sin(detection.roll), math.cos(detection.roll)])
        return cls(detection.centre + down * detection.sides[1] * 0.1, detection.sides.mean() * 0.95, detection.roll)

    def distance(self, other: "Square") -> float:
        """How far apart in place, size and tilt, in sides."""
        turn = math.remainder(self.roll - other.roll, math.tau)
        return math.hypot(*(self.centre - other.centre), self.side - other.side, turn * self.side / 2) / self.side


@dataclass(frozen=True, eq=False)
class Fit:
    points: np.ndarray
    confidence: float
    crop: np.ndarray  # what the network saw


class Landmarker:
    def __init__(self, model: Model) -> None:
        self.model, self.size, self.margin = model, model.card.size, model.card.defaults["margin"]

    def __call__(self, canvas: Canvas, squares: Sequence[Square]) -> list[Fit]:
        fits = []
        for start in range(0, len(squares), BATCH):
            batch = squares[start : start + BATCH]
            matrices = [square_crop(each.centre, each.side * self.margin, each.roll, self.size) for each in batch]
            crops = np.stack([canvas.crop(matrix, (self.size, self.size)) for matrix in matrices])
            for matrix, crop, points, confidence in zip(matrices, crops, *self.model(crops), strict=True):
                fits.append(Fit(transform(inverse(matrix), points), float(confidence), crop))
        return fits

    def settled(self, canvas: Canvas, squares: Sequence[Square]) -> list[Fit]:
        """From rough squares: look, reframe on what was seen, and look again."""
        return self(canvas, [Square.around(fit.points) for fit in self(canvas, squares)])
