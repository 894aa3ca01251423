"""CycleGAN's generator (Zhu et al. 2017)."""

import torch
from torch import Tensor, nn

from mien.training.blocks import Skip, to_planes


def normed(convolution: nn.Conv2d | nn.ConvTranspose2d) -> nn.Sequential:
    return nn.Sequential(convolution, nn.InstanceNorm2d(convolution.out_channels), nn.ReLU())


def generator() -> nn.Sequential:
    """From and to (N, 3, H, W) values of -1 to 1."""
    return nn.Sequential(
        normed(nn.Conv2d(3, 32, 7, 1, 3, padding_mode="reflect")),
        *(normed(nn.Conv2d(width, width * 2, 3, 2, 1)) for width in (32, 64)),
        *(Skip(normed(nn.Conv2d(128, 128, 3, 1, 1)), normed(nn.Conv2d(128, 128, 3, 1, 1))[:2]) for _ in range(9)),
        *(normed(nn.ConvTranspose2d(width * 2, width, 3, 2, 1, 1)) for width in (64, 32)),
        nn.Conv2d(32, 3, 7, 1, 3, padding_mode="reflect"),
        nn.Tanh(),
    )


def to_signed(pixels: Tensor) -> Tensor:
    return to_planes(pixels) / 2


def from_signed(planes: Tensor) -> Tensor:
    return ((planes.float() + 1) * 128).clamp(0, 255).permute(0, 2, 3, 1)


class Translation(nn.Module):
    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net = net

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        face = from_signed(self.net(to_signed(pixels)))
        return face, torch.ones_like(face[..., 0])
