"""The default swap: the base encodes each person, and its generator then practises on their footage."""

import statistics

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.datasets.person import PersonDataset, measure_poses
from mien.model_files.store import load_model
from mien.training.blocks import gaussian_blur, make_oval, to_channels_last
from mien.training.optimiser import Optimiser
from mien.training.settings import SwapSettings
from mien.training.swap.base_net import Base, Likeness, disguise_openings, merge_views
from mien.training.swap.finetune_net import COLOUR_PACE, TRAIT_PACE, Direction, FinetuneNet
from mien.training.swap.guides import BLACK, SIZE, Guide, to_unit
from mien.training.swap.losses import MID_TONE, fit_light, shrink
from mien.training.swap.recipe import Batch, Reconstruction, SwapRecipe
from mien.training.warm_start import ModelWeights
from mien.training.warps import CELLS, resize

VIEWS, MANY_PICTURES = 24, 300
RATE = 1e-3
STRICT, BOLD = 0.4, 3.5
LARGEST_FINE, MOST_FINE = 384, 0.3
POSE_ALLOWANCE = {"yaw": 24, "pitch": 24}  # degrees past the footage that the base can be trusted with


@torch.no_grad()
def encode_person(base: Base, person: PersonDataset) -> tuple[Likeness, Tensor]:
    """The person's likeness, and the (1, 1, CELLS, CELLS) share of views in which each part of it was bare."""
    batch = Batch.of([person], [np.unique(np.linspace(0, len(person.crops) - 1, VIEWS).round().astype(int))])
    guide = Guide(base.shapes)
    guides = guide(batch.planes, batch.points, side=batch.planes.shape[-1])
    maps = functional.adaptive_avg_pool2d(torch.cat([guides.own, batch.mask], 1), SIZE)
    colours, bare = guide.warp_to_rest(maps, guides).split([3, 1], 1)
    views, trust = base.student(colours, bare, guides)
    return merge_views(views, trust[None, None]), gaussian_blur(shrink(bare.mean(0, keepdim=True), CELLS), 0.8)


def limit_steps(pictures: int) -> float:
    """Beyond this the likeness takes on each picture's own light and noise, and turns blotchy."""
    return 60 + 3 * pictures + pictures**2 / 50


def vary_light(colours: Tensor) -> Tensor:
    """Footage has one light and one contrast, and the faces that it will be put on have any."""
    count, side = len(colours), colours.shape[2]
    contrast, spread = (torch.randn(count, 1, 1, 1) * 0.3 + 0.15).exp(), torch.rand(count, 1, 1, 1).square() * 0.6
    return colours.mul_(contrast).add_(resize(torch.randn(count, 1, 3, 3) * spread, side))


