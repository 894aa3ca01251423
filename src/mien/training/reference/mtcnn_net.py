"""MTCNN's three networks. Each gives two class scores and four box offsets; the last adds five points."""

import torch
from torch import Tensor, nn

from mien.training.blocks import to_planes


def unit(inputs: int, outputs: int, kernel: int = 3, pool: int = 0) -> nn.Sequential:
    pooling = [nn.MaxPool2d(pool, 2, ceil_mode=True)] if pool else []
    return nn.Sequential(nn.Conv2d(inputs, outputs, kernel), nn.PReLU(outputs), *pooling)


class Stage(nn.Module):
    def __init__(self, units: list[nn.Sequential], width: int, outputs: int) -> None:
        super().__init__()
        self.body, self.head = nn.Sequential(*units), nn.Conv2d(width, outputs, 1)

    def raw(self, pixels: Tensor) -> Tensor:
        """(N, H, W, values), with the two class scores as one logit."""
        cells = self.head(self.body(to_planes(pixels))).permute(0, 2, 3, 1).float()
        return torch.cat([cells[..., 1:2] - cells[..., :1], cells[..., 2:]], dim=-1)

    def forward(self, pixels: Tensor) -> Tensor:
        cells = self.raw(pixels)
        return torch.cat([cells[..., :1].sigmoid(), cells[..., 1:]], dim=-1)


class CascadeNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        # The last unit of the second and third covers its whole input: it is their dense layer.
        first = [unit(3, 10, pool=2), unit(10, 16), unit(16, 32)]
        second = [unit(3, 28, pool=3), unit(28, 48, pool=3), unit(48, 64, 2), unit(64, 128)]
        third = [unit(3, 32, pool=3), unit(32, 64, pool=3), unit(64, 64, pool=2), unit(64, 128, 2), unit(128, 256)]
        self.stages = nn.ModuleList([Stage(first, 32, 6), Stage(second, 128, 6), Stage(third, 256, 16)])

    def forward(self, pixels: Tensor, crops_24: Tensor, crops_48: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        first, second, third = self.stages
        return first(pixels), second(crops_24)[:, 0, 0], third(crops_48)[:, 0, 0]
