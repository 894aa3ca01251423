"""The identity network."""

from torch import Tensor, nn

from mien.training.blocks import conv, stage, to_planes

SIZE, DIMENSIONS = 64, 128


class IdentityNet(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.body = nn.Sequential(conv(3, 32, 2), stage(32, 64), stage(64, 128, 2), stage(128, 160))
        self.head = nn.Sequential(
            nn.Flatten(),
            nn.Dropout(0.1),
            nn.Linear(160 * (SIZE // 16) ** 2, DIMENSIONS, bias=False),
            nn.BatchNorm1d(DIMENSIONS),
        )

    def raw(self, pixels: Tensor) -> Tensor:
        """From (N, 64, 64, 3) RGB of 0 to 255 to (N, 128), of any length."""
        return self.head(self.body(to_planes(pixels))).float()

    def forward(self, pixels: Tensor) -> Tensor:
        return self.raw(pixels) + self.raw(pixels.flip(2))
