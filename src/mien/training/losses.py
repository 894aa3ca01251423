"""Losses that compare pictures."""

from torch import Tensor
from torch.nn.functional import avg_pool2d

FLAT = 0.03**2  # variance below which structure is noise


def structural_difference(drawn: Tensor, true: Tensor, weight: Tensor) -> Tensor:
    """One less the contrast and structure terms of SSIM, over windows of 4 and 8 px.

    Pictures are grey, from 0 to 1, as (N, pixel of a 2x2 block, H, W); `weight` is (N, 1, H, W). Windows do not
    overlap, which costs a fraction as much, and faces move across them from frame to frame.
    """
    maps = [each.mean(1, keepdim=True) for each in (drawn, true, drawn * drawn + true * true, (drawn - true).square())]
    total = drawn.new_zeros(())
    for _ in range(2):
        first, second, power, error = maps = [avg_pool2d(each, 2) for each in maps]
        weight = avg_pool2d(weight, 2)
        total = total + ((error - (first - second).square()) / (power - first**2 - second**2 + FLAT) * weight).mean()
    return total / 2
