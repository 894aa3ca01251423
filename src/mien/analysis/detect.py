"""Boxes round faces, at any size and tilt."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import cv2
import numpy as np

from mien.core.geometry import measure_iou, scaling, square_crop, transform
from mien.media.canvas import Canvas
from mien.model_files.session import Model

STRIDE, SIDE_MULTIPLE = 8, 32
LEVEL_STEP = 4  # the network sees faces of 12 to 120 px, so each level overlaps the next
LARGEST_AT_LEVEL, SMALLEST_AT_COARSE_LEVEL = 120, 22
DOUBTFUL, CERTAIN = 0.3, 0.7  # scores between these get a second look
TILT_DOUBT = 0.25  # few faces lie on their side, but accidents come at any tilt
LOOK_SIZE, LOOK_MARGIN = 96, 2.5


@dataclass(frozen=True, eq=False)
class Detection:
    centre: np.ndarray
    sides: np.ndarray  # width and height, along the face's own axes
    roll: float
    score: float

    @classmethod
    def upright(cls, box: np.ndarray, score: float, roll: float = 0.0) -> "Detection":
        return cls((box[:2] + box[2:]) / 2, (box[2:] - box[:2]).clip(2), roll, score)

    @property
    def box(self) -> np.ndarray:
        cos, sin = math.cos(self.roll), math.sin(self.roll)
        half = np.hypot(self.sides * cos, self.sides[::-1] * sin) / 2  # the extent of a tilted oval
        return np.concatenate([self.centre - half, self.centre + half])


class Detector:
    def __init__(self, model: Model) -> None:
        self.model, self.threshold = model, model.card.defaults["threshold"]
        self.digest = model.digest

    def __call__(self, canvas: Canvas, longest_side: int) -> list[Detection]:
        """Faces, surest first. The smallest that can be found is 12 px once the picture is `longest_side` long."""
        finest, *coarser = (self.cells(*level) for level in self.levels(canvas, longest_side))
        # What is small at one level was seen better at the one before.
        coarser = [cells[cells[:, 3:5].max(axis=1) > SMALLEST_AT_COARSE_LEVEL * cells[:, 7]] for cells in coarser]
        found = [
            each if each.score > CERTAIN else self.rescore(canvas, each)
            for each in merge_cells(np.vstack([finest, *coarser]))
        ]
        found = [each for each in found if each.score > self.threshold + TILT_DOUBT * min(1 - math.cos(each.roll), 0.5)]
        return sorted(found, key=lambda each: -each.score)

    def rescore(self, canvas: Canvas, detection: Detection) -> Detection:
        """Mirrored, and at the size that the network knows best. Faces stay faces, and most accidents do not."""
        matrix = square_crop(detection.centre, detection.sides.max() * LOOK_MARGIN, detection.roll, LOOK_SIZE)
        scores = self.model(np.ascontiguousarray(canvas.crop(matrix, (LOOK_SIZE, LOOK_SIZE))[None, :, ::-1]))[0][0]
        middle = slice(len(scores) // 2 - 1, len(scores) // 2 + 1)
        return replace(detection, score=(detection.score + float(scores[middle, middle].max())) / 2)

    @staticmethod
    def levels(canvas: Canvas, longest_side: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Ever smaller RGB pictures, each with its transform back to the canvas."""
        size = np.array(canvas.size_wh)
        width, height = np.rint(size * min(longest_side / size.max(), 1)).clip(1).astype(int).tolist()
        picture = canvas.crop(scaling(*((width, height) / size)), (width, height))
        while True:
            yield picture, scaling(*(size / picture.shape[1::-1]))
            # A face can be larger than the picture that it fills.
            if min(picture.shape[:2]) < LARGEST_AT_LEVEL * 0.7:
                return
            picture = cv2.resize(picture, None, fx=1 / LEVEL_STEP, fy=1 / LEVEL_STEP, interpolation=cv2.INTER_AREA)

    def cells(self, picture: np.ndarray, to_canvas: np.ndarray) -> np.ndarray:
        """Rows of score, x, y, width, height, cos, sin and the level's scale."""
        below, right = (-side % SIDE_MULTIPLE for side in picture.shape[:2])
        scores, shapes = self.model(cv2.copyMakeBorder(picture, 0, below, 0, right, cv2.BORDER_REPLICATE)[None])
        rows, columns = np.nonzero(scores[0] > DOUBTFUL)
        found = shapes[0, rows, columns]
        centres = transform(to_canvas, found[:, :2] + np.column_stack([columns, rows]) * STRIDE + (STRIDE - 1) / 2)
        scale = np.full(len(found), to_canvas[0, 0])
        return np.column_stack([scores[0, rows, columns], centres, found[:, 2:4] * scale[:, None], found[:, 4:], scale])


def merge_cells(cells: np.ndarray) -> Iterator[Detection]:
    """One face from each cluster of cells. A box within another is part of that face."""
    cells = cells[np.argsort(-cells[:, 0])]
    half = cells[:, 3:5].mean(axis=1, keepdims=True) / 2
    boxes = np.hstack([cells[:, 1:3] - half, cells[:, 1:3] + half])
    while len(cells):
        overlap = measure_iou(boxes[0], boxes)[0]
        agreeing = cells[overlap > 0.55]
        _, x, y, width, height, cos, sin, _ = np.average(agreeing, axis=0, weights=agreeing[:, 0] ** 3)
        yield Detection(np.array([x, y]), np.array([width, height]), math.atan2(sin, cos), float(cells[0, 0]))
        apart = (overlap < 0.3) & (measure_iou(boxes[0], boxes, of_smaller=True)[0] < 0.7)
        cells, boxes = cells[apart], boxes[apart]
