"""A model that turns crops of faces into patches."""

import logging
import math
from collections.abc import Sequence

import numpy as np

from mien.core.face import SURE, Face, Patch
from mien.core.options import MOST_STRENGTH
from mien.core.settings import ModelName, check_range
from mien.errors import FileError, UsageError
from mien.model_files.card import LARGEST_SIZE
from mien.model_files.session import Model
from mien.model_files.store import load_model

log = logging.getLogger(__name__)

EDIT_TASKS = ("swap", "look", "restore")
FADE_DEGREES, PROFILE_FADE_DEGREES, FADE_CONFIDENCE = 7, 33, 0.25
CLOSE_LEVELS, LOOSE_LEVELS = 3, 10  # by which a crop may differ from one whose patch it shares
OUTPUT_DEPTHS = {"face": (3,), "alpha": (), "detail": (), "flow": (2,)}  # the last two are optional, as is `fine`
POSE_LIMITS = {"furthest_yaw", "least_yaw", "most_yaw", "least_pitch", "most_pitch"}


class Edit:
    def __init__(self, model: Model, strength: float = 1.0) -> None:
        self.model, self.framing = model, model.card.framing
        self.repairs = model.card.task == "restore"  # and so also paints hair and whatever covers the face
        size, self.outputs = self.framing.size, [output.name for output in model.session.get_outputs()]
        if size < 16 or len({anchor[1:] for anchor in self.framing.anchors}) < 2:
            raise FileError(model.origin, "has a card that does not say how to frame a face")
        # A larger batch suits a graphics chip, but overflows a processor's cache.
        self.batch = 2 if model.session.get_providers() == ["CPUExecutionProvider"] else 16
        self.takes_points = "points" in [each.name for each in model.session.get_inputs()]
        points = np.full((1, 68, 2), size / 2) + np.random.default_rng(0).normal(0, size / 8, (68, 2))
        trial = self.run(np.zeros((1, size, size, 3), np.uint8), points)
        shapes = {name: [(1, size, size, *depth)] for name, depth in OUTPUT_DEPTHS.items()}
        shapes["fine"] = [(1, side, side) for side in range(size, LARGEST_SIZE + 1, size)]
        if not {"face", "alpha"} <= trial.keys() or any(
            output.shape not in shapes.get(name, ()) for name, output in trial.items()
        ):
            raise FileError(model.origin, "does not give the pixels and alpha that its card promises")
        is_swap = model.card.task == "swap"
        # More than all of a new face would be a negative of the old one.
        self.strength = min(strength, 1.0) if is_swap else strength
        self.redraws = is_swap or "detail" not in trial  # and so loses the photo's own light, focus and grain
        # Shading and movement follow a face loosely, but new pixels must follow it closely.
        self.tolerance = CLOSE_LEVELS if self.redraws or self.repairs else LOOSE_LEVELS
        self.suits_anyone = is_swap and model.card.defaults.get("anyone") == 1 and not model.card.subject

    def run(self, crops: np.ndarray, points: np.ndarray) -> dict[str, np.ndarray]:
        results = self.model(crops, **({"points": points.astype(np.float32)} if self.takes_points else {}))
        return {name: each.astype(np.float32, copy=False) for name, each in zip(self.outputs, results, strict=True)}

    def __call__(self, crops: np.ndarray, points: np.ndarray) -> list[Patch]:
        """From (N, size, size, 3) uint8 RGB, and the (N, 68, 2) landmarks in their pixels."""
        patches = []
        for start in range(0, len(crops), self.batch):
            outputs = self.run(crops[start : start + self.batch], points[start : start + self.batch])
            for number in range(len(outputs["face"])):
                layers = {name: output[number] for name, output in outputs.items()}
                patches.append(Patch(layers.pop("face"), layers.pop("alpha").clip(0, 1), **layers))
        return patches

    def fitness(self, face: Face) -> float:
        """From 1 down to 0, as a face turns further than the model has seen, or its points become a guess."""
        if not POSE_LIMITS & (limits := self.model.card.defaults).keys():
            return 1.0
        pose = face.pose
        # `furthest_yaw` is where the fade ends. The others are where it begins.
        room = [(limits.get("furthest_yaw", math.inf) - abs(pose["yaw"])) / PROFILE_FADE_DEGREES]
        for axis in ("yaw", "pitch"):
            least, most = limits.get(f"least_{axis}", -math.inf), limits.get(f"most_{axis}", math.inf)
            room.append(1 - max(least - pose[axis], pose[axis] - most) / FADE_DEGREES)
        return math.prod(min(max(each, 0), 1) for each in (*room, (face.confidence - SURE) / FADE_CONFIDENCE))


def load_edits(names: Sequence[ModelName], strengths: list[float], device: str = "auto") -> list[Edit]:
    if not names:
        raise UsageError("no model was given")
    if len(strengths) not in (1, len(names)):
        raise UsageError("give one strength for all the models, or one for each")
    for strength in strengths:
        check_range("strength", strength, 0, MOST_STRENGTH)
    if not any(strengths):
        log.warning("a strength of 0 leaves every face as it is")
    strengths = strengths * (len(names) // len(strengths))
    return [
        Edit(load_model(name, *EDIT_TASKS, device=device), strength)
        for name, strength in zip(names, strengths, strict=True)
    ]
