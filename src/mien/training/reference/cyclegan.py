"""`mien train look --arch cyclegan`: the reference method (Zhu et al. 2017)."""

from collections import deque
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from mien.analysis.faceset import Sample
from mien.core.settings import Progress
from mien.errors import UsageError
from mien.media.sheet import make_contact_sheet
from mien.training.critics import patch_critic
from mien.training.looks.domains import DomainsRecipe
from mien.training.losses import PerceptualLoss, lsgan_loss
from mien.training.optimiser import GanOptimisers, Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Losses
from mien.training.reference.cyclegan_net import Translation, from_signed, generator, to_signed
from mien.training.settings import LookSettings
from mien.training.warm_start import ModelWeights

POOL, SIDES = 50, (0, 1)
VGG_SCALE = 0.2  # brings the features' squared differences to the size of the other losses


def stack_planes(samples: Sequence[Sample]) -> Tensor:
    return to_signed(torch.as_tensor(np.stack([each.crop for each in samples])))


class CycleganRecipe(DomainsRecipe):
    optimiser: GanOptimisers
    outputs = ("face", "alpha")
    batch_size = 2  # one face from each set
    preview_caption = "A held-out face from each set: real, translated, translated back, and through its own generator."

    def __init__(self, settings: LookSettings, progress: Progress) -> None:
        self.tuning = settings.tuning
        if self.tuning["depth"] not in range(1, 6) or self.tuning["generator-updates"] not in range(1, 1001):
            raise UsageError("depth must be a whole number from 1 to 5, and generator-updates one above 0")
        self.perceptual = PerceptualLoss() if self.tuning["identity"] else None
        super().__init__(settings, progress)
        self.generators = nn.ModuleList(generator() for _ in SIDES)  # each from its own side to the other
        self.critics = nn.ModuleList(patch_critic(int(self.tuning["depth"])) for _ in SIDES)
        self.net = nn.ModuleDict({"generators": self.generators, "critics": self.critics})
        self.optimiser = GanOptimisers(
            *(Optimiser(nets, 2e-4, adam_only=True, betas=(0.5, 0.999)) for nets in (self.generators, self.critics))
        )
        self.pools: list[deque[Tensor]] = [deque(maxlen=POOL) for _ in SIDES]
        self.updates = 0

    def translate(self, real: Tensor, side: int) -> tuple[Tensor, Tensor, Tensor]:
        """Translated, translated back, and put through the generator that leads to its own side."""
        translated = self.generators[side](real)
        back, same = self.generators[1 - side](torch.cat([translated, real])).chunk(2)
        return translated, back, same

    def compute_losses(self, real: Tensor, side: int) -> dict[str, Tensor]:
        translated, back, same = self.translate(real, side)
        self.pools[1 - side].append(translated.detach())
        identity = l1_loss(same, real) * self.tuning["pixel-identity"]
        if self.perceptual:
            identity = identity + self.perceptual((same + 1) / 2, (real + 1) / 2) * self.tuning["identity"] * VGG_SCALE
        return {
            "adversarial loss": lsgan_loss(self.critics[1 - side](translated), True),
            "cycle loss": l1_loss(back, real) * self.tuning["cycle"],
            "identity loss": identity,
        }

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        reals = [stack_planes([faces[rng.integers(len(faces))]]) for faces in self.faces]
        reals = [real.flip(3) if rng.random() < 0.5 else real for real in reals]
        with autocast():
            first, second = (self.compute_losses(reals[side], side) for side in SIDES)
        losses = {name: first[name] + second[name] for name in first}
        self.optimiser.generator.update(losses, progress)
        if self.updates % self.tuning["generator-updates"] == 0:
            with autocast():
                verdicts = [
                    critic(torch.cat([real, pool[rng.integers(len(pool))]]))
                    for critic, real, pool in zip(self.critics, reals, self.pools, strict=True)
                ]
            on_real, on_fake = torch.stack(verdicts, 1)
            losses["critic loss"] = lsgan_loss(on_real, True) + lsgan_loss(on_fake, False)
            self.optimiser.critic.update(losses["critic loss"], progress)
        self.updates += 1
        return losses

    def validate(self) -> dict[str, float]:
        reals = [stack_planes(samples[:4]) for samples in self.held_out]
        with autocast():
            errors = [l1_loss(self.translate(real, side)[1], real).item() for side, real in enumerate(reals)]
        return {"held-out cycle error": float(np.mean(errors))}

    def preview(self) -> np.ndarray:
        reals = [stack_planes(samples[:1]) for samples in self.held_out]
        pictures = torch.cat([view for side, real in enumerate(reals) for view in (real, *self.translate(real, side))])
        return make_contact_sheet(list(from_signed(pictures).byte().numpy(force=True)), 4)

    def build_direction(self, direction: int) -> Translation:
        return Translation(self.generators[direction])

    def start_from(self, weights: ModelWeights) -> None:
        weights.load(self.generators[self.choose_direction(weights)])
