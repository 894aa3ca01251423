"""Landmark networks that look once at a crop placed by the face's box. They may give any number of points."""

from dataclasses import dataclass

import cv2
import numpy as np

from mien.core.geometry import invert, square_crop, transform
from mien.media.canvas import Canvas
from mien.model_files.session import Model

BOX_ARCH = "box"


@dataclass(frozen=True)
class BoxFraming:
    """By default, FAN's (Bulat and Tzimiropoulos 2017)."""

    side: float = 200 / 195  # of the box's width plus its height
    right: float = 0.0  # of its width
    down: float = -0.12  # of its height

    def matrix(self, box: np.ndarray, size: int) -> np.ndarray:
        sides = box[2:] - box[:2]
        return square_crop((box[:2] + box[2:]) / 2 + sides * (self.right, self.down), sides.sum() * self.side, 0, size)


def crop_zero_filled(canvas: Canvas, matrix: np.ndarray, size: int) -> np.ndarray:
    """A crop that is black beyond the picture, enlarged with cubic interpolation and shrunk by area."""
    right, bottom = np.array(canvas.size_wh) - 0.5
    corners = transform(matrix, np.array([[-0.5, -0.5], [right, -0.5], [right, bottom], [-0.5, bottom]]))
    inside = cv2.fillConvexPoly(np.zeros((size, size), np.uint8), np.rint(corners * 16).astype(np.int32), 1, shift=4)
    return canvas.crop(matrix, (size, size), sharp=True) * inside[..., None]


class BoxLandmarker:
    def __init__(self, model: Model) -> None:
        self.model, self.framing = model, BoxFraming(*(model.card.defaults[name] for name in ("side", "right", "down")))

    def __call__(self, canvas: Canvas, box: np.ndarray) -> np.ndarray:
        size = self.model.card.size
        matrix = self.framing.matrix(box, size)
        return transform(invert(matrix), self.model(crop_zero_filled(canvas, matrix, size)[None])[0][0])
