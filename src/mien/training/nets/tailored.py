"""The base's painter, fitted to one or two people."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.nets.blocks import gaussian_blur, layer, plain_block, quiet_head
from mien.training.nets.guides import BLACK, CELLS, LOOSE, SIZE, Guide, Guides, centres, fetched, resized, shifts, unit_points
from mien.training.nets.painter import Base, Likeness, blocks_of, pixels_of, retouched
from mien.training.processor import autocast

# A likeness is stored divided by these, and so learns that much faster than the painter.
COLOUR_PACE, TRAIT_PACE = 3.0, 10.0
MOST_RECOLOURING = 0.3  # of an iris
LIGHT_SPREAD = 4.4  # cells
LIP_SHARE = 0.5  # of the way to the person's thickness: thinner lips are harder to read
SHARPEN = 0.5  # about as much as drawing, moving and pasting soften a face


def finer(planes: Tensor) -> Tensor:
    """What a 3x3 blur takes away."""
    line = torch.tensor([0.25, 0.5, 0.25])
    kernel = (line[:, None] * line).expand(3, 1, 3, 3).contiguous()
    return planes - functional.conv2d(planes, kernel, padding=1, groups=3)


def relit(painted: Tensor, guides: Guides) -> Tensor:
    """In the face's own broad light, so that it suits the eyes and teeth that are kept."""
    gap = functional.avg_pool2d(guides.own - painted, int(painted.shape[2]) // CELLS)
    gap, weight = gaussian_blur(torch.cat([gap * guides.skin, guides.skin], 1), LIGHT_SPREAD).split([3, 1], 1)
    return painted + resized(gap / weight, int(painted.shape[2]))


def with_openings(painted: Tensor, guides: Guides) -> Tensor:
    """Blinks, gaze, teeth and tongue are the face's own, whatever the painter has or has not seen."""
    recolouring = (painted - guides.own).clamp(-MOST_RECOLOURING, MOST_RECOLOURING)
    return painted.lerp(guides.own.addcmul(recolouring, guides.iris), guides.eyes + guides.mouth)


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


def moved_and_repainted() -> tuple[Tensor, Tensor]:
    """Two (136, 136) shares of a change of build. Moving lips to thin them would close the mouth, so they are repainted."""
    heights = torch.arange(48, 68) * 2 + 1
    moved, is_outer_lip = torch.eye(136), torch.zeros(136)
    moved[heights[:, None], heights] = 1 / len(heights)
    is_outer_lip[heights[:12]] = LIP_SHARE
    return moved, (torch.eye(136) - moved) * is_outer_lip


class Direction(nn.Module):
    """Paints one person on a face as that face lies, and then moves it all to their build."""

    def __init__(self, net: TailoredNet, tone: Tensor, pull: Tensor, push: Tensor) -> None:
        """Points move by `push`, less `pull` times where they are."""
        super().__init__()
        self.net, self.tone, self.pull, self.push = net, tone[:, None, None] + BLACK, pull, push
        self.to_move, self.to_repaint = moved_and_repainted()
        self.fine: Tensor | None = None  # at rest

    def forward(self, pixels: Tensor, points: Tensor) -> tuple[Tensor, ...]:
        size, who = self.net.size, torch.zeros_like(points[:, 0, 0]).long()
        start = unit_points(points, size)
        change = self.push - start.flatten(1) @ self.pull
        moves, repainted = ((change @ share).reshape(-1, 68, 2) for share in (self.to_move, self.to_repaint))
        guides = self.net.guide(pixels.permute(0, 3, 1, 2).float(), points + repainted * (size / 2), side=size)
        colours = relit(self.net(who, guides, guides.own), guides)
        face = with_openings(colours + finer(colours) * SHARPEN, guides).exp() * self.tone - BLACK
        flow = resized(shifts(start + moves, start, LOOSE) * (size / 2), size)
        # The forehead fades, or the crop would end in a line across it.
        alpha = resized(((guides.to_rest[:, 1:] + centres(CELLS)[:, None] + 0.97) * 4).clamp(0, 1), size)
        outputs = face.permute(0, 2, 3, 1), alpha[:, 0], (guides.eyes + guides.mouth)[:, 0], flow.permute(0, 2, 3, 1)
        if self.fine is None:
            return outputs
        side = self.fine.shape[-1]
        return *outputs, (fetched(self.fine[who], guides.to_rest, side) * resized(1 - guides.window, side))[:, 0]
