"""The default swap: the base studies each person, and its painter then practises on their footage."""

import statistics

import cv2
import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.core.settings import ModelName, TrainSettings
from mien.datasets.person import Sitter, poses_of
from mien.errors import blame
from mien.model_files.store import load_model, model_path
from mien.training.blocks import gaussian_blur, oval
from mien.training.optimiser import Optimiser
from mien.training.swap.base_net import Base, Likeness, disguised_openings, merged
from mien.training.swap.finetune_net import Direction, TailoredNet
from mien.training.swap.guides import BLACK, SIZE, Guide, unit_points
from mien.training.swap.losses import MID_TONE, light_gain, shrunk
from mien.training.swap.method import Attempt, Batch, Method
from mien.training.warps import CELLS, resized

VIEWS, MANY_PICTURES = 24, 300
RATE = 1e-3
STRICT, BOLD = 0.4, 3.5
LARGEST_FINE, MOST_FINE = 384, 0.3
POSE_ALLOWANCE = {"yaw": 24, "pitch": 24}  # degrees past the footage that the base can be trusted with


def read_base(name: ModelName) -> tuple[Base, str]:
    """The networks, and their terms."""
    model, base = load_model(name, "base"), Base()
    graph = onnx.load_from_string(model_path(name).read_bytes()).graph
    tensors = {
        each.name.removeprefix("net.base."): torch.tensor(onnx.numpy_helper.to_array(each))
        for each in graph.initializer
    }
    with blame(model.origin, "is not a base that this mien can start from", KeyError, RuntimeError):
        base.load_state_dict({key: tensors[key] for key in base.state_dict()})
    return base, model.card.licence


@torch.no_grad()
def studied(base: Base, person: Sitter) -> tuple[Likeness, Tensor]:
    """The person's likeness, and the (1, 1, CELLS, CELLS) share of views in which each part of it was bare."""
    batch = Batch.of([person], [np.unique(np.linspace(0, len(person.crops) - 1, VIEWS).round().astype(int))])
    guide = Guide(base.shapes)
    guides = guide(batch.planes, batch.points, side=batch.planes.shape[-1])
    maps = functional.adaptive_avg_pool2d(torch.cat([guides.own, batch.mask], 1), SIZE)
    colours, bare = guide.at_rest(maps, guides).split([3, 1], 1)
    views, trust = base.student(colours, bare, guides)
    return merged(views, trust[None, None]), gaussian_blur(shrunk(bare.mean(0, keepdim=True), CELLS), 0.8)


def most_steps(pictures: int) -> float:
    """Beyond this the likeness takes on each picture's own light and noise, and turns blotchy."""
    return 60 + 3 * pictures + pictures**2 / 50


def in_other_light(colours: Tensor) -> Tensor:
    """Footage has one light and one contrast, and the faces that it will be put on have any."""
    count, side = len(colours), colours.shape[2]
    contrast, spread = (torch.randn(count, 1, 1, 1) * 0.3 + 0.15).exp(), torch.rand(count, 1, 1, 1).square() * 0.6
    return colours.mul_(contrast).add_(resized(torch.randn(count, 1, 3, 3) * spread, side))


