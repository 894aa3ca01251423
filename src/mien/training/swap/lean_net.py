"""The swap network: one encoder for pose and expression, and a decoder for each person."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.blocks import layer, make_oval
from mien.training.swap.pose_range import PoseRange

SIZE, SEEN_SIZE, CODE = 128, 64, 48
MOVES, EXTRAS = 32, 16
FURTHEST = 5.0  # standard deviations: a code from an unseen pose is held to what the decoder knows


class Encoder(nn.Module):
    window: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(layer(3, 16, 2), layer(16, 32, 2), layer(32, 64, 2), layer(64, 96, 2), nn.Flatten())
        self.code = nn.Linear(96 * (SEEN_SIZE // 16) ** 2, CODE)
        # Hair and background say who it is and where, not what the face is doing.
        self.register_buffer("window", make_oval(SEEN_SIZE, 0.38, 0.43, 0.54), persistent=False)

    def forward(self, planes: Tensor) -> Tensor:
        """From (N, 3, 64, 64) values of 0 to 255. Overall brightness and tint are taken out."""
        mean = (planes * self.window).mean((2, 3), keepdim=True) / self.window.mean()
        return self.code(self.body((planes / (mean + 8) - 1) * (self.window * 4))).float()


class Reader(nn.Module):
    """From the code of one person's face to how far each landmark is from rest, and what else is going on."""

    def __init__(self) -> None:
        super().__init__()
        self.standard = nn.BatchNorm1d(CODE, affine=False, momentum=0.03)
        self.offsets = nn.Linear(CODE, 68 * 2)

    def forward(self, code: Tensor) -> tuple[Tensor, Tensor]:
        code = self.standard(code).clamp(-FURTHEST, FURTHEST)
        return self.offsets(code).float(), code[:, :EXTRAS]


class Decoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.moves, self.spread = nn.Linear(68 * 2, MOVES), nn.Linear(MOVES + EXTRAS, 8 * 8 * 64)
        up = nn.Upsample(scale_factor=2.0)
        self.body = nn.Sequential(
            nn.LeakyReLU(0.1), layer(64, 96), up, layer(96, 64), up, layer(64, 48), up, layer(48, 16)
        )
        self.head = nn.Conv2d(16, 16, 3, padding=1)
        # What never changes, pores and all, is learned directly.
        self.still = nn.Parameter(torch.zeros(16, SIZE // 2, SIZE // 2))

    def forward(self, offsets: Tensor, extras: Tensor) -> Tensor:
        """From (N, 136) offsets to (N, 16, 64, 64): RGB of 0 to 1 and a mask's logit, for each pixel of 2x2 blocks."""
        cells = self.spread(torch.cat([self.moves(offsets), extras], 1)).view(-1, 8, 8, 64).permute(0, 3, 1, 2)
        return self.head(self.body(cells)).contiguous() + self.still


class SwapNet(nn.Module):
    """Landmark offsets mean much the same in any face, so they are what crosses from one person to the other."""

    def __init__(self) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.readers = nn.ModuleList(Reader() for _ in range(2))
        self.decoders = nn.ModuleList(Decoder() for _ in range(2))


class Direction(nn.Module):
    """From one person's (N, 128, 128, 3) uint8 crops to the other's face, of 0 to 255, and its alpha."""

    def __init__(self, net: SwapNet, source: int, target: int, target_crops: Tensor | None = None) -> None:
        """With `target_crops`, only expressions like theirs are drawn."""
        super().__init__()
        self.encoder, self.reader, self.decoder = net.encoder, net.readers[source], net.decoders[target]
        self.pose_range = None
        if target_crops is not None:
            with torch.no_grad():
                self.pose_range = PoseRange(*net.readers[target](self.encode(target_crops)))

    def encode(self, pixels: Tensor) -> Tensor:
        return self.encoder(functional.avg_pool2d(pixels.permute(0, 3, 1, 2).float(), SIZE // SEEN_SIZE))

    def forward(self, pixels: Tensor, points: Tensor) -> tuple[Tensor, Tensor]:
        offsets, extras = self.reader(self.encode(pixels))
        if self.pose_range:
            offsets, extras = self.pose_range(offsets)
        drawn = functional.pixel_shuffle(self.decoder(offsets, extras), 2)
        return (drawn[:, :3] * 255).clamp(0, 255).permute(0, 2, 3, 1), (drawn[:, 3] * 4).sigmoid()
