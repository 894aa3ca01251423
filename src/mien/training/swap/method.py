"""What the swap recipe asks of a network, so that each loss works with every one."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from mien.datasets.person import Sitter
from mien.training.losses import structural_difference
from mien.training.optimiser import Optimiser

OUTPUTS = ("face", "alpha", "detail", "flow", "fine")


@dataclass(frozen=True)
class Batch:
    """As many faces of each person, one person after the other."""

    picks: list[np.ndarray]  # indices into each person's samples
    planes: Tensor  # (N, 3, size, size), 0 to 255
    points: Tensor
    mask: Tensor  # (N, 1, size, size), 0 to 1
    weight: Tensor  # the same, greater on eyes and mouth

    @classmethod
    def of(cls, people: list[Sitter], picks: list[np.ndarray]) -> "Batch":
        crops, points, masks = (
            torch.as_tensor(np.concatenate([getattr(one, name)[own] for one, own in zip(people, picks, strict=True)]))
            for name in ("crops", "points", "masks")
        )
        return cls(picks, crops.permute(0, 3, 1, 2).contiguous().float(), points, *(masks * (1 / 255)).split(1, 1))


@dataclass(frozen=True)
class Attempt:
    """Each face of a batch as its own person's side of the network draws it, and as it should. Both run from 0 to 1."""

    drawn: Tensor
    true: Tensor
    losses: dict[str, Tensor] = field(default_factory=dict)  # those that only this network has


class Method(ABC):
    net: nn.Module
    optimiser: Optimiser
    total_steps = float("inf")
    closing_seconds = 2.0  # for each model file
    batch_size = 16  # on a processor
    terms = ""  # for the card, beyond those of the footage

    @abstractmethod
    def attempt(self, batch: Batch, rng: np.random.Generator) -> Attempt: ...

    @abstractmethod
    def swapped(self, planes: Tensor, points: Tensor, source: int, target: int) -> Tensor:
        """Planes of 0 to 255 with the `target` person's face, in a form that can be learned through."""

    @abstractmethod
    def direction(self, source: int, target: int) -> nn.Module:
        """From `pixels` and `points` to the first few of OUTPUTS."""

    def finished(self, source: int, target: int) -> nn.Module:
        """The same, for the model file."""
        return self.direction(source, target)

    def defaults(self, target: int) -> dict[str, float]:
        return {}

    def compared(self, drawn: Tensor, true: Tensor, weight: Tensor) -> dict[str, Tensor]:
        return {
            "pixel loss": ((drawn - true).abs().sum(1, keepdim=True) * weight).mean() * 10,
            "structure loss": structural_difference(drawn, true, weight) * 6,
        }
