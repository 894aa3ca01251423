"""`--arch original`: each person's randomly warped face is to come back unwarped through their own decoder."""

import numpy as np
import torch
from torch import Tensor

from mien.datasets.augment import wobble
from mien.training.blocks import to_channels_last
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.settings import SwapSettings
from mien.training.swap.original_net import SIZE, Direction, OriginalNet
from mien.training.swap.recipe import Batch, Reconstruction, SwapRecipe
from mien.training.warm_start import ModelWeights

WARP = SIZE * 5 / 256  # pixels


class OriginalRecipe(SwapRecipe):
    net: OriginalNet
    export_seconds, crop_size = 7.0, SIZE

    def build(self, settings: SwapSettings) -> None:
        self.net = to_channels_last(OriginalNet(settings.arch.endswith("lowmem"), bool(settings.tuning["mask-branch"])))
        self.optimiser = Optimiser(self.net, rate=1e-4, adam_only=True, betas=(0.5, 0.99))

    def reconstruct(self, batch: Batch, rng: np.random.Generator) -> Reconstruction:
        crops = [crop for person, own in zip(self.people, batch.picks, strict=True) for crop in person.crops[own]]
        seen = torch.as_tensor(np.stack([wobble(crop, rng, WARP) for crop in crops])).permute(0, 3, 1, 2) / 255
        with autocast():
            drawn = torch.cat([self.net.decode(code, who) for who, code in enumerate(self.net.encoder(seen).chunk(2))])
        losses = {"mask loss": (drawn[:, 3:] - batch.mask).square().mean()} if self.net.maskers else {}
        return Reconstruction(drawn[:, :3], batch.planes / 255, losses)

    def compare(self, drawn: Tensor, true: Tensor, weight: Tensor) -> dict[str, Tensor]:
        return {"pixel loss": (drawn - true).abs().mean() * 10}

    def swap(self, planes: Tensor, points: Tensor, source: int, target: int) -> Tensor:
        with autocast():
            return self.net.decode(self.net.encoder(planes / 255), target)[:, :3] * 255

    def build_direction(self, source: int, target: int) -> Direction:
        return Direction(self.net, target)

    def load_direction(self, weights: ModelWeights, source: int, target: int) -> None:
        weights.load(self.net.encoder, r"encoder\.")
        weights.load(self.net.decoders[target], r"decoders\.\d\.")
        if self.net.maskers:
            weights.load(self.net.maskers[target], r"maskers\.\d\.")
