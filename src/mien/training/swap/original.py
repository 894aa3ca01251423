"""`--arch original`: each person's randomly warped face is to come back unwarped through their own decoder."""

import numpy as np
import torch
from torch import Tensor

from mien.core.settings import TrainSettings
from mien.datasets.augment import wobbled
from mien.datasets.person import Sitter
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.swap.method import Attempt, Batch, Method
from mien.training.swap.original_net import SIZE, Direction, OriginalNet

WARP = SIZE * 5 / 256  # pixels


class Original(Method):
    net: OriginalNet
    closing_seconds = 7.0

    def __init__(self, people: list[Sitter], settings: TrainSettings) -> None:
        self.people = people
        self.net = OriginalNet(settings.arch.endswith("lowmem"), bool(settings.tuning["mask-branch"]))
        self.net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.optimiser = Optimiser(self.net, rate=1e-4, adam_only=True, betas=(0.5, 0.99))

    def attempt(self, batch: Batch, rng: np.random.Generator) -> Attempt:
        crops = [crop for person, own in zip(self.people, batch.picks, strict=True) for crop in person.crops[own]]
        seen = torch.as_tensor(np.stack([wobbled(crop, rng, WARP) for crop in crops])).permute(0, 3, 1, 2) / 255
        with autocast():
            drawn = torch.cat([self.net.decoded(code, who) for who, code in enumerate(self.net.encoder(seen).chunk(2))])
        losses = {"mask loss": (drawn[:, 3:] - batch.mask).square().mean()} if self.net.maskers else {}
        return Attempt(drawn[:, :3], batch.planes / 255, losses)

    def compared(self, drawn: Tensor, true: Tensor, weight: Tensor) -> dict[str, Tensor]:
        return {"pixel loss": (drawn - true).abs().mean() * 10}

    def swapped(self, planes: Tensor, points: Tensor, source: int, target: int) -> Tensor:
        with autocast():
            return self.net.decoded(self.net.encoder(planes / 255), target)[:, :3] * 255

    def direction(self, source: int, target: int) -> Direction:
        return Direction(self.net, target)
