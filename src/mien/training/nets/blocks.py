"""Parts shared by the networks. Plain 3x3 convolutions are what a CPU trains and runs fastest."""

from torch import Tensor, nn
from torch.nn import functional


def to_planes(pixels: Tensor) -> Tensor:
    """From (N, H, W, 3) values of 0 to 255, to (N, 3, H, W) values of -2 to 2."""
    return pixels.permute(0, 3, 1, 2).float() * (1 / 64) - 2


def conv(inputs: int, outputs: int, stride: int = 1, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)
    )


class Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(width, width), conv(width, width)[:2])

    def forward(self, features: Tensor) -> Tensor:
        return (self.body(features) + features).relu_()


def stage(inputs: int, outputs: int, blocks: int = 1) -> nn.Sequential:
    """Halve the size, then apply residual blocks."""
    return nn.Sequential(conv(inputs, outputs, 2), *(Residual(outputs) for _ in range(blocks)))


class Merge(nn.Module):
    """Add coarse features to those of twice the size."""

    def __init__(self, coarse: int, fine: int) -> None:
        super().__init__()
        self.narrow, self.mix = conv(coarse, fine, kernel=1), conv(fine, fine)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        return self.mix(functional.interpolate(self.narrow(coarse), scale_factor=2.0) + fine)
