"""Losses that compare pictures."""

import torch
from safetensors import safe_open
from torch import Tensor
from torch.nn.functional import avg_pool2d, conv2d, max_pool2d, mse_loss, pixel_unshuffle

from mien.model_files.store import download

FLAT = 0.03**2  # variance below which structure is noise
VGG_WEIGHTS = "hf://timm/vgg16.tv_in1k/model.safetensors"
VGG_LAYERS = (0, 2, 5, 7, 10)  # the first five convolutions, by their numbers in the file
PARTS = "weight", "bias"
IMAGENET_MEAN_AND_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def ssim_loss(drawn: Tensor, true: Tensor, weight: Tensor) -> Tensor:
    """One less the contrast and structure terms of SSIM, over windows of 4 and 8 px.

    Pictures are (N, 3, H, W) from 0 to 1, and are compared in grey; `weight` is (N, 1, H, W). Windows do not
    overlap, which costs a fraction as much, and faces move across them from frame to frame.
    """
    drawn, true = (pixel_unshuffle(each.sum(1, keepdim=True).float() * (1 / 3), 2) for each in (drawn, true))
    maps = [each.mean(1, keepdim=True) for each in (drawn, true, drawn * drawn + true * true, (drawn - true).square())]
    total, weight = drawn.new_zeros(()), weight[..., ::2, ::2]
    for _ in range(2):
        first, second, power, error = maps = [avg_pool2d(each, 2) for each in maps]
        weight = avg_pool2d(weight, 2)
        total = total + ((error - (first - second).square()) / (power - first**2 - second**2 + FLAT) * weight).mean()
    return total / 2


def lsgan_loss(verdicts: Tensor, real: bool) -> Tensor:
    return (verdicts.float() - float(real)).square().mean()


class PerceptualLoss:
    """Squared differences after VGG-16's second and fifth convolutions. Its weights come from the hub."""

    def __init__(self) -> None:
        self.mean, self.spread = torch.tensor(IMAGENET_MEAN_AND_SPREAD)[..., None, None]
        with safe_open(download(VGG_WEIGHTS), "pt", str(self.mean.device)) as file:
            self.layers = [[file.get_tensor(f"features.{at}.{part}") for part in PARTS] for at in VGG_LAYERS]

    def extract_features(self, planes: Tensor) -> list[Tensor]:
        results, planes = [], (planes - self.mean) / self.spread
        for number, (weight, bias) in enumerate(self.layers, 1):
            results.append(planes := conv2d(planes, weight, bias, padding=1).relu())
            planes = planes if number % 2 else max_pool2d(planes, 2)
        return [results[1], results[4]]

    def __call__(self, drawn: Tensor, true: Tensor) -> Tensor:
        """Of (N, 3, H, W) values from 0 to 1."""
        pairs = zip(self.extract_features(drawn), self.extract_features(true), strict=True)
        return torch.stack([mse_loss(*pair) for pair in pairs]).mean()