class Tailored(Method):
    net: TailoredNet

    def __init__(self, people: list[Sitter], settings: TrainSettings) -> None:
        self.people, untrained = people, settings.base == "none"
        base, terms = read_base("base" if untrained else settings.base)
        self.terms = f". Its base: {terms}"
        if untrained:
            shapes, base = base.shapes, Base()
            base.shapes = shapes
        likenesses, self.seen = zip(*(studied(base, person) for person in people), strict=True)
        together = Likeness(
            *(torch.cat(each) for each in zip(*(vars(one).values() for one in likenesses), strict=True))
        )
        self.shapes, self.net = base.shapes, TailoredNet(base, together, settings.size)
        for part in filter(None, (self.net.painter, self.net.finisher)):
            for convolution in part.children():
                convolution.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
        # What the base knows of the face as a whole is kept, which also spares the dearest updates.
        self.net.painter.whole.requires_grad_(untrained)
        self.batch_size = 48 if sum(person.count for person in people) > MANY_PICTURES else 16
        self.optimiser = Optimiser(self.net, RATE)
        self.total_steps = statistics.geometric_mean(most_steps(person.count) for person in people)
        # What is left of a stranger's build in their gestures must not change whose face is painted.
        self.residues = self.shapes.strangers(1024) @ self.net.guide.to_gestures

    def attempt(self, batch: Batch, rng: np.random.Generator) -> Attempt:
        guides = self.net.guide(batch.planes, batch.points, side=self.net.size)
        guides.gestures.add_(self.residues[torch.as_tensor(rng.integers(len(self.residues), size=len(batch.planes)))])
        who = torch.arange(len(self.people)).repeat_interleave(len(batch.picks[0]))
        drawn = self.net(who, guides, in_other_light(disguised_openings(guides)))
        # Kept pixels teach nothing, and are left out of both.
        scale = guides.free * MID_TONE
        drawn, scale = drawn.exp(), scale.to(drawn.dtype)
        true = guides.own.to(drawn.dtype).exp()
        return Attempt(drawn * light_gain(drawn, true, batch.mask * scale).mul_(scale), true.mul_(scale))

    def swapped(self, planes: Tensor, points: Tensor, source: int, target: int) -> Tensor:
        guides = self.net.guide(planes.clamp(min=0), points, side=self.net.size)
        return self.net(torch.full((len(planes),), target), guides, guides.own).exp() * guides.tone - BLACK

    def direction(self, source: int, target: int) -> Direction:
        theirs, own = (
            unit_points(torch.as_tensor(self.people[who].resting), self.net.size).flatten() for who in (source, target)
        )
        # From one frame only the surest signs of build can be told from expression. From footage, more can.
        pull = self.shapes.personal(STRICT, steepness=3, wary=True)
        push = own @ pull + (own - theirs) @ (self.shapes.personal(BOLD, wary=True) - pull)
        tone = torch.as_tensor(self.people[target].tone)
        seen = self.seen[target]
        known = (seen * 2.5 - 0.5).clamp(0, 1).maximum(oval(CELLS, 0.38, 0.45, 0.58))  # brows count even under a fringe
        return Direction(self.net.only(target, (seen * 2.5 - 1.25).clamp(0, 1)), tone, known, pull, push)

    def finished(self, source: int, target: int) -> Direction:
        """With what one close view shows that is too fine for the crop, if the footage is that large."""
        direction, person, size = self.direction(source, target), self.people[target], self.net.size
        side = min(round(person.side / size) * size, LARGEST_FINE // SIZE * size, 512)
        if side > size and (view := person.close_up(side)):
            grey = cv2.cvtColor(view.crop, cv2.COLOR_RGB2GRAY).astype(np.float32) + BLACK
            coarse = cv2.resize(grey, (size, size), interpolation=cv2.INTER_AREA)
            fine = (grey / cv2.resize(coarse, (side, side), interpolation=cv2.INTER_CUBIC) - 1) * view.mask / 255
            planes = torch.as_tensor(view.crop).permute(2, 0, 1)[None].float()
            guides = self.net.guide(planes, torch.as_tensor(view.landmarks[None]).float(), side=side)
            maps = torch.as_tensor(fine).float().clamp(-MOST_FINE, MOST_FINE) * (1 - guides.window)
            direction.fine = nn.Parameter(self.net.guide.at_rest(maps, guides, side, "bicubic"))
        return direction

    def defaults(self, target: int) -> dict[str, float]:
        lows, highs = np.quantile(poses_of(self.people[target].samples), (0.01, 0.99), axis=0).tolist()
        limits: dict[str, float] = {}
        for (name, allowance), low, high in zip(POSE_ALLOWANCE.items(), lows, highs, strict=True):
            limits |= {
                f"least_{name}": round(min(low, 0) - allowance, 1),
                f"most_{name}": round(max(high, 0) + allowance, 1),
            }
        return limits
