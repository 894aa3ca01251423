"""Lean networks that learn to give another model's outputs. `scale` sets how wide they are."""

from collections.abc import Mapping

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.nets.blocks import Rise, layer, plain_block, quiet_head, to_planes
from mien.training.nets.repairers import LeanUpscaler

SIZE_STEP = 16  # a face's side must be a multiple

Shapes = Mapping[str, tuple[int, ...]]  # of the teacher's outputs for one face, by name


def widths(scale: float, *full: int) -> list[int]:
    return [max(round(each * scale / 4), 2) * 4 for each in full]


def to_levels(planes: Tensor) -> Tensor:
    return ((planes + 2) * 64).permute(0, 2, 3, 1)


class UpscalerStudent(LeanUpscaler):
    def __init__(self, scale: float) -> None:
        super().__init__()
        (width,) = widths(scale, 48)
        self.body = nn.Sequential(nn.Conv2d(3, width, 3, padding=1), *(plain_block(width) for _ in range(4)))
        self.head = quiet_head(width, 48)

    def answers(self, pixels: Tensor) -> dict[str, Tensor]:
        return {"enlarged": to_levels(self.raw(pixels))}


class FaceStudent(nn.Module):
    """A U-Net on blocks of 2x2 pixels, with a view of the whole face for tone and light."""

    def __init__(self, scale: float, shapes: Shapes, hints: int = 0) -> None:
        super().__init__()
        self.shapes, self.size = dict(shapes), shapes["face"][0]
        at_2, at_4, at_8, at_16 = widths(scale, 16, 40, 64, 80)
        self.to_2, self.to_4 = nn.Conv2d(6 + hints, at_2, 4, 2, 1), layer(at_2, at_4, 2)
        self.to_8, self.to_16, self.deep = layer(at_4, at_8, 2), layer(at_8, at_16, 2), plain_block(at_16)
        # Crops are aligned, so much of what a teacher does depends on the place alone.
        self.places = nn.Parameter(torch.zeros(at_4, self.size // 4, self.size // 4))
        self.still = nn.Parameter(torch.zeros(3, self.size, self.size))
        self.whole = nn.Sequential(nn.Linear(at_4 + at_16, 64), nn.LeakyReLU(0.1), nn.Linear(64, at_4 + at_2 + 6))
        self.up_8, self.up_4, self.up_2 = Rise(at_16, at_8), Rise(at_8, at_4), Rise(at_4, at_2)
        self.head, self.map_head = quiet_head(at_2, 4 * (4 + ("detail" in shapes))), nn.Conv2d(at_4, 3, 1)

    def retouched(self, planes: Tensor, *hints: Tensor) -> dict[str, Tensor]:
        centred = planes - planes.mean((2, 3), keepdim=True)
        standard = centred / (centred.square().mean((1, 2, 3), keepdim=True) + 0.01).sqrt()
        at_2 = self.to_2(torch.cat([planes, standard, *hints], 1).contiguous(memory_format=torch.channels_last))
        at_4 = self.to_4(functional.leaky_relu(at_2, 0.1))
        at_4 = at_4 + self.places.to(at_4.dtype)
        at_8 = self.to_8(at_4)
        at_16 = self.deep(self.to_16(at_8))
        whole = self.whole(torch.cat([at_4.mean((2, 3)), at_16.mean((2, 3))], 1))[..., None, None]
        gain_4, gain_2, contrast, tint = whole.split([len(self.places), self.to_2.out_channels, 3, 3], 1)
        at_4 = self.up_4(self.up_8(at_16, at_8), at_4 * (1 + gain_4))
        drawn = functional.pixel_shuffle(self.head(self.up_2(at_4, at_2 * (1 + gain_2))).contiguous(), 2).float()
        maps = functional.interpolate(self.map_head(at_4).float().contiguous(), scale_factor=4.0, mode="bilinear")
        answers = {
            "face": to_levels(planes * (1 + drawn[:, 3:4]) + standard * contrast + tint + drawn[:, :3] + self.still),
            "alpha": (maps[:, 0] * 4 + 3).sigmoid(),
            "detail": drawn[:, -1],
            "flow": maps[:, 1:].permute(0, 2, 3, 1),
        }
        return {name: each for name, each in answers.items() if name in self.shapes}

    def answers(self, pixels: Tensor) -> dict[str, Tensor]:
        return self.retouched(to_planes(pixels).contiguous())

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        answers = self.answers(*inputs)
        return tuple(answers[name] for name in self.shapes)
