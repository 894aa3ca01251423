"""`mien train base`: what swaps start from. It learns to paint each photo of a person from their other photos."""

from functools import cached_property

import numpy as np
import torch
from torch import Tensor, nn

from mien.core.face import MIRRORED
from mien.core.settings import Progress
from mien.datasets.faces import hold_out
from mien.datasets.gallery import GALLERY_NAME, read_gallery, write_gallery
from mien.datasets.person import make_framing
from mien.errors import FileError
from mien.media.sheet import make_contact_sheet
from mien.training.blocks import to_channels_last
from mien.training.cards import make_card
from mien.training.critics import patch_critic
from mien.training.losses import PerceptualLoss, lsgan_loss, ssim_loss
from mien.training.optimiser import GanOptimisers, Optimiser
from mien.training.processor import autocast, on_gpu
from mien.training.recipe import Export, Losses, Recipe
from mien.training.settings import TrainSettings
from mien.training.swap.base_net import Base, Likeness, disguise_openings, merge_views
from mien.training.swap.guides import BLACK, MARGIN, SIZE, Guide, Guides, to_unit
from mien.training.swap.losses import MID_TONE, fit_light
from mien.training.warm_start import ModelWeights
from mien.training.warps import resize

VIEWS = 4  # of each person in a batch
HOLD_OUT_EVERY, MOST_HELD_OUT = 50, 24  # people
OWN_VIEW_CHANCE = 0.25  # frames of one video are far more alike than photos from different years
CRITIC_FROM = 0.3  # of the run
WEIGHTS = {"pixel": 6.0, "light": 1.0, "structure": 1.0, "realism": 0.25, "feature": 1.5}


class SelfPortrait(nn.Module):
    """The base as a model file: each face painted from itself, with the statistics of shape."""

    def __init__(self, base: Base) -> None:
        super().__init__()
        self.base, self.guide = base, Guide(base.shapes)

    def forward(self, pixels: Tensor, points: Tensor) -> tuple[Tensor, ...]:
        guides, shapes = self.guide(pixels.permute(0, 3, 1, 2).float(), points), self.base.shapes
        view, trust = self.base.student(self.guide.warp_to_rest(guides.own, guides), guides.window * 0 + 1, guides)
        face = self.base.painter(view, guides, guides.own).exp() * guides.tone - BLACK
        return face.permute(0, 2, 3, 1), trust, shapes.rest, shapes.between, shapes.within


