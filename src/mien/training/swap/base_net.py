"""The base's networks. One encodes photos of a person; the other draws that person in any face's pose."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.blocks import UpBlock, layer, near_zero_head, plain_block
from mien.training.processor import autocast, choose_dtype
from mien.training.swap.guides import LIGHTS, SIZE, Guides, ShapeModel
from mien.training.warps import CELLS, mix, warp_maps

TRAITS, CODE, MANNER = 24, 48, 32


@dataclass(frozen=True)
class Likeness:
    """A person, on the face at rest."""

    colours: Tensor  # (N, 3, SIZE, SIZE)
    traits: Tensor  # (N, TRAITS, CELLS, CELLS): what colours alone do not say, such as how the skin folds


def to_blocks(planes: Tensor) -> Tensor:
    return functional.pixel_unshuffle(planes.to(choose_dtype()), 2).contiguous(memory_format=torch.channels_last)


def from_blocks(blocks: Tensor) -> Tensor:
    return functional.pixel_shuffle(blocks.contiguous(), 2)


def join_code(guides: Guides) -> Tensor:
    return torch.cat([guides.gestures, guides.light], 1)


class IdentityEncoder(nn.Module):
    """Takes the light and the expression out of each photo, and says how far each part of it can be trusted."""

    def __init__(self) -> None:
        super().__init__()
        self.to_64, self.to_32 = layer(16, 32), layer(32, 48, 2)
        self.to_16, self.to_8 = layer(48, 80, 2), layer(80, 96, 2)
        self.code, self.places = nn.Linear(136 + LIGHTS, 96), nn.Parameter(torch.randn(48, CELLS, CELLS) * 0.1)
        self.whole = nn.Sequential(plain_block(96), plain_block(96))
        self.up_16, self.up_32, self.up_64 = UpBlock(96, 80), UpBlock(80, 48), UpBlock(48, 32)
        self.near = plain_block(48)
        self.trait_head, self.colour_head = nn.Conv2d(48, TRAITS + 1, 3, padding=1), near_zero_head(32, 16)

    def forward(self, colours: Tensor, bare: Tensor, guides: Guides) -> tuple[Likeness, Tensor]:
        """From (N, 3, SIZE, SIZE) log colours and a mask of 0 to 1, to a likeness and (N, 1, CELLS, CELLS) logits."""
        with autocast():
            at_64 = self.to_64(to_blocks(torch.cat([colours * 2, bare], 1)))
            at_32 = self.to_32(at_64) + self.places
            at_16 = self.to_16(at_32)
            at_8 = self.whole(self.to_8(at_16) + self.code(join_code(guides))[..., None, None])
            at_32 = self.near(self.up_32(self.up_16(at_8, at_16), at_32))
            traits, trust = self.trait_head(at_32).float().split([TRAITS, 1], 1)
            change, doubt = from_blocks(self.colour_head(self.up_64(at_32, at_64))).split([3, 1], 1)
        return Likeness(colours * (1 + doubt) * bare + change, traits), trust


def merge_views(views: Likeness, trust: Tensor) -> Likeness:
    """For each row of `trust`, which is (groups, rows, views, 1, CELLS, CELLS), one likeness from its group's views."""
    shares = trust.softmax(2)
    fine = functional.interpolate(shares.flatten(0, 2), (SIZE, SIZE), mode="bilinear").unflatten(0, shares.shape[:3])
    colours, traits = (maps.unflatten(0, (len(shares), 1, -1)) for maps in (views.colours, views.traits))
    return Likeness((colours * fine).sum(2).flatten(0, 1), (traits * shares).sum(2).flatten(0, 1))


def apply_residual(rough: Tensor, output: Tensor, guides: Guides) -> Tensor:
    change, gain = output.split([3, 1], 1)
    return rough.addcmul(change.addcmul(rough, gain), guides.free.to(rough.dtype))


class Generator(nn.Module):
    """Lays a likeness over a face, round its open eyes and mouth, and gives it that face's expression."""

    def __init__(self) -> None:
        super().__init__()
        self.code, self.spread = nn.Linear(136 + LIGHTS, CODE), nn.Linear(CODE, 8 * 8 * MANNER)
        self.to_32, self.traits = nn.Conv2d(16, 32, 3, 2, 1), nn.Conv2d(TRAITS + 2, 32, 1)
        self.to_16, self.to_8, self.manner = layer(32, 64, 2), layer(64, 112, 2), nn.Conv2d(MANNER, 112, 1)
        self.whole, self.near = plain_block(112), layer(64, 64)
        self.biases = nn.Linear(CODE, 64)
        self.up_16, self.up_32, self.up_64 = UpBlock(112, 64), UpBlock(64, 32), UpBlock(32, 16)
        self.skip = nn.Conv2d(16, 16, 1)
        self.close, self.head = layer(32, 32), near_zero_head(16, 16)

    def forward(self, likeness: Likeness, guides: Guides, seen: Tensor) -> Tensor:
        """The new (N, 3, SIZE, SIZE) log colours. `seen` is the face's own, of which only the window counts."""
        # Passing over whole crops costs more than the convolutions do, and half as much in 16 bits.
        laid, seen, window = (
            each.to(choose_dtype()) for each in (warp_maps(likeness.colours, guides.to_rest, SIZE), seen, guides.window)
        )
        rough = mix(laid, seen, window)
        traits = torch.cat([warp_maps(likeness.traits, guides.to_rest, CELLS), guides.to_rest * 8], 1)
        with autocast():
            code, at_64 = self.code(join_code(guides)), to_blocks(torch.cat([rough * 2, window], 1))
            traits = self.traits(traits.contiguous(memory_format=torch.channels_last))
            at_32 = functional.leaky_relu(self.to_32(at_64) + traits, 0.1)
            at_16 = self.to_16(at_32)
            manner = self.manner(self.spread(code).view(-1, 8, 8, MANNER).permute(0, 3, 1, 2))
            at_16 = self.up_16(self.whole(self.to_8(at_16) + manner), at_16 + self.biases(code)[..., None, None])
            at_32 = self.close(self.up_32(self.near(at_16), at_32))
            output = from_blocks(self.head(self.up_64(at_32, self.skip(at_64))))
        return apply_residual(rough, output, guides)


class Base(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # Model files and checkpoints know the two networks by these names.
        self.shapes, self.student, self.painter = ShapeModel(), IdentityEncoder(), Generator()


def disguise_openings(guides: Guides) -> Tensor:
    """The face's colours, with the lips, lids and irises of someone else, which the generator learns to put right."""
    count = len(guides.own)

    def draw_tints(light: float, colour: float) -> Tensor:
        return torch.randn(count, 1, 1, 1) * light + torch.randn(count, 3, 1, 1) * colour

    rim = 1 - guides.eyes - guides.mouth
    colours = guides.own * (1 + rim * (torch.randn(count, 1, 1, 1) * 0.2))
    return colours.addcmul_(rim, draw_tints(0.12, 0.08)).addcmul_(guides.iris, draw_tints(0.2, 0.1))
