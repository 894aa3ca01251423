"""A model that turns crops of faces into patches."""

import numpy as np

from mien.errors import FileError
from mien.face import Patch
from mien.model_files.session import Model

EDIT_TASKS = ("swap",)


class Edit:
    def __init__(self, model: Model) -> None:
        self.model, self.framing = model, model.card.framing
        size = self.framing.size
        if size < 16 or len({anchor[1:] for anchor in self.framing.anchors}) < 2:
            raise FileError(model.origin, "has a card that does not say how to frame a face")
        if [output.shape for output in model(np.zeros((1, size, size, 3), np.uint8))] != [
            (1, size, size, 3),
            (1, size, size),
        ]:
            raise FileError(model.origin, "does not give the pixels and alpha that its card promises")

    def __call__(self, crops: np.ndarray) -> list[Patch]:
        """From (N, size, size, 3) uint8 RGB."""
        pixels, alphas = (output.astype(np.float32, copy=False) for output in self.model(crops))
        return [Patch(*pair) for pair in zip(pixels, alphas.clip(0, 1), strict=True)]
