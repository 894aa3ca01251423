"""The base's painter, fitted to one or two people."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.nets.blocks import layer, plain_block, quiet_head
from mien.training.nets.guides import BLACK, CELLS, LOOSE, SIZE, Guide, Guides, fetched, resized, shifts
from mien.training.nets.painter import Base, Likeness, blocks_of, pixels_of, retouched
from mien.training.processor import autocast

# A likeness is stored divided by these, and so learns that much faster than the painter.
COLOUR_PACE, TRAIT_PACE = 3.0, 10.0
SHARPEN = 0.5  # about as much as drawing, moving and pasting soften a face


def finer(planes: Tensor) -> Tensor:
    """What a 3x3 blur takes away."""
    line = torch.tensor([0.25, 0.5, 0.25])
    kernel = (line[:, None] * line).expand(3, 1, 3, 3).contiguous()
    return planes - functional.conv2d(planes, kernel, padding=1, groups=3)


class Finisher(nn.Module):
    """Doubles the painter's size, with a sharper likeness of its own."""

    def __init__(self, people: int) -> None:
        super().__init__()
        self.details = nn.Parameter(torch.zeros(people, 3, 2 * SIZE, 2 * SIZE))
        self.body, self.head = nn.Sequential(layer(16, 32), plain_block(32)), quiet_head(32, 16)

    def forward(self, painted: Tensor, who: Tensor, guides: Guides, seen: Tensor) -> Tensor:
        rough = resized(painted, 2 * SIZE) + fetched((self.details * COLOUR_PACE)[who], guides.to_rest, 2 * SIZE)
        rough = rough + (seen - rough) * (guides.eyes + guides.mouth - guides.iris)
        with autocast():
            output = pixels_of(self.head(self.body(blocks_of(torch.cat([rough * 2, guides.window], 1)))))
        return retouched(rough, output, guides)


class TailoredNet(nn.Module):
    def __init__(self, base: Base, likeness: Likeness, size: int) -> None:
        super().__init__()
        self.guide, self.painter, self.size = Guide(base.shapes), base.painter, size
        self.colours = nn.Parameter(likeness.colours / COLOUR_PACE)
        self.traits = nn.Parameter(likeness.traits.flatten(2) / TRAIT_PACE)
        self.finisher = Finisher(len(self.colours)) if size > SIZE else None

    def likeness(self, who: Tensor) -> Likeness:
        traits = (self.traits * TRAIT_PACE).unflatten(2, (CELLS, CELLS))
        return Likeness((self.colours * COLOUR_PACE).index_select(0, who), traits.index_select(0, who))

    def forward(self, who: Tensor, guides: Guides, seen: Tensor) -> Tensor:
        if self.finisher is None:
            return self.painter(self.likeness(who), guides, seen)
        painted = self.painter(self.likeness(who), guides.halved(), functional.avg_pool2d(seen, 2))
        return self.finisher(painted, who, guides, seen)

    def only(self, person: int) -> "TailoredNet":
        """A copy that knows nothing of the other person's face."""
        copy = deepcopy(self)
        for owner, name in ((copy, "colours"), (copy, "traits"), (copy.finisher, "details")):
            if owner is not None:
                setattr(owner, name, nn.Parameter(getattr(owner, name)[person, None].clone()))
        return copy


class Direction(nn.Module):
    """Paints one person on a face as that face lies, and then moves it all to their build."""

    def __init__(self, net: TailoredNet, tone: Tensor, cover: Tensor, pull: Tensor, push: Tensor) -> None:
        """Points move by `push`, less `pull` times where they are. `cover` is the alpha, at rest."""
        super().__init__()
        self.net, self.tone, self.cover, self.pull, self.push = net, tone[:, None, None] + BLACK, cover, pull, push
        self.fine: Tensor | None = None  # at rest

    def forward(self, pixels: Tensor, points: Tensor) -> tuple[Tensor, ...]:
        size, who = self.net.size, torch.zeros_like(points[:, 0, 0]).long()
        guides = self.net.guide(pixels.permute(0, 3, 1, 2).float(), points, side=size)
        colours, drawn = self.net(who, guides, guides.own), 1 - guides.window
        face = (colours + finer(colours) * (drawn * SHARPEN)).exp() * self.tone - BLACK
        built = guides.points + (self.push - guides.points.flatten(1) @ self.pull).reshape(-1, 68, 2)
        flow = resized(shifts(built, guides.points, LOOSE) * (size / 2), size)
        alpha = resized(fetched(self.cover[who], guides.to_rest, CELLS), size)
        outputs = face.permute(0, 2, 3, 1), alpha[:, 0], (guides.eyes + guides.mouth)[:, 0], flow.permute(0, 2, 3, 1)
        if self.fine is None:
            return outputs
        side = self.fine.shape[-1]
        return *outputs, (fetched(self.fine[who], guides.to_rest, side) * resized(drawn, side))[:, 0]
