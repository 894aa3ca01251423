"""The first deepfakes network, as faceswap's `original` model has it: one encoder, and a decoder for each person."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from mien.training.blocks import make_oval

SIZE = 64


def upscale(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Conv2d(inputs, outputs * 4, 3, padding=1), nn.LeakyReLU(0.1), nn.PixelShuffle(2))


def encoder(low_memory: bool) -> nn.Sequential:
    widths, code = ((3, 128, 256, 512), 512) if low_memory else ((3, 128, 256, 512, 1024), 1024)
    cells = (SIZE // 2 ** (len(widths) - 1)) ** 2
    return nn.Sequential(
        *(nn.Sequential(nn.Conv2d(*pair, 5, 2, 2), nn.LeakyReLU(0.1)) for pair in pairwise(widths)),
        nn.Flatten(),
        nn.Linear(widths[-1] * cells, code),
        nn.Linear(code, 4 * 4 * 1024),
        nn.Unflatten(1, (1024, 4, 4)),
        upscale(1024, 512),
    )


def decoder(channels: int) -> nn.Sequential:
    upscales = (upscale(*pair) for pair in pairwise((512, 256, 128, 64)))
    return nn.Sequential(*upscales, nn.Conv2d(64, channels, 5, padding=2), nn.Sigmoid())


class OriginalNet(nn.Module):
    def __init__(self, low_memory: bool = False, mask_branch: bool = False) -> None:
        super().__init__()
        self.encoder = encoder(low_memory)
        self.decoders = nn.ModuleList(decoder(3) for _ in range(2))
        self.maskers = nn.ModuleList(decoder(1) for _ in range(2 if mask_branch else 0))

    def decode(self, code: Tensor, person: int) -> Tensor:
        """(N, 3, 64, 64) RGB from 0 to 1, with the mask as a fourth channel if it has that branch."""
        return torch.cat([branch[person](code) for branch in (self.decoders, self.maskers) if branch], 1).float()


class Direction(nn.Module):
    def __init__(self, net: OriginalNet, target: int) -> None:
        super().__init__()
        self.net, self.target = net, target

    def forward(self, pixels: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        drawn = self.net.decode(self.net.encoder(pixels.permute(0, 3, 1, 2).float() / 255), self.target)
        alpha = drawn[:, 3] if self.net.maskers else drawn[:, 0] * 0 + make_oval(SIZE, 0.42, 0.45, 0.52)
        return drawn[:, :3].permute(0, 2, 3, 1) * 255, alpha
