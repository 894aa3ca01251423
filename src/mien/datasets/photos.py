"""Fast reading of a labelled set's photos."""

from pathlib import Path

import numpy as np
from PIL import Image

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.landmarks import Square
from mien.errors import blame
from mien.media.canvas import Canvas

PORTRAIT_SIDE = 96


def read_rgb(path: Path) -> np.ndarray:
    """Pixels as stored: published labels take no account of EXIF orientation."""
    with blame(path, "cannot be read", ValueError, Image.DecompressionBombError), Image.open(path) as photo:
        return np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB"))


def main_landmarks(image: np.ndarray, analyser: FaceAnalyser, *, settled: bool = True) -> np.ndarray | None:
    """Those of the face that a portrait is centred on. Unless `settled` they cost half, and are a little rough."""
    canvas = Canvas.of(image)
    detections = analyser.detector(canvas, PORTRAIT_SIDE)
    if not detections:
        return None
    middle = min(
        detections, key=lambda each: np.hypot(*(each.centre - np.array(canvas.size_wh) / 2)) - each.sides.mean() / 2
    )
    return (analyser.landmarker.settled if settled else analyser.landmarker)(canvas, [Square.within(middle)])[0].points
