"""A model that turns crops of faces into patches."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mien.errors import FileError, UsageError
from mien.face import SURE, Face, Patch, pose_of
from mien.model_files.session import Model
from mien.model_files.store import load_model
from mien.settings import MOST_STRENGTH, ModelName, check_range

log = logging.getLogger(__name__)

FADE_DEGREES, FADE_CONFIDENCE = 7, 0.25
OUTPUT_DEPTHS = {"face": (3,), "alpha": (), "detail": (), "flow": (2,)}  # the last two are optional


@dataclass(frozen=True)
class Manner:
    """How one task's patches meet the picture."""

    bare_face_only: bool = True
    repairs: bool = False


MANNERS = {"swap": Manner(), "look": Manner(), "restore": Manner(bare_face_only=False, repairs=True)}


class Edit:
    def __init__(self, model: Model, strength: float = 1.0) -> None:
        self.model, self.framing, self.manner = model, model.card.framing, MANNERS[model.card.task]
        size, self.outputs = self.framing.size, [output.name for output in model.session.get_outputs()]
        if size < 16 or len({anchor[1:] for anchor in self.framing.anchors}) < 2:
            raise FileError(model.origin, "has a card that does not say how to frame a face")
        trial = dict(zip(self.outputs, model(np.zeros((1, size, size, 3), np.uint8)), strict=True))
        if not {"face", "alpha"} <= trial.keys() <= OUTPUT_DEPTHS.keys() or any(
            output.shape != (1, size, size, *OUTPUT_DEPTHS[name]) for name, output in trial.items()
        ):
            raise FileError(model.origin, "does not give the pixels and alpha that its card promises")
        # More than all of a new face would be a negative of the old one.
        self.strength = min(strength, 1.0) if model.card.task == "swap" else strength

    def __call__(self, crops: np.ndarray) -> list[Patch]:
        """From (N, size, size, 3) uint8 RGB."""
        results = [output.astype(np.float32, copy=False) for output in self.model(crops)]
        each = (dict(zip(self.outputs, layers, strict=True)) for layers in zip(*results, strict=True))
        return [Patch(layers.pop("face"), layers.pop("alpha").clip(0, 1), **layers) for layers in each]

    def fitness(self, face: Face) -> float:
        """From 1 down to 0, as a face turns further than the model has seen, or its points become a guess."""
        if (furthest := self.model.card.defaults.get("furthest_yaw")) is None:
            return 1.0
        room = (
            (furthest - abs(pose_of(face.landmarks)["yaw"])) / FADE_DEGREES,
            (face.confidence - SURE) / FADE_CONFIDENCE,
        )
        return float(np.clip(room, 0, 1).prod())


def edits_named(names: Sequence[ModelName], strengths: list[float]) -> list[Edit]:
    if not names:
        raise UsageError("no model was given")
    if len(strengths) not in (1, len(names)):
        raise UsageError("give one strength for all the models, or one for each")
    for strength in strengths:
        check_range("strength", strength, 0, MOST_STRENGTH)
    if not any(strengths):
        log.warning("a strength of 0 leaves every face as it is")
    strengths = strengths * (len(names) // len(strengths))
    return [Edit(load_model(name, *MANNERS), strength) for name, strength in zip(names, strengths, strict=True)]
