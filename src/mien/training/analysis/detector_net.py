"""The face detector: one guess for each 8x8 cell of the picture."""

import torch
from torch import Tensor, nn

from mien.training.blocks import Merge, conv, stage, to_planes

STRIDE = 8
TYPICAL_SIDE = 32.0


class DetectorNet(nn.Module):
    """Sees faces of about 12 to 120 px at any tilt, in (N, H, W, 3) uint8 whose sides are multiples of 32."""

    def __init__(self) -> None:
        super().__init__()
        self.to_8 = nn.Sequential(conv(3, 16, 2), conv(16, 32, 2), conv(32, 32), stage(32, 64))
        self.to_16, self.to_32 = stage(64, 96), stage(96, 128)
        self.up_16, self.up_8 = Merge(128, 96), Merge(96, 64)
        self.head = nn.Conv2d(64, 7, 1)
        with torch.no_grad():
            self.head.weight.mul_(0.1)
            self.head.bias.copy_(torch.tensor([-4.0, 0, 0, 0, 0, 1, 0]))  # type: ignore[union-attr]

    def raw(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """For each cell, a logit and six numbers: x and y from its centre, width, height (all pixels), cos and sin."""
        at_8 = self.to_8(to_planes(pixels))
        at_16 = self.to_16(at_8)
        cells = self.head(self.up_8(self.up_16(self.to_32(at_16), at_16), at_8)).permute(0, 2, 3, 1).float()
        sides = cells[..., 3:5].clamp(-3, 3).exp() * TYPICAL_SIDE
        return cells[..., 0], torch.cat([cells[..., 1:3] * STRIDE, sides, cells[..., 5:]], dim=-1)

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        logits, shapes = self.raw(pixels)
        return logits.sigmoid(), shapes
