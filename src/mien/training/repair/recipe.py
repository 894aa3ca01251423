"""What the upscaler, restore and blender recipes share: damage a sound picture, and learn to undo it."""

from abc import abstractmethod

import cv2
import numpy as np
from torch import Tensor, nn

from mien.datasets.faces import hold_out_few
from mien.media.sheet import make_contact_sheet
from mien.training.blocks import to_channels_last, to_planes
from mien.training.losses import PerceptualLoss, lsgan_loss
from mien.training.optimiser import GanOptimisers, Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Losses, Recipe, collate
from mien.training.repair.nets import Repairer

Pair = tuple[np.ndarray, np.ndarray]  # damaged, and sound


def crop_randomly(picture: np.ndarray, side: int, rng: np.random.Generator) -> np.ndarray:
    top, left = (rng.integers(length - side + 1) for length in picture.shape[:2])
    return np.ascontiguousarray(picture[top : top + side, left : left + side][:, :: rng.choice([-1, 1])])


class RepairRecipe(Recipe):
    preview_caption = "Held-out pictures: damaged, repaired and true, from top to bottom."

    def __init__(
        self,
        pictures: list[np.ndarray],
        repairer: Repairer,
        rate: float,
        perceptual: float = 0,
        adversary: tuple[nn.Module, float] | None = None,
    ) -> None:
        """`perceptual`, and the number in `adversary`, weigh those losses."""
        self.repairer, self.adversary, rng = repairer, adversary, np.random.default_rng(0)
        self.perceptual = (PerceptualLoss(), perceptual) if perceptual else None
        self.pictures, held_out = hold_out_few(pictures)
        self.held_out = self.make_batch(held_out, rng)
        self.net = to_channels_last(nn.ModuleList([repairer, adversary[0]] if adversary else [repairer]))
        self.optimiser = Optimiser(repairer, rate, 0.02)
        if adversary:
            critic_optimiser = Optimiser(adversary[0], 2e-4, adam_only=True, betas=(0.5, 0.99))
            self.optimiser = GanOptimisers(self.optimiser, critic_optimiser)

    @abstractmethod
    def make_pair(self, picture: np.ndarray, rng: np.random.Generator) -> Pair: ...

    def compare(self, drawn: Tensor, true: Tensor) -> Tensor:
        """The root of each picture's squared error, so that hard pictures do not drown the easy ones."""
        return ((drawn - true).square().mean((1, 2, 3)) + 1e-5).sqrt().mean()

    def make_batch(self, pictures: list[np.ndarray], rng: np.random.Generator) -> list[Tensor]:
        return collate(self.make_pair(each, rng) for each in pictures)

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        chosen = rng.integers(len(self.pictures), size=self.batch_size)
        damaged, sound = self.make_batch([self.pictures[index] for index in chosen], rng)
        with autocast():
            drawn, true = self.repairer.raw(damaged) / 2, to_planes(sound) / 2
            losses = {"pixel loss": self.compare(drawn, true)}
            if self.perceptual:
                compare, weight = self.perceptual
                losses["perceptual loss"] = compare((drawn + 1) / 2, (true + 1) / 2) * weight
            if self.adversary:
                critic, weight = self.adversary
                on_true, on_drawn = critic(true), critic(drawn)
                losses["adversarial loss"] = lsgan_loss(on_drawn, True) * weight
        if isinstance(self.optimiser, GanOptimisers):
            critic_loss = lsgan_loss(on_true, True) + lsgan_loss(on_drawn, False)
            self.optimiser.update_both(losses, critic_loss, progress)
            return losses | {"critic loss": critic_loss}
        self.optimiser.update(losses, progress)
        return losses

    def repair_held_out(self, count: int | None = None) -> list[np.ndarray]:
        damaged, sound = (each[:count].numpy(force=True) for each in self.held_out)
        plain = [cv2.resize(each, sound.shape[1:3], interpolation=cv2.INTER_CUBIC) for each in damaged]
        return [np.stack(plain), self.repairer(self.held_out[0][:count]).round().byte().numpy(force=True), sound]

    def validate(self) -> dict[str, float]:
        *pictures, sound = self.repair_held_out()
        before, after = (np.square(each - sound.astype(np.float32)).mean(axis=(1, 2, 3)) + 1 for each in pictures)
        return {"held-out gain, dB": float(np.mean(10 * np.log10(before / after)))}

    def preview(self) -> np.ndarray:
        rows = self.repair_held_out(10)
        return make_contact_sheet([tile for row in rows for tile in row], len(rows[0]))
