"""Parts shared by the networks. Plain 3x3 convolutions are what a CPU trains and runs fastest."""

from typing import TypeVar

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.datasets.augment import draw_oval

Net = TypeVar("Net", bound=nn.Module)


def to_channels_last(net: Net) -> Net:
    """The memory layout in which convolutions train fastest."""
    return net.to(memory_format=torch.channels_last)  # type: ignore[call-overload]


def to_planes(pixels: Tensor) -> Tensor:
    """From (N, H, W, 3) values of 0 to 255, to (N, 3, H, W) values of -2 to 2."""
    return pixels.permute(0, 3, 1, 2).float() * (1 / 64) - 2


def to_levels(planes: Tensor) -> Tensor:
    """The reverse, unclamped."""
    return ((planes + 2) * 64).permute(0, 2, 3, 1)


def conv(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(True))


def layer(inputs: int, outputs: int, stride: int = 1) -> nn.Sequential:
    """Without normalisation, for networks that must see true brightness and contrast."""
    return nn.Sequential(nn.Conv2d(inputs, outputs, 3, stride, 1), nn.LeakyReLU(0.1, True))


def make_oval(side: int, across: float, down: float, middle: float) -> Tensor:
    return torch.as_tensor(draw_oval(side, across, down, middle))


def gaussian_blur(maps: Tensor, spread: float) -> Tensor:
    """Of (..., side, side) maps, with weights that still add up to 1 at the edges. `spread` is sigma, in pixels."""
    line = torch.arange(int(maps.shape[-1])) / spread
    weights = (-0.5 * (line[:, None] - line).square()).softmax(1)
    return weights @ maps @ weights.T


class Skip(nn.Sequential):
    """Adds its layers' result, times `share`, to their input."""

    def __init__(self, *layers: nn.Module, share: float = 1.0) -> None:
        super().__init__(*layers)
        self.share = share

    def forward(self, features: Tensor) -> Tensor:
        result = super().forward(features)
        return features + (result if self.share == 1 else result * self.share)


def plain_block(width: int, share: float = 1.0) -> Skip:
    first, second = (nn.Conv2d(width, width, 3, padding=1) for _ in range(2))
    return Skip(first, nn.ReLU(True), second, share=share)


class UpBlock(nn.Module):
    """Add coarse features to those of twice the size, without normalisation."""

    narrow: nn.Module

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.narrow, self.mix = nn.Conv2d(coarse, fine, 1), layer(fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(functional.interpolate(self.narrow(coarse), scale_factor=2.0) + fine)


def near_zero_head(inputs: int, outputs: int) -> nn.Conv2d:
    """A last layer that starts by changing almost nothing."""
    head = nn.Conv2d(inputs, outputs, 3, padding=1)
    with torch.no_grad():
        for weight in head.parameters():
            weight.mul_(0.02)
    return head


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(width, width), conv(width, width)[:2])

    def forward(self, features: Tensor) -> Tensor:
        return (self.body(features) + features).relu_()


def stage(inputs: int, outputs: int, blocks: int = 1) -> nn.Sequential:
    """Halve the size, then apply residual blocks."""
    return nn.Sequential(conv(inputs, outputs, 2), *(Residual(outputs) for _ in range(blocks)))


class Merge(UpBlock):
    """An `UpBlock` with normalisation."""

    def __init__(self, coarse: int, fine: int) -> None:
        nn.Module.__init__(self)
        self.narrow, self.mix = conv(coarse, fine, kernel=1), conv(fine, fine)