class FinetuneRecipe(SwapRecipe):
    net: FinetuneNet

    def build(self, settings: SwapSettings) -> None:
        people, untrained = self.people, settings.base == "none"
        base, weights = Base(), ModelWeights(load_model("base" if untrained else settings.base, "base"))
        if untrained:
            weights.load(base.shapes, r"base\.shapes\.")
        else:
            weights.load(base, r"base\.")
        self.terms = f". Its base: {weights.model.card.licence}"
        likenesses, self.seen = zip(*(encode_person(base, person) for person in people), strict=True)
        colours, traits = torch.cat([one.colours for one in likenesses]), torch.cat([one.traits for one in likenesses])
        self.shapes, self.net = base.shapes, FinetuneNet(base, Likeness(colours, traits), settings.size)
        for part in filter(None, (self.net.painter, self.net.finisher)):
            for convolution in part.children():
                to_channels_last(convolution)
        # What the base knows of the face as a whole is kept, which also spares the dearest updates.
        self.net.painter.whole.requires_grad_(untrained)
        self.batch_size = 48 if sum(person.count for person in people) > MANY_PICTURES else 16
        self.optimiser = Optimiser(self.net, RATE)
        self.total_steps = statistics.geometric_mean(limit_steps(person.count) for person in people)
        # What is left of a stranger's face shape in their gestures must not change whose face is painted.
        self.residues = self.shapes.sample_shapes(1024) @ self.net.guide.to_gestures

    def reconstruct(self, batch: Batch, rng: np.random.Generator) -> Reconstruction:
        guides = self.net.guide(batch.planes, batch.points, side=self.net.size)
        guides.gestures.add_(self.residues[torch.as_tensor(rng.integers(len(self.residues), size=len(batch.planes)))])
        who = torch.arange(len(self.people)).repeat_interleave(len(batch.picks[0]))
        drawn = self.net(who, guides, vary_light(disguise_openings(guides)))
        # Kept pixels teach nothing, and are left out of both.
        scale = guides.free * MID_TONE
        drawn, scale = drawn.exp(), scale.to(drawn.dtype)
        true = guides.own.to(drawn.dtype).exp()
        return Reconstruction(drawn * fit_light(drawn, true, batch.mask * scale).mul_(scale), true.mul_(scale))

    def swap(self, planes: Tensor, points: Tensor, source: int, target: int) -> Tensor:
        guides = self.net.guide(planes.clamp(min=0), points, side=self.net.size)
        return self.net(torch.full((len(planes),), target), guides, guides.own).exp() * guides.tone - BLACK

    def load_direction(self, weights: ModelWeights, source: int, target: int) -> None:
        weights.load(self.net.painter, r"painter\.")
        likeness = [(self.net.colours, COLOUR_PACE), (self.net.traits, TRAIT_PACE)]
        if finisher := self.net.finisher:
            weights.load(finisher.body, r"finisher\.body\.")
            weights.load(finisher.head, r"finisher\.head\.")
            likeness.append((finisher.details, COLOUR_PACE))
        for maps, pace in likeness:
            maps.data[target] = weights.take(*maps.shape[1:]) / pace

    def build_direction(self, source: int, target: int) -> Direction:
        theirs, own = (
            to_unit(torch.as_tensor(self.people[who].resting), self.net.size).flatten() for who in (source, target)
        )
        # From one frame only the surest signs of face shape can be told from expression. From footage, more can.
        pull = self.shapes.project_shape(STRICT, steepness=3, wary=True)
        push = own @ pull + (own - theirs) @ (self.shapes.project_shape(BOLD, wary=True) - pull)
        tone = torch.as_tensor(self.people[target].tone)
        seen = self.seen[target]
        # Brows count even under a fringe.
        known = (seen * 2.5 - 0.5).clamp(0, 1).maximum(make_oval(CELLS, 0.38, 0.45, 0.58))
        return Direction(self.net.keep_only(target, (seen * 2.5 - 1.25).clamp(0, 1)), tone, known, pull, push)

    def finish_direction(self, source: int, target: int) -> Direction:
        """With what one close view shows that is too fine for the crop, if the footage is that large."""
        direction, person, size = self.build_direction(source, target), self.people[target], self.net.size
        side = min(round(person.side / size) * size, LARGEST_FINE // SIZE * size, 512)
        if side > size and (view := person.read_close_up(side)):
            grey = cv2.cvtColor(view.crop, cv2.COLOR_RGB2GRAY).astype(np.float32) + BLACK
            coarse = cv2.resize(grey, (size, size), interpolation=cv2.INTER_AREA)
            fine = (grey / cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC) - 1) * view.mask / 255
            planes = torch.as_tensor(view.crop).permute(2, 0, 1)[None].float()
            guides = self.net.guide(planes, torch.as_tensor(view.landmarks[None]).float(), side=side)
            maps = torch.as_tensor(fine).float().clamp(-MOST_FINE, MOST_FINE) * (1 - guides.window)
            direction.fine = nn.Parameter(self.net.guide.warp_to_rest(maps, guides, side, "bicubic"))
        return direction

    def choose_defaults(self, target: int) -> dict[str, float]:
        lows, highs = np.quantile(measure_poses(self.people[target].samples), (0.01, 0.99), axis=0).tolist()
        limits: dict[str, float] = {}
        for (name, allowance), low, high in zip(POSE_ALLOWANCE.items(), lows, highs, strict=True):
            limits[f"least_{name}"] = round(min(low, 0) - allowance, 1)
            limits[f"most_{name}"] = round(max(high, 0) + allowance, 1)
        return limits
