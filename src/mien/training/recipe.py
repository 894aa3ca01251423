"""What the training loop asks of a recipe."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor, nn

from mien.model_files.card import Card
from mien.training.optimiser import Optimiser


@dataclass(frozen=True)
class Export:
    """A network that takes (N, H, W, 3) uint8 RGB `pixels`, ready to become a model file."""

    net: nn.Module
    outputs: tuple[str, ...]
    card: Card
    other_inputs: dict[str, Tensor] = field(default_factory=dict)  # an example of each, for two faces


class Recipe(ABC):
    """Owns its data, networks and loss. The loop owns time, logs, previews, checkpoints and interruption."""

    net: nn.Module  # all that a checkpoint must hold
    optimiser: Optimiser
    batch_size: int
    preview_caption: str
    closing_seconds = 3.0  # kept back for the last checkpoint, the export and the report
    total_steps: float = math.inf  # where a method has a schedule, the run ends with it, or with the time

    @abstractmethod
    def step(self, rng: np.random.Generator, progress: float) -> dict[str, Tensor]:
        """Learn from one batch and return its losses. `progress` runs from 0 to 1 over the time budget."""

    @abstractmethod
    def validate(self) -> dict[str, float]:
        """Scores on held-out data."""

    @abstractmethod
    def preview(self) -> np.ndarray:
        """An RGB picture of what the network does now."""

    def figures(self) -> dict[str, np.ndarray]:
        """More RGB pictures for the report, by heading. It is called after `validate`."""
        return {}

    def advice(self, history: list[dict[str, float]], steps: int) -> list[str]:
        """Sentences on what would give a better model."""
        return []

    @abstractmethod
    def exports(self) -> dict[str, Export]:
        """The models to write, by file name."""
