"""Losses that more than plain differences are needed for."""

from torch import Tensor
from torch.nn.functional import avg_pool2d

WINDOW = 4
FLAT = 0.03**2  # variance below which structure is noise


def structural_difference(drawn: Tensor, true: Tensor, weight: Tensor) -> Tensor:
    """One less the contrast and structure terms of SSIM, on the grey of (N, 3, H, W) values from 0 to 1.

    Windows do not overlap, which costs a fraction as much; faces move across them from frame to frame.
    """
    first, second = drawn.mean(1, keepdim=True), true.mean(1, keepdim=True)
    total = first.new_zeros(())
    for window in (WINDOW, 2 * WINDOW):
        first_mean, second_mean = avg_pool2d(first, window), avg_pool2d(second, window)
        spread = avg_pool2d(first * first + second * second, window) - first_mean**2 - second_mean**2
        mismatch = avg_pool2d((first - second).square(), window) - (first_mean - second_mean).square()
        total = total + (mismatch / (spread + FLAT) * avg_pool2d(weight, window)).mean()
    return total / 2
