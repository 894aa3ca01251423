"""What the training loop asks of a recipe."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from mien.core.face import Patch
from mien.model_files.card import Card
from mien.training.optimiser import Optimiser
from mien.training.warm_start import ModelWeights

Losses = dict[str, Tensor]  # scalars, by the names that their curves get


@dataclass(frozen=True)
class Export:
    """A network that takes (N, H, W, 3) uint8 RGB `pixels`, ready to become a model file."""

    net: nn.Module
    outputs: tuple[str, ...]
    card: Card
    other_inputs: dict[str, Tensor] = field(default_factory=dict)  # an example of each, for two faces


class Recipe(ABC):
    """Owns its data, networks and loss. The loop owns time, logs, previews, checkpoints and interruption.

    It is made from its row's settings and a `Progress`, and may keep a cache in `settings.folder`.
    """

    net: nn.Module  # all that a checkpoint must hold
    optimiser: Optimiser
    batch_size: int
    preview_caption: str
    closing_seconds = 3.0  # kept back for the last checkpoint, the export and the report
    total_steps: float = math.inf  # where a method has a schedule, the run ends with it, or with the time

    @abstractmethod
    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        """Learn from one batch and return its losses. `progress` runs from 0 to 1 over the time budget."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Scores on held-out data."""

    @abstractmethod
    def preview(self) -> np.ndarray:
        """An RGB picture of what the network does now."""

    @abstractmethod
    def export(self) -> dict[str, Export]:
        """The models to write, by file name."""

    def draw_figures(self) -> dict[str, np.ndarray]:
        """More RGB pictures for the report, by heading. It is called after `validate`."""
        return {}

    def advise(self, history: list[dict[str, float]], steps: int) -> list[str]:
        """Sentences on what would give a better model."""
        return []

    def start_from(self, weights: ModelWeights) -> None:
        """Take the weights of a model like the one that this recipe exports. Whatever it lacks starts afresh."""
        (export,) = self.export().values()
        self.net.eval()
        # At the end of the schedule the rate is zero, so this step only passes a batch through.
        weights.load(export.net, run=lambda: self.step(np.random.default_rng(0), 1.0))
        self.net.train()


def collate(examples: Iterable[Sequence[np.ndarray]]) -> list[Tensor]:
    """From examples that are each a few arrays, to a tensor with a batch axis for each of those."""
    return [torch.as_tensor(np.ascontiguousarray(np.stack(arrays))) for arrays in zip(*examples, strict=True)]


def to_patches(outputs: Sequence[Tensor]) -> list[Patch]:
    return [Patch(*layers) for layers in zip(*(each.contiguous().numpy(force=True) for each in outputs), strict=True)]
