"""The Face Alignment Network (Bulat and Tzimiropoulos 2017): stacked hourglasses that give heatmaps."""

import torch
from torch import Tensor, nn

from mien.training.blocks import conv, to_planes
from mien.training.reference.keypoints_net import PointNet

WIDTH, CELLS, STRIDE = 256, 64, 4


def activated(inputs: int, outputs: int, kernel: int = 3) -> nn.Sequential:
    return nn.Sequential(
        nn.BatchNorm2d(inputs), nn.ReLU(True), nn.Conv2d(inputs, outputs, kernel, 1, kernel // 2, bias=False)
    )


class Block(nn.Module):
    """The hierarchical, parallel, multi-scale residual block."""

    def __init__(self, inputs: int = WIDTH, outputs: int = WIDTH) -> None:
        super().__init__()
        self.first = activated(inputs, outputs // 2)
        self.second, self.third = activated(outputs // 2, outputs // 4), activated(outputs // 4, outputs // 4)
        self.skip = nn.Identity() if inputs == outputs else activated(inputs, outputs, 1)

    def forward(self, features: Tensor) -> Tensor:
        first = self.first(features)
        second = self.second(first)
        return torch.cat([first, second, self.third(second)], 1) + self.skip(features)


class Hourglass(nn.Module):
    def __init__(self, depth: int = 4) -> None:
        super().__init__()
        self.upper = Block()
        inner = Hourglass(depth - 1) if depth > 1 else Block()
        self.lower = nn.Sequential(nn.AvgPool2d(2), Block(), inner, Block(), nn.Upsample(scale_factor=2.0))

    def forward(self, features: Tensor) -> Tensor:
        return self.upper(features) + self.lower(features)


def find_peaks(heatmaps: Tensor) -> Tensor:
    """From (N, points, 64, 64) to crop pixels: the peak's centre, moved a quarter cell to its higher neighbours."""
    flat = heatmaps.flatten(2)
    best = flat.argmax(2, keepdim=True)
    places = []
    for cell, step in ((best % CELLS, 1), (best // CELLS, CELLS)):
        after, before = (flat.gather(2, (best + each).clamp(0, CELLS**2 - 1)) for each in (step, -step))
        has_both = ((cell > 0) & (cell < CELLS - 1)).float()
        places.append(cell + 0.5 + 0.25 * (after - before).sign() * has_both)
    return torch.cat(places, 2) * STRIDE - 0.5


class Fan(PointNet):
    size = CELLS * STRIDE

    def __init__(self, points: int, stacks: int = 1) -> None:
        super().__init__()
        self.stem = nn.Sequential(
            conv(3, 64, 2, 7), Block(64, 128), nn.AvgPool2d(2), Block(128, 128), Block(128, WIDTH)
        )
        self.stacks = nn.ModuleList(
            nn.Sequential(Hourglass(), Block(), conv(WIDTH, WIDTH, kernel=1)) for _ in range(stacks)
        )
        self.heads = nn.ModuleList(nn.Conv2d(WIDTH, points, 1) for _ in range(stacks))
        self.feeds = nn.ModuleList(nn.Conv2d(WIDTH + points, WIDTH, 1) for _ in range(stacks - 1))

    def predict_heatmaps(self, pixels: Tensor) -> list[Tensor]:
        given, maps = self.stem(to_planes(pixels)), []
        for number, (stack, head) in enumerate(zip(self.stacks, self.heads, strict=True)):
            features = stack(given)
            maps.append(head(features))
            if number < len(self.feeds):
                given = given + self.feeds[number](torch.cat([features, maps[-1]], 1))
        return [each.float() for each in maps]

    def loss(self, pixels: Tensor, true: Tensor) -> Tensor:
        """Cross-entropy against a Gaussian of one cell. The paper's squared error starts far more slowly."""
        line = (torch.arange(CELLS) + 0.5) * STRIDE - 0.5
        across, down = ((line - true[..., axis, None]).square().div(-2 * STRIDE**2).softmax(2) for axis in (0, 1))
        wanted = (down[..., None] * across[..., None, :]).flatten(2)
        losses = [-(wanted * each.flatten(2).log_softmax(2)).sum(2).mean() for each in self.predict_heatmaps(pixels)]
        return torch.stack(losses).mean()

    def forward(self, pixels: Tensor) -> Tensor:
        return find_peaks(self.predict_heatmaps(pixels)[-1])