class BaseRecipe(Recipe):
    optimiser: GanOptimisers
    preview_caption = "People not trained on: a photo, painted from their other photos, and with the next face."

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        sources = settings.sources
        packed = sources[0] if sources[0].suffix == ".npz" else settings.folder / GALLERY_NAME
        if not packed.exists():
            write_gallery(sources, packed, make_framing(SIZE), progress)
        gallery = read_gallery(packed)
        self.crops, self.masks, self.points, people = map(torch.as_tensor, gallery)
        everyone = np.split(np.arange(len(people)), np.flatnonzero(np.diff(gallery.people)) + 1)
        everyone = [photos for photos in everyone if len(photos) > 1]
        if len(everyone) < 2:
            raise FileError(sources[0], "needs several people, each with more than one photo of their face")
        self.people, held_out = hold_out(everyone, HOLD_OUT_EVERY, MOST_HELD_OUT)
        self.held_out = np.array([np.resize(photos, VIEWS) for photos in held_out])
        self.batch_size = VIEWS * (48 if on_gpu() else 4)
        self.base, self.critic = Base(), patch_critic(width=48)
        self.weights = {**WEIGHTS, **settings.tuning}
        self.perceptual = PerceptualLoss() if self.weights["perceptual"] else None
        both_ways = torch.cat([self.points, self.mirror(self.points)])
        self.base.shapes.learn(to_unit(both_ways, SIZE), torch.cat([people, -1 - people]))
        self.net = to_channels_last(nn.ModuleDict({"base": self.base, "critic": self.critic}))
        self.optimiser = GanOptimisers(
            Optimiser(self.base, 1.5e-3, 0.05, betas=(0.85, 0.99)),
            Optimiser(self.critic, 3e-4, adam_only=True, betas=(0.5, 0.99)),
        )

    @cached_property
    def guide(self) -> Guide:
        """Made on first use, since a checkpoint or an earlier model brings its own statistics of shape."""
        return Guide(self.base.shapes)

    def start_from(self, weights: ModelWeights) -> None:
        weights.load(self.base, r"base\.")

    @staticmethod
    def mirror(points: Tensor) -> Tensor:
        x, y = points[:, torch.as_tensor(MIRRORED)].unbind(2)
        return torch.stack([SIZE - 1 - x, y], 2)

    def make_batch(self, photos: np.ndarray) -> tuple[Tensor, Tensor, Tensor]:
        """(N, 3, SIZE, SIZE) values of 0 to 255, (N, 1, SIZE, SIZE) masks of 0 to 1, and (N, 68, 2) points."""
        chosen = torch.as_tensor(photos.ravel())
        bare = resize(self.masks[chosen, None].float(), SIZE)
        return self.crops[chosen].permute(0, 3, 1, 2).contiguous().float(), bare, self.points[chosen]

    def vary(self, planes: Tensor, bare: Tensor, points: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Each person's photos alike: perhaps mirrored, and with another contrast and colour."""

        def repeat(values: Tensor) -> Tensor:
            return values.repeat_interleave(VIEWS, 0)[..., None, None]

        count = len(planes) // VIEWS
        flip = repeat(torch.rand(count, 1) < 0.5)
        planes, bare = (each.where(flip, each.flip(3)) for each in (planes, bare))
        curve = repeat((torch.randn(count, 1) * 0.25 + torch.randn(count, 3) * 0.05).exp())
        return 255 * (planes / 255) ** curve, bare, points.where(flip[:, 0], self.mirror(points))

    def encode(self, guides: Guides, bare: Tensor, used: Tensor) -> Likeness:
        """For each photo, from those of its person that the (people, VIEWS, VIEWS) `used` marks."""
        colours, bare = self.guide.warp_to_rest(torch.cat([guides.own, bare], 1), guides).split([3, 1], 1)
        views, trust = self.base.student(colours, bare, guides)
        return merge_views(views, trust.unflatten(0, (-1, 1, VIEWS)) - 1e4 * ~used[..., None, None, None])

    def run_critic(self, planes: Tensor) -> list[Tensor]:
        """Each of the critic's layers, the last being its verdict."""
        results, planes = [], (planes * 2 - 1).contiguous(memory_format=torch.channels_last)
        with autocast():
            for part in self.critic:
                planes = part(planes)
                if isinstance(part, nn.LeakyReLU):
                    results.append(planes)
        return [*results, planes]

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        people = [self.people[index] for index in rng.integers(len(self.people), size=self.batch_size // VIEWS)]
        photos = np.array([np.resize(rng.permutation(each), VIEWS) for each in people])
        planes, bare, points = self.vary(*self.make_batch(photos))
        guides = self.guide(planes, points, MARGIN + torch.rand(len(planes), 1, 1, 1) * 2 - 1)
        chances, own = torch.rand(len(people), VIEWS, VIEWS), torch.eye(VIEWS, dtype=torch.bool)
        used = (chances < OWN_VIEW_CHANCE).where(own, chances < 0.75)
        used |= own.roll(1, 1) & ~used.any(2, keepdim=True)
        painted = self.base.painter(self.encode(guides, bare, used), guides, disguise_openings(guides)).float()
        true, unlit = (each.clamp(max=2).exp() * MID_TONE for each in (guides.own, painted))
        face = true.lerp(unlit * fit_light(unlit, true, bare), bare)
        weight = bare / bare.mean()
        losses = {
            "pixel": (face - true).abs().mean(),
            "light": ((unlit - true).abs() * bare).mean(),
            "structure": ssim_loss(face, true, weight),
        }
        if self.perceptual:
            with autocast():
                pair = (each.contiguous(memory_format=torch.channels_last) for each in (face, true))
                losses["perceptual"] = self.perceptual(*pair).float()
        if progress < CRITIC_FROM:
            self.optimiser.generator.update(self.weigh(losses), progress)
            return {f"{name} loss": value for name, value in losses.items()}
        (*on_face, fake), (*on_true, real) = self.run_critic(face), self.run_critic(true)
        features = [(first - second.detach()).abs().mean() for first, second in zip(on_face, on_true, strict=True)]
        losses |= {"realism": lsgan_loss(fake, True), "feature": torch.stack(features).float().mean()}
        critic_loss = lsgan_loss(fake, False) + lsgan_loss(real, True)
        self.optimiser.update_both(self.weigh(losses), critic_loss, progress)
        return {f"{name} loss": value for name, value in (losses | {"critic": critic_loss}).items()}

    def weigh(self, losses: dict[str, Tensor]) -> dict[str, Tensor]:
        return {name: value * self.weights[name] for name, value in losses.items()}

    def draw_held_out(self) -> list[Tensor]:
        """The photos; each painted from its person's others; and with the next person painted on it."""
        planes, bare, points = self.make_batch(self.held_out)
        guides, others = self.guide(planes, points), ~torch.eye(VIEWS, dtype=torch.bool)
        own = self.encode(guides, bare, others.expand(len(self.held_out), -1, -1))
        strangers = Likeness(own.colours.roll(-VIEWS, 0), own.traits.roll(-VIEWS, 0))
        faces = (self.base.painter(each, guides, guides.own).exp() * guides.tone for each in (own, strangers))
        return [planes, *(planes.lerp(face * fit_light(face, planes + BLACK, bare) - BLACK, bare) for face in faces)]

    def validate(self) -> dict[str, float]:
        planes, painted, _ = self.draw_held_out()
        return {"held-out error, levels of 255": (painted - planes).abs().mean().item()}

    def preview(self) -> np.ndarray:
        rows = torch.stack([each[::VIEWS] for each in self.draw_held_out()]).clamp(0, 255).byte()
        tiles = torch.cat([part.flatten(0, 1) for part in rows.split(12, 1)]).permute(0, 2, 3, 1)
        return make_contact_sheet(list(tiles.numpy(force=True)), min(rows.shape[1], 12))

    def export(self) -> dict[str, Export]:
        description = "What swaps start from: it knows faces, pose, expression and light"
        data = f"{len(self.crops)} faces labelled by person"
        card = make_card("base", description, data, "CelebA", framing=make_framing(SIZE))
        outputs = ("face", "trust", "rest", "between", "within")
        return {"model.onnx": Export(SelfPortrait(self.base), outputs, card, {"points": self.points[:2]})}
