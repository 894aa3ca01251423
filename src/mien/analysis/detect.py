"""Boxes round faces, at any size and tilt."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import cv2
import numpy as np

from mien.geometry import overlaps, scaling, transform
from mien.media.canvas import Canvas
from mien.model_files.session import Model

STRIDE, SIDE_MULTIPLE = 8, 32
LEVEL_STEP = 4  # the network sees faces of 12 to 128 px, so each level overlaps the next
LARGEST_AT_LEVEL = 140


@dataclass(frozen=True, eq=False)
class Detection:
    centre: np.ndarray
    sides: np.ndarray  # width and height, along the face's own axes
    roll: float
    score: float

    @property
    def box(self) -> np.ndarray:
        cos, sin = math.cos(self.roll), math.sin(self.roll)
        half = np.hypot(self.sides * cos, self.sides[::-1] * sin) / 2  # the extent of a tilted oval
        return np.concatenate([self.centre - half, self.centre + half])


class Detector:
    def __init__(self, model: Model) -> None:
        self.model, self.threshold = model, model.card.defaults["threshold"]

    def __call__(self, canvas: Canvas, longest_side: int) -> list[Detection]:
        """Faces, surest first. The smallest that can be found is 12 px once the picture is `longest_side` long."""
        cells = np.concatenate([self.cells(*level) for level in self.levels(canvas, longest_side)])
        return list(merged(cells[np.argsort(-cells[:, 0])], self.threshold))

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
        """Rows of score, x, y, width, height, cos and sin."""
        below, right = (-side % SIDE_MULTIPLE for side in picture.shape[:2])
        scores, shapes = self.model(cv2.copyMakeBorder(picture, 0, below, 0, right, cv2.BORDER_REPLICATE)[None])
        rows, columns = np.nonzero(scores[0] > self.threshold * 0.6)
        found = shapes[0, rows, columns]
        centres = transform(to_canvas, found[:, :2] + np.column_stack([columns, rows]) * STRIDE + (STRIDE - 1) / 2)
        return np.column_stack([scores[0, rows, columns], centres, found[:, 2:4] * to_canvas[0, 0], found[:, 4:]])


def merged(cells: np.ndarray, threshold: float) -> Iterator[Detection]:
    """One face from each cluster of cells, which come surest first. A box within another is part of that face."""
    half = cells[:, 3:5].mean(axis=1, keepdims=True) / 2
    boxes = np.hstack([cells[:, 1:3] - half, cells[:, 1:3] + half])
    while len(cells) and cells[0, 0] > threshold:
        overlap = overlaps(boxes[0], boxes)[0]
        agreeing = cells[overlap > 0.55]
        _, x, y, width, height, cos, sin = np.average(agreeing, axis=0, weights=agreeing[:, 0] ** 3)
        yield Detection(np.array([x, y]), np.array([width, height]), math.atan2(sin, cos), float(cells[0, 0]))
        apart = (overlap < 0.3) & (overlaps(boxes[0], boxes, of_smaller=True)[0] < 0.7)
        cells, boxes = cells[apart], boxes[apart]
