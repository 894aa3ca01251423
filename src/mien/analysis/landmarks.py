"""The 68 points of a face whose place is roughly known."""

import itertools
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mien.analysis.detect import Detection
from mien.analysis.thumbnail import make_thumbnail
from mien.core.face import estimate_roll
from mien.core.geometry import fit_square, invert, square_crop, transform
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
        roll = estimate_roll(points)
        centre, side = fit_square(points, roll)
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
class View:
    """What the network sees of a square."""

    matrix: np.ndarray
    crop: np.ndarray

    @cached_property
    def thumbnail(self) -> np.ndarray:
        return make_thumbnail(self.crop)


@dataclass(frozen=True, eq=False)
class Fit:
    points: np.ndarray
    confidence: float
    view: View


class Landmarker:
    def __init__(self, model: Model) -> None:
        self.model, self.size, self.margin = model, model.card.size, model.card.defaults["margin"]

    def view(self, canvas: Canvas, square: Square) -> View:
        matrix = square_crop(square.centre, square.side * self.margin, square.roll, self.size)
        return View(matrix, canvas.crop(matrix, (self.size, self.size)))

    def fit_views(self, views: Iterable[View]) -> list[Fit]:
        fits, views = [], iter(views)
        while batch := list(itertools.islice(views, BATCH)):
            for view, points, confidence in zip(
                batch, *self.model(np.stack([each.crop for each in batch])), strict=True
            ):
                fits.append(Fit(transform(invert(view.matrix), points), float(confidence), view))
        return fits

    def __call__(self, canvas: Canvas, squares: Sequence[Square]) -> list[Fit]:
        return self.fit_views(self.view(canvas, square) for square in squares)

    def refine(self, canvas: Canvas, squares: Sequence[Square]) -> list[Fit]:
        """From rough squares: look, reframe on what was seen, and look again."""
        return self(canvas, [Square.around(fit.points) for fit in self(canvas, squares)])
