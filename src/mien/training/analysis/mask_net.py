"""The mask network."""

from torch import Tensor, nn
from torch.nn import functional

from mien.training.blocks import Merge, conv, stage, to_planes

SIZE = 96


class MaskNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.to_4 = nn.Sequential(conv(3, 16, 2), conv(16, 32, 2), conv(32, 32))
        self.to_8, self.to_16 = stage(32, 48), stage(48, 80, 2)
        self.up_8, self.up_4 = Merge(80, 48), Merge(48, 32)
        self.head = nn.Conv2d(32, 4, 3, padding=1)

    def raw(self, pixels: Tensor) -> Tensor:
        """From (N, 96, 96, 3) uint8 to (N, 96, 96) logits of bare face."""
        at_4 = self.to_4(to_planes(pixels))
        at_8 = self.to_8(at_4)
        at_2 = functional.pixel_shuffle(self.head(self.up_4(self.up_8(self.to_16(at_8), at_8), at_4)), 2).float()
        return functional.interpolate(at_2, scale_factor=2.0, mode="bilinear")[:, 0]

    def forward(self, pixels: Tensor) -> Tensor:
        return self.raw(pixels).sigmoid()
