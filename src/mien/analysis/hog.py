"""dlib's frontal detector (Dalal and Triggs 2005; King 2009), as a reference."""

import threading

import numpy as np

from mien.analysis.detect import Detection
from mien.core.geometry import scaling
from mien.errors import needing_extra
from mien.media.canvas import Canvas


class Hog:
    digest = "hog"

    def __init__(self) -> None:
        with needing_extra("hog"):
            import dlib
        self.detector, self.lock = dlib.get_frontal_face_detector(), threading.Lock()

    def __call__(self, canvas: Canvas, longest_side: int) -> list[Detection]:
        scale = min(1.6 * longest_side / max(canvas.size_wh), 1)  # it needs faces of 40 px, where the others need 12
        width, height = (max(round(side * scale), 1) for side in canvas.size_wh)
        picture = np.ascontiguousarray(canvas.crop(scaling(scale, scale), (width, height)))
        with self.lock:
            found, margins, _ = self.detector.run(picture, 1)
        # Its boxes start at the brows, and the others' at the hairline.
        boxes = [
            np.array([box.left(), box.top() - box.height() * 0.15, box.right(), box.bottom()]) / scale for box in found
        ]
        return [
            Detection.upright(box, float(1 / (1 + np.exp(-2 * margin))))
            for box, margin in zip(boxes, margins, strict=True)
        ]
