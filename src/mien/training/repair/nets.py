"""Networks from a damaged picture to a sound one: upscalers, and a small U-Net."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.blocks import Skip, UpBlock, layer, near_zero_head, plain_block, to_levels, to_planes


class Repairer(nn.Module):
    reach = 0  # for an upscaler, how many pixels away its input can matter

    def raw(self, pixels: Tensor) -> Tensor:
        """From (N, H, W, 3) uint8 to planes in the range of `to_planes`."""
        raise NotImplementedError

    def forward(self, pixels: Tensor) -> Tensor:
        return to_levels(self.raw(pixels)).clamp(0, 255)


class LeanUpscaler(Repairer):
    """All the work is done at the small size, and only on what bicubic gets wrong."""

    reach = 10
    bicubic: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 48, 3, padding=1), *(plain_block(48) for _ in range(4)))
        self.head = near_zero_head(48, 48)
        responses = functional.interpolate(torch.eye(25).view(25, 1, 5, 5), scale_factor=4, mode="bicubic")
        kernels = responses[:, 0, 8:12, 8:12].flatten(1).T.reshape(16, 1, 5, 5)
        for_each_colour = torch.kron(torch.eye(3)[..., None, None], kernels.contiguous())
        self.register_buffer("bicubic", for_each_colour, persistent=False)

    def raw(self, pixels: Tensor) -> Tensor:
        planes = to_planes(pixels)
        with torch.autocast("cpu", enabled=False):  # bfloat16 would round it by whole levels
            plain = functional.conv2d(functional.pad(planes, (2, 2, 2, 2), "replicate"), self.bicubic)
        return functional.pixel_shuffle(plain + self.head(self.body(planes)), 4)


class DeepUpscaler(Repairer):
    reach = 42

    def __init__(self, body: nn.Sequential, head: nn.Conv2d) -> None:
        super().__init__()
        self.body, self.head = body, head

    def raw(self, pixels: Tensor) -> Tensor:
        return self.head(self.body(to_planes(pixels))).float()


def convolution(inputs: int = 64, outputs: int = 64, kernel: int = 3) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2)


def srresnet() -> DeepUpscaler:
    """Ledig et al. 2017."""
    blocks = (Skip(convolution(), nn.BatchNorm2d(64), nn.PReLU(), convolution(), nn.BatchNorm2d(64)) for _ in range(16))
    doublings = (nn.Sequential(convolution(64, 256), nn.PixelShuffle(2), nn.PReLU()) for _ in range(2))
    trunk = convolution(3, 64, 9), nn.PReLU(), Skip(*blocks, convolution(), nn.BatchNorm2d(64))
    return DeepUpscaler(nn.Sequential(*trunk, *doublings), convolution(64, 3, 9))


def edsr() -> DeepUpscaler:
    """Lim et al. 2017, at the baseline's size."""
    doublings = (nn.Sequential(convolution(64, 256), nn.PixelShuffle(2)) for _ in range(2))
    body = nn.Sequential(convolution(3), Skip(*(plain_block(64, 0.1) for _ in range(16)), convolution()), *doublings)
    return DeepUpscaler(body, convolution(64, 3))


class UNet(Repairer):
    """Adds to its input, working on blocks of 4x4 pixels. Sides must be multiples of 16."""

    def __init__(self, fine: int, middle: int, coarse: int) -> None:
        super().__init__()
        self.to_4 = nn.Sequential(nn.Conv2d(3, fine, 8, 4, 2), plain_block(fine))
        self.to_8 = nn.Sequential(layer(fine, middle, 2), plain_block(middle))
        self.to_16 = nn.Sequential(layer(middle, coarse, 2), plain_block(coarse))
        self.up_8, self.up_4, self.last = UpBlock(coarse, middle), UpBlock(middle, fine), plain_block(fine)
        self.head = near_zero_head(fine, 48)

    def raw(self, pixels: Tensor) -> Tensor:
        planes = to_planes(pixels)
        at_4 = self.to_4(planes)
        at_8 = self.to_8(at_4)
        rebuilt = self.last(at_4 + self.up_4(self.up_8(self.to_16(at_8), at_8), at_4))
        return planes + functional.pixel_shuffle(self.head(rebuilt), 4)
