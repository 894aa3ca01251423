"""Whose face it is: a point on a sphere, near those of the same person's other pictures."""

from collections.abc import Sequence

import numpy as np

from mien.media.canvas import Canvas
from mien.model_files.session import Model

QUALITY_POWER = 4


def normalise(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-9)


class Embedder:
    def __init__(self, model: Model) -> None:
        self.model, self.framing, self.threshold = model, model.card.framing, model.card.defaults["threshold"]

    def __call__(self, canvas: Canvas, landmarks: np.ndarray) -> np.ndarray:
        return normalise(self.measure(canvas, landmarks))

    def measure(self, canvas: Canvas, landmarks: np.ndarray) -> np.ndarray:
        """An embedding whose length is its weight in a sum. The network's is shorter for a covered or turned face."""
        crop = canvas.crop(self.framing.matrix(landmarks), (self.framing.size, self.framing.size))
        embedding = self.model(crop[None])[0][0].astype(float)
        return embedding * np.linalg.norm(embedding) ** (QUALITY_POWER - 1)

    def same_person(self, first: np.ndarray, second: np.ndarray) -> bool:
        return bool(first @ second > self.threshold)

    def people(self, identities: np.ndarray, weights: Sequence[float]) -> list[np.ndarray]:
        """Indices into (N, D) `identities` for each person, the weightiest person first."""
        left, weight, groups = np.arange(len(identities)), np.array(weights, np.float32), []
        while len(left):
            rest = identities[left]
            seeds = rest[np.argsort(-weight[left])[:512]]
            centre = seeds[((seeds @ rest.T > self.threshold) @ weight[left]).argmax()]
            members = rest @ centre > self.threshold
            # A person's mean is nearer to their odd pictures than any single picture is.
            for _ in range(2):
                members |= rest @ normalise(np.sqrt(weight[left][members]) @ rest[members]) > self.threshold
            groups.append(left[members])
            left = left[~members]
        return sorted(groups, key=lambda group: -weight[group].sum())
