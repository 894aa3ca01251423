"""The base's generator, fitted to one or two people. Colours are (N, 3, size, size) logarithms, as in `guides`."""

from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.blocks import gaussian_blur, layer, near_zero_head, plain_block
from mien.training.processor import autocast
from mien.training.swap.base_net import Base, Likeness, apply_residual, from_blocks, to_blocks
from mien.training.swap.guides import BLACK, LOOSE, SIZE, Guide, Guides, to_unit
from mien.training.warps import CELLS, fit_flow, make_axis, mix, resize, warp_maps

# A likeness is stored divided by these, and so learns that much faster than the generator.
COLOUR_PACE, TRAIT_PACE = 3.0, 10.0
MOST_RECOLOURING = 0.3  # of an iris
LIGHT_SPREAD = 4.4  # cells
LIP_SHARE = 0.3  # of the way to the person's thickness: thinner lips are harder to read
PARTED, LIP_REACH, LIP_SHADING = 1.5, 12, 0.7  # pixels, pixels and a share
CONTRAST_RANGE = 0.5, 1.25
SHARPEN, MOST_SHARPEN = 1.15, 1.8  # moving and pasting soften a face by about the first


def match_sharpness(painted: Tensor, guides: Guides) -> Tensor:
    """With its finest detail brought toward the face's own, since both must seem to come through one lens."""
    line = torch.tensor([0.25, 0.5, 0.25])
    greens = torch.cat([guides.own[:, 1:2], painted[:, 1:2]], 1)
    fine = greens - functional.conv2d(greens, (line[:, None] * line).repeat(2, 1, 1, 1), padding=1, groups=2)
    amounts = (functional.avg_pool2d(fine.abs(), int(fine.shape[2]) // CELLS) * guides.skin).sum((2, 3), keepdim=True)
    gain = (amounts[:, :1] / (amounts[:, 1:] + 1e-5)).sqrt() * SHARPEN
    return painted + fine[:, 1:] * (gain.clamp(max=MOST_SHARPEN) - 1)


def split_light(colours: Tensor) -> tuple[Tensor, Tensor]:
    light = colours.mean(1, keepdim=True)
    return light, colours - light


def match_light(painted: Tensor, guides: Guides) -> Tensor:
    """In the face's own broad light, and nearer to its contrast and richness of colour."""
    side = int(painted.shape[2])
    cells = functional.avg_pool2d(torch.cat([guides.own, painted], 1), side // CELLS)
    broad, weight = gaussian_blur(torch.cat([cells * guides.skin, guides.skin], 1), LIGHT_SPREAD).split([6, 1], 1)
    broad = broad / weight
    own, new = (
        [(part.abs() * guides.skin).sum((1, 2, 3), keepdim=True) + 1e-4 for part in split_light(each)]
        for each in (cells - broad).split(3, 1)
    )
    contrast, richness = (own[0] / new[0]).pow(0.6).clamp(*CONTRAST_RANGE), (own[1] / new[1]).clamp(max=1)

    def match(colours: Tensor) -> Tensor:
        return colours * richness + colours.mean(1, keepdim=True) * (contrast - richness)

    return match(painted) + resize(broad[:, :3] - match(broad[:, 3:]), side)


def keep_openings(painted: Tensor, guides: Guides) -> Tensor:
    """Blinks, gaze, teeth and tongue are the face's own, whatever the generator has or has not seen."""
    recolouring = (painted - guides.own).clamp(-MOST_RECOLOURING, MOST_RECOLOURING)
    return mix(painted, guides.own.addcmul(recolouring, guides.iris), guides.eyes + guides.mouth)


def keep_lip_shading(painted: Tensor, guides: Guides) -> Tensor:
    """Landmarks do not say how the lower lip curls, so the wider the mouth opens, the more of its own shading stays."""
    upper, lower = (guides.points[:, index, 1, None, None, None] * (SIZE / 2) for index in (62, 66))
    is_below = (make_axis(int(painted.shape[2]))[:, None] * (SIZE / 2) - upper).clamp(0, 1)
    reach = ((lower - upper - PARTED) * 3).clamp(0, LIP_REACH) * is_below
    share = ((reach - guides.from_mouth) * 0.25).clamp(0, LIP_SHADING)
    return painted + (guides.own[:, 1:2] - painted[:, 1:2]) * share


class Refiner(nn.Module):
    """Doubles the generator's size, with a sharper likeness of its own."""

    def __init__(self, people: int) -> None:
        super().__init__()
        self.details = nn.Parameter(torch.zeros(people, 3, 2 * SIZE, 2 * SIZE))
        self.body, self.head = nn.Sequential(layer(16, 32), plain_block(32)), near_zero_head(32, 16)

    def forward(self, painted: Tensor, who: Tensor, guides: Guides, seen: Tensor) -> Tensor:
        details = warp_maps((self.details * COLOUR_PACE)[who], guides.to_rest, 2 * SIZE)
        rough = mix(seen, resize(painted.float(), 2 * SIZE) + details, guides.free)
        with autocast():
            output = from_blocks(self.head(self.body(to_blocks(torch.cat([rough * 2, guides.window], 1)))))
        return apply_residual(rough, output, guides)


class FinetuneNet(nn.Module):
    def __init__(self, base: Base, likeness: Likeness, size: int) -> None:
        super().__init__()
        self.guide, self.painter, self.size = Guide(base.shapes), base.painter, size
        self.colours = nn.Parameter(likeness.colours / COLOUR_PACE)
        self.traits = nn.Parameter(likeness.traits.flatten(2) / TRAIT_PACE)
        self.finisher = Refiner(len(self.colours)) if size > SIZE else None

    def select_likeness(self, who: Tensor) -> Likeness:
        traits = (self.traits * TRAIT_PACE).unflatten(2, (CELLS, CELLS))
        return Likeness((self.colours * COLOUR_PACE).index_select(0, who), traits.index_select(0, who))

    def forward(self, who: Tensor, guides: Guides, seen: Tensor) -> Tensor:
        """(N, 3, size, size) log colours of the people whose numbers are in `who`."""
        if self.finisher is None:
            return self.painter(self.select_likeness(who), guides, seen)
        painted = self.painter(self.select_likeness(who), guides.halve(), functional.avg_pool2d(seen, 2))
        return self.finisher(painted, who, guides, seen)

    def keep_only(self, person: int, seen: Tensor) -> "FinetuneNet":
        """A copy without the other person's likeness. What was seldom `seen` is speckled, and so is smoothed."""

        def smooth(maps: Tensor, spread: float) -> Tensor:
            return mix(gaussian_blur(maps[person, None], spread), maps[person, None], resize(seen, maps.shape[2]))

        copy = deepcopy(self)
        copy.colours = nn.Parameter(smooth(self.colours, 2))
        copy.traits = nn.Parameter(smooth(self.traits.unflatten(2, (CELLS, CELLS)), 0.7).flatten(2))
        if copy.finisher:
            copy.finisher.details = nn.Parameter(smooth(copy.finisher.details, 4))
        return copy


def split_shape_change() -> tuple[Tensor, Tensor]:
    """Two (136, 136) shares of a change of face shape. Lips are repainted: squeezing them would close the mouth."""
    heights = torch.arange(48, 68) * 2 + 1
    moved, is_outer_lip = torch.eye(136), torch.zeros(136)
    moved[heights[:, None], heights] = 1 / len(heights)
    is_outer_lip[heights[:12]] = LIP_SHARE
    return moved, (torch.eye(136) - moved) * is_outer_lip


class Direction(nn.Module):
    """Paints one person on a face as that face lies, and then moves it all to their face shape."""

    def __init__(self, net: FinetuneNet, tone: Tensor, known: Tensor, pull: Tensor, push: Tensor) -> None:
        """Points move by `push`, less `pull` times where they are."""
        super().__init__()
        self.net, self.tone, self.known, self.pull, self.push = net, tone[:, None, None] + BLACK, known, pull, push
        self.to_move, self.to_repaint = split_shape_change()
        self.fine: nn.Parameter | None = None  # at rest; a constant would be stored enlarged

    def forward(self, pixels: Tensor, points: Tensor) -> tuple[Tensor, ...]:
        """From (N, size, size, 3) uint8 and (N, 68, 2) points in their pixels, to the layers of a `Patch`."""
        size, who = self.net.size, torch.zeros(1, dtype=torch.long)
        start = to_unit(points, size)
        change = self.push - start.flatten(1) @ self.pull
        moves, repainted = ((change @ share).reshape(-1, 68, 2) for share in (self.to_move, self.to_repaint))
        guides = self.net.guide(pixels.permute(0, 3, 1, 2).float(), points + repainted * (size / 2), side=size)
        colours = self.net(who, guides, guides.own).float()
        # Where hair always lay, the generator may draw hair, which would be a stain on someone else's skin.
        colours = match_light(colours * resize(warp_maps(self.known, guides.to_rest, CELLS), size), guides)
        colours = keep_lip_shading(match_sharpness(colours, guides), guides)
        face = keep_openings(colours, guides).exp() * self.tone - BLACK
        flow = resize(fit_flow(start + moves, start, LOOSE) * (size / 2), size)
        # The forehead fades, or the crop would end in a line across it.
        alpha = resize(((guides.to_rest[:, 1:] + make_axis(CELLS)[:, None] + 0.97) * 4).clamp(0, 1), size)
        outputs = face.permute(0, 2, 3, 1), alpha[:, 0], (guides.eyes + guides.mouth)[:, 0], flow.permute(0, 2, 3, 1)
        if self.fine is None:
            return outputs
        return *outputs, warp_maps(self.fine, guides.to_rest, int(self.fine.shape[-1]))[:, 0]
