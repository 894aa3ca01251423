"""Who it is that the portraits on a model's card show."""

import base64
import io
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.identity import normalise
from mien.errors import blame
from mien.media.canvas import Canvas
from mien.media.photo.reader import DECODING_ERRORS

MOST_PORTRAITS, LARGEST_PORTRAIT = 16, 512


def decode_portraits(portraits: Sequence[str], origin: str) -> Iterator[Canvas]:
    """`origin` names the model."""
    for portrait in portraits[:MOST_PORTRAITS]:
        with blame(origin, "has a damaged card", Image.DecompressionBombError, *DECODING_ERRORS):
            image = Image.open(io.BytesIO(base64.b64decode(portrait)), formats=["JPEG"])
            if max(image.size) > LARGEST_PORTRAIT:
                raise ValueError("a portrait is too large")
            pixels = np.array(image.convert("RGB"))
        yield Canvas.of(pixels)


def identify_portraits(portraits: Sequence[str], origin: str, analyser: FaceAnalyser) -> np.ndarray | None:
    """None where they show no face."""
    identities = [
        analyser.embedder(canvas, face.landmarks)
        for canvas in decode_portraits(portraits, origin)
        for face in analyser.faces(canvas)[:1]
    ]
    return normalise(np.sum(identities, axis=0)) if identities else None
