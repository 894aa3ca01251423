"""Drawing what was found over a picture."""

from collections.abc import Sequence

import cv2
import numpy as np

from mien.core.face import SURE, Face, Patch
from mien.core.geometry import measure_scale, square_crop, transform
from mien.editing.blend import apply_patch
from mien.editing.renderer import Work
from mien.media.canvas import Canvas
from mien.model_files.session import Model

OPEN_LINES = ((0, 17), (17, 22), (22, 27), (27, 31), (31, 36))
CLOSED_LINES = ((36, 42), (42, 48), (48, 60), (60, 68))
TRACK_COLOURS = ((0, 255, 90), (0, 200, 255), (255, 220, 0), (255, 90, 220), (255, 130, 40))
SUBPIXEL_BITS = 4


def draw_face(canvas: Canvas, face: Face) -> None:
    side = max((face.box[2:] - face.box[:2]).max() * 1.6, 48)
    size = int(min(side, 512))
    matrix = square_crop((face.box[:2] + face.box[2:]) / 2, side, 0, size)
    ink = np.zeros((size, size), np.uint8)
    x1, y1, x2, y2 = transform(matrix, face.box.reshape(2, 2)).round().astype(int).ravel().tolist()
    cv2.rectangle(ink, (x1, y1), (x2, y2), 255)
    label_scale = max(side * measure_scale(matrix) / 400, 0.3)
    cv2.putText(ink, str(face.track), (x1, y1 - 2), cv2.FONT_HERSHEY_SIMPLEX, label_scale, 255, 1, cv2.LINE_AA)
    points = (transform(matrix, face.landmarks) * 2**SUBPIXEL_BITS).astype(np.int32)
    if len(points) != 68:
        for point in points.tolist():
            cv2.circle(ink, point, 2**SUBPIXEL_BITS * 3 // 2, 255, -1, cv2.LINE_AA, SUBPIXEL_BITS)
    elif face.confidence >= SURE:
        for spans, closed in ((OPEN_LINES, False), (CLOSED_LINES, True)):
            lines = [points[first:last] for first, last in spans]
            cv2.polylines(ink, lines, closed, 255, 1, cv2.LINE_AA, SUBPIXEL_BITS)
    ink[[0, -1]] = ink[:, [0, -1]] = 0
    colour = TRACK_COLOURS[face.track % len(TRACK_COLOURS)]
    patch = Patch(np.full((size, size, 3), colour, np.float32), ink / np.float32(255))
    canvas.paste(apply_patch(canvas.crop(matrix, (size, size)), patch), matrix)


class OverlayRenderer:
    digest, repairs = "overlay", False

    def __init__(self, landmarker: Model) -> None:
        self.alterations = [f"Points drawn on, as placed by {landmarker.citation}"]

    def render(self, work: Sequence[Work]) -> bool:
        for canvas, face, _ in work:
            draw_face(canvas, face)
        return bool(work)
