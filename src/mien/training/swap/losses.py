"""Losses for any swap network. Pictures are (N, 3, H, W) from 0 to 1, and masks (N, 1, H, W)."""

import torch
from torch import Tensor
from torch.nn import functional

from mien.editing.colour import CELLS, LIGHT_SPREAD
from mien.training.blocks import gaussian_blur
from mien.training.warps import resize

MID_TONE = 0.55  # skin of any tone is brought to this before it is compared


def shrink(maps: Tensor, side: int) -> Tensor:
    if (step := maps.shape[2] // side) == 1:
        return maps
    weights = torch.eye(side).repeat_interleave(step, 1) / step
    return weights @ (maps @ weights.T.to(maps.dtype)).float()


@torch.no_grad()
def fit_light(drawn: Tensor, true: Tensor, mask: Tensor) -> Tensor:
    """What gives `drawn` the true picture's broad light, which pasting will put back, and so need not be learned."""
    weight = shrink(mask, CELLS).square() + 1e-6
    old, new = (gaussian_blur((shrink(each, CELLS) + 1e-2) * weight, LIGHT_SPREAD) for each in (true, drawn))
    return resize((old / new).clamp(0.1, 10), drawn.shape[2]).to(drawn.dtype)


def apply_mask(pictures: Tensor, mask: Tensor, share: float) -> Tensor:
    """What lies outside the mask counts `1 - share` as much in any loss that follows."""
    return pictures * (shrink(mask, pictures.shape[2]) * share + (1 - share)).to(pictures.dtype)


def style_loss(drawn: Tensor, true: Tensor, blur: float = 0, window: int = 0) -> Tensor:
    """How far each channel's mean and spread differ: over the whole picture, or over windows that half overlap."""
    moments = []
    for pictures in (drawn, true):
        pictures = gaussian_blur(pictures.float(), blur) if blur else pictures.float()
        side = min(window or pictures.shape[2], pictures.shape[2])
        mean, power = (functional.avg_pool2d(each, side, max(side // 2, 1)) for each in (pictures, pictures.square()))
        moments.append(torch.stack([mean, ((power - mean.square()).relu() + 1e-5).sqrt()]))
    return (moments[0] - moments[1]).square().sum(0).mean()


def cycle_loss(returned: Tensor, true: Tensor) -> Tensor:
    return (returned[:, :3] - true[:, :3]).abs().mean()
