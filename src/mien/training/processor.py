"""Getting the most from this machine's processor."""

import ctypes
import platform
from functools import cache

import torch


@cache
def fast_dtype() -> torch.dtype:
    # Without the instructions, bfloat16 is emulated and many times slower than float32.
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def autocast(enabled: bool = True) -> torch.autocast:
    return torch.autocast("cpu", torch.bfloat16, enabled=enabled and fast_dtype() == torch.bfloat16)


def keep_freed_memory() -> None:
    """By default glibc hands each step's tensors back to the system, and the next step pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**30)
