"""Lean networks that take a teacher's (N, H, W, 3) uint8 pixels and give its outputs. `scale` sets their width."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.blocks import UpBlock, layer, near_zero_head, plain_block, to_levels, to_planes
from mien.training.processor import autocast
from mien.training.repair.nets import LeanUpscaler
from mien.training.swap.guides import SNUG, measure_openings, open_windows, to_unit
from mien.training.warps import fit_flow, resize, warp_maps

SIZE_STEP = 16  # a face's side must be a multiple
PORTRAIT_PACE = 8.0  # a portrait is stored divided by this, and so learns that much faster
FLOW_CELLS = 16

OutputShapes = Mapping[str, tuple[int, ...]]  # of the teacher's outputs for one face, by name


def scale_widths(scale: float, *full: int) -> list[int]:
    return [max(round(each * scale / 4), 2) * 4 for each in full]


def standardise(planes: Tensor, over: tuple[int, ...], floor: float) -> Tensor:
    centred = planes - planes.mean((2, 3), keepdim=True)
    return centred * ((centred * centred).mean(over, keepdim=True) + floor).rsqrt()


class UpscalerStudent(LeanUpscaler):
    def __init__(self, scale: float) -> None:
        super().__init__()
        (width,) = scale_widths(scale, 48)
        self.body = nn.Sequential(nn.Conv2d(3, width, 3, padding=1), *(plain_block(width) for _ in range(4)))
        self.head = near_zero_head(width, 48)

    def predict(self, pixels: Tensor) -> dict[str, Tensor]:
        return {"enlarged": to_levels(self.raw(pixels))}


class FaceStudent(nn.Module):
    """A U-Net that works mostly on blocks of 4x4 pixels, with a view of the whole face for tone and light."""

    def __init__(self, scale: float, shapes: OutputShapes, hints: int = 0) -> None:
        super().__init__()
        self.shapes, self.size = dict(shapes), shapes["face"][0]
        at_2, at_4, at_8, at_16 = scale_widths(scale, 16, 56, 48, 64)
        self.to_2, self.to_4 = nn.Conv2d(6 + hints, at_2, 4, 2, 1), nn.Conv2d(at_2, at_4, 3, 2, 1)
        self.to_8, self.to_16 = layer(at_4, at_8, 2), nn.Sequential(layer(at_8, at_16, 2), layer(at_16, at_16))
        # Crops are aligned, so much of what a teacher does depends on the place alone.
        self.places = nn.Parameter(torch.zeros(at_4, self.size // 4, self.size // 4))
        self.still = nn.Parameter(torch.zeros(3, self.size, self.size))
        self.whole = nn.Sequential(nn.Linear(at_4 + at_16, 64), nn.LeakyReLU(0.1), nn.Linear(64, at_4 + at_2 + 6))
        self.up_8, self.up_4 = UpBlock(at_16, at_8), UpBlock(at_8, at_4)
        self.up_2 = nn.Sequential(nn.Conv2d(at_4, 4 * at_2, 1), nn.PixelShuffle(2))
        self.head, self.map_head = near_zero_head(at_2, 4 * (5 if "detail" in shapes else 4)), nn.Conv2d(at_4, 3, 1)
        self.block_head = nn.Conv2d(at_4, 3 * 4 * 4, 1, bias=False)
        nn.init.zeros_(self.block_head.weight)

    def retouch(self, planes: Tensor, *hints: Tensor) -> dict[str, Tensor]:
        standard = standardise(planes, (1, 2, 3), 0.01)
        at_2 = self.to_2(torch.cat([planes, standard, *hints], 1).contiguous(memory_format=torch.channels_last))
        plain = self.to_4(functional.leaky_relu(at_2, 0.1))
        at_4 = functional.leaky_relu(standardise(plain, (2, 3), 0.001), 0.1) + self.places.to(plain.dtype)
        at_16 = self.to_16(at_8 := self.to_8(at_4))
        whole = self.whole(torch.cat([plain.mean((2, 3)), at_16.mean((2, 3))], 1))[..., None, None]
        gain_4, gain_2, contrast, tint = whole.split([self.to_4.out_channels, self.to_2.out_channels, 3, 3], 1)
        at_4 = self.up_4(self.up_8(at_16, at_8), at_4 * (1 + gain_4))
        at_2 = functional.leaky_relu(self.up_2(at_4) + at_2 * (1 + gain_2), 0.1)
        drawn = functional.pixel_shuffle(self.head(at_2).contiguous(), 2).float()
        added = drawn[:, :3] + functional.pixel_shuffle(self.block_head(at_4).contiguous(), 4) + self.still
        maps = functional.interpolate(self.map_head(at_4).float().contiguous(), scale_factor=4.0, mode="bilinear")
        answers = {
            "face": to_levels(planes * (1 + drawn[:, 3:4]) + standard * contrast + tint + added),
            "alpha": (maps[:, 0] * 4 + 3).sigmoid(),
            "detail": drawn[:, -1],
            "flow": maps[:, 1:].permute(0, 2, 3, 1),
        }
        return {name: each for name, each in answers.items() if name in self.shapes}

    def predict(self, pixels: Tensor, *_: Tensor) -> dict[str, Tensor]:
        return self.retouch(to_planes(pixels).contiguous())

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        answers = self.predict(*inputs)
        return tuple(answers[name] for name in self.shapes)


class PortraitStudent(FaceStudent):
    """For a swap that takes landmarks: it learns a portrait, lays that over them, and retouches the result."""

    rest: Tensor

    def __init__(self, scale: float, shapes: OutputShapes, usual_points: Tensor) -> None:
        super().__init__(scale, shapes, hints=5)
        self.register_buffer("rest", to_unit(usual_points, self.size))
        self.portrait = nn.Parameter(torch.zeros(1, 3, self.size, self.size))
        self.fine = nn.Parameter(torch.zeros(1, 1, *shapes["fine"])) if "fine" in shapes else None
        self.build = nn.Linear(68 * 2, 2 * FLOW_CELLS**2)
        nn.init.zeros_(self.build.weight)

    def predict(self, pixels: Tensor, *others: Tensor) -> dict[str, Tensor]:
        planes, points = to_planes(pixels).contiguous(), to_unit(others[0], self.size)
        with autocast(False):
            to_rest, outside = fit_flow(points, self.rest, SNUG), torch.minimum(*measure_openings(points, self.size))
            window, kept, _ = open_windows(outside, outside)  # the mouth keeps only the eyes' narrow rim
            laid = warp_maps(self.portrait * PORTRAIT_PACE, to_rest, self.size)
            build = self.build((points - self.rest).flatten(1)).view(-1, 2, FLOW_CELLS, FLOW_CELLS)
            flow = resize(build * 4, self.size).permute(0, 2, 3, 1)
            side = self.shapes.get("fine", (0,))[0]
            fine = None if self.fine is None else warp_maps(self.fine, to_rest, side) * resize(1 - window, side)
        # The eyes and the inside of the mouth are the face's own, whatever its light.
        middle = slice(self.size // 4, -self.size // 4)
        tone = planes[..., middle, middle].mean((2, 3), keepdim=True)
        own = (planes - tone) / (tone / 2 + 1.125)
        answers = self.retouch(laid + own * window, own, window, kept)
        if "detail" in answers:
            answers["detail"] = answers["detail"] + kept[:, 0]
        if "flow" in answers:
            answers["flow"] = answers["flow"] + flow
        return answers if fine is None else answers | {"fine": fine[:, 0]}
