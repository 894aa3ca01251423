"""Reference landmark networks. Each takes (N, size, size, 3) uint8 and gives (N, points, 2) in the crop's pixels."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.blocks import to_planes


class PointNet(nn.Module):
    size: int

    def loss(self, pixels: Tensor, true: Tensor) -> Tensor:
        return functional.mse_loss(self(pixels) / self.size, true / self.size) * 100


def to_grey(pixels: Tensor) -> Tensor:
    return (to_planes(pixels) * torch.tensor([0.299, 0.587, 0.114])[:, None, None]).sum(1, keepdim=True)


class PlainNet(PointNet):
    """Convolutions, then a dense layer, on the 4:3 middle of the crop."""

    def __init__(self, size: int, convolutions: list[tuple[int, int]], pooled: int, dense: int, points: int) -> None:
        super().__init__()
        self.size, self.rows = size, slice(size // 8, size - size // 8)
        self.body, width = nn.Sequential(), 1
        for number, (channels, kernel) in enumerate(convolutions):
            self.body.extend([nn.Conv2d(width, channels, kernel), nn.ReLU()])
            if number < pooled:
                self.body.append(nn.MaxPool2d(2))
            width = channels
        width = self.body(torch.zeros(1, 1, size * 3 // 4, size)).numel()
        self.body.extend([nn.Flatten(), nn.Linear(width, dense), nn.ReLU()])
        self.head = nn.Linear(dense, points * 2)

    def forward(self, pixels: Tensor) -> Tensor:
        return (self.head(self.body(to_grey(pixels[:, self.rows]))).float().unflatten(1, (-1, 2)) / 4 + 0.5) * self.size


def nose_net(points: int) -> PlainNet:
    return PlainNet(80, [(12, 7), (18, 5), (24, 3), (32, 3)], 4, 20, points)


def imm_net(points: int) -> PlainNet:
    return PlainNet(160, [(12, 7), (18, 6), (24, 5), (32, 4), (42, 3)], 3, 400, points)


class BasicBlock(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False), nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.extend([nn.Conv2d(inputs, outputs, 1, stride, bias=False), nn.BatchNorm2d(outputs)])

    def forward(self, features: Tensor) -> Tensor:
        return (self.bn2(self.conv2(self.bn1(self.conv1(features)).relu())) + self.downsample(features)).relu()


class ResNet18(PointNet):
    """He et al. 2016, with the usual names, so that published weights load."""

    size = 224

    def __init__(self, points: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(1, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(BasicBlock(max(width // 2, 64), width), BasicBlock(width, width))
            for width in (64, 128, 256, 512)
        )
        self.head = nn.Linear(512, points * 2)

    def start_from(self, imagenet: dict[str, Tensor]) -> None:
        weights = {name: value for name, value in imagenet.items() if not name.startswith("fc.")}
        weights["conv1.weight"] = weights["conv1.weight"].sum(1, keepdim=True)  # for grey
        self.load_state_dict(self.state_dict() | weights)

    def forward(self, pixels: Tensor) -> Tensor:
        features = functional.max_pool2d(self.bn1(self.conv1(to_grey(pixels))).relu(), 3, 2, 1)
        features = self.layer4(self.layer3(self.layer2(self.layer1(features)))).mean((2, 3))
        return (self.head(features).float().unflatten(1, (-1, 2)) / 4 + 0.5) * self.size
