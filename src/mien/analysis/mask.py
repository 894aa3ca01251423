"""Which pixels of a crop are bare face, and not hair, a hand, glasses or the background."""

import numpy as np

from mien.core.face import Framing
from mien.core.geometry import invert, warp
from mien.media.canvas import Canvas
from mien.model_files.session import Model


class Masker:
    def __init__(self, model: Model) -> None:
        self.model, self.framing = model, model.card.framing

    def __call__(self, canvas: Canvas, landmarks: np.ndarray, framing: Framing) -> np.ndarray:
        """(size, size) float32 from 0 to 1, for the crop that `framing` takes."""
        own = self.framing.matrix(landmarks)
        mask = self.model(canvas.crop(own, (self.framing.size, self.framing.size))[None])[0][0]
        mask[:: len(mask) - 1] = mask[:, :: len(mask) - 1] = 0  # nothing is known beyond the edge
        return warp(mask, framing.matrix(landmarks) @ invert(own), (framing.size, framing.size))
