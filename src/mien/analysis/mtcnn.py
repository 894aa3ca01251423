"""The MTCNN cascade (Zhang et al. 2016), as a reference detector. Its three networks share one model file."""

import math

import cv2
import numpy as np

from mien.analysis.detect import Detection
from mien.core.geometry import scaling, square_crop
from mien.media.canvas import Canvas
from mien.model_files.session import Model

WINDOW, STEP = 12, 2  # of the first network
INPUT_SIZES = {"pixels": WINDOW, "crops_24": 24, "crops_48": 48}
MOST_CANDIDATES = 1024


def suppress_boxes(boxes: np.ndarray, scores: np.ndarray, overlap: float) -> np.ndarray:
    corners_and_sides = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
    return np.array(cv2.dnn.NMSBoxes(corners_and_sides, scores, 0, overlap), int)[:MOST_CANDIDATES]  # type: ignore


def square_boxes(boxes: np.ndarray) -> np.ndarray:
    centres, half = (
        (boxes[:, :2] + boxes[:, 2:]) / 2,
        (boxes[:, 2:] - boxes[:, :2]).max(axis=1, keepdims=True).clip(2) / 2,
    )
    return np.hstack([centres - half, centres + half])


def shift_boxes(squares: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    return squares + offsets * (squares[:, 2:3] - squares[:, :1])


def square_matrix(square: np.ndarray, size: int) -> np.ndarray:
    return square_crop((square[:2] + square[2:]) / 2, square[2] - square[0], 0, size)


class Cascade:
    def __init__(self, model: Model) -> None:
        self.model, self.settings = model, model.card.defaults
        self.digest = model.digest

    def stage(self, number: int, pixels: np.ndarray) -> np.ndarray:
        """Score, four offsets and, from the last network, five points. The other networks get empty batches."""
        inputs = [np.zeros((0, size, size, 3), np.uint8) for size in INPUT_SIZES.values()]
        inputs[number] = pixels
        return self.model(**dict(zip(INPUT_SIZES, inputs, strict=True)))[number]

    def proposals(self, picture: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        size, scale = np.array(picture.shape[1::-1]), WINDOW / self.settings["smallest_face"]
        boxes, scores = [np.zeros((0, 4))], [np.zeros(0, np.float32)]
        while size.min() * scale >= WINDOW:
            picture = cv2.resize(picture, np.rint(size * scale).astype(int).tolist(), interpolation=cv2.INTER_AREA)
            cells = self.stage(0, picture[None])[0]
            rows, columns = np.nonzero(cells[..., 0] > self.settings["first_threshold"])
            corners, cells = np.column_stack([columns, rows]) * STEP, cells[rows, columns]
            found = shift_boxes(np.hstack([corners, corners + WINDOW]) / scale - 0.5, cells[:, 1:5])
            kept = suppress_boxes(found, cells[:, 0], 0.5)
            boxes.append(found[kept])
            scores.append(cells[kept, 0])
            scale *= self.settings["scale_factor"]
        return np.vstack(boxes), np.concatenate(scores)

    def __call__(self, canvas: Canvas, longest_side: int) -> list[Detection]:
        scale = min(longest_side / max(canvas.size_wh), 1)
        width, height = (max(round(side * scale), 1) for side in canvas.size_wh)
        picture = canvas.crop(scaling(scale, scale), (width, height))
        boxes, scores = self.proposals(picture)
        boxes = boxes / scale
        for number, threshold in ((1, self.settings["second_threshold"]), (2, self.settings["threshold"])):
            squares, size = square_boxes(boxes[suppress_boxes(boxes, scores, 0.7)]), WINDOW << number
            if not len(squares):
                return []
            rows = self.stage(
                number, np.stack([canvas.crop(square_matrix(each, size), (size, size)) for each in squares])
            )
            rows, squares = rows[rows[:, 0] > threshold], squares[rows[:, 0] > threshold]
            boxes, scores = shift_boxes(squares, rows[:, 1:5]), rows[:, 0]
        eye_lines = rows[:, 7:9] - rows[:, 5:7]
        return [
            Detection.upright(boxes[index], float(scores[index]), math.atan2(*eye_lines[index, ::-1]))
            for index in suppress_boxes(boxes, scores, 0.25)
        ]
