"""Choosing the processor to train on, and getting the most from it."""

import ctypes
import platform
from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from mien.errors import MienError


def working_on(name: str) -> AbstractContextManager[object]:
    """Within this, new tensors are made on the device that `name` picks."""
    if name in ("coreml", "directml"):
        raise MienError(f"PyTorch cannot train on {name}, which only runs finished models; use cpu or cuda")
    if name == "cuda" and not torch.cuda.is_available():
        raise MienError("there is no cuda device here that PyTorch can use")
    if name == "cpu" or not torch.cuda.is_available():
        keep_freed_memory()
        return nullcontext()
    torch.backends.cudnn.benchmark = True
    return torch.device("cuda", torch.cuda.current_device())


def on_gpu() -> bool:
    return torch.empty(0).is_cuda


@cache
def has_bfloat16(gpu: bool) -> bool:
    # Without the instructions, bfloat16 is emulated and many times slower than float32.
    return torch.cuda.is_bf16_supported(including_emulation=False) if gpu else torch.cpu._is_avx512_bf16_supported()


def fast_dtype() -> torch.dtype:
    """Model files are always traced in float32."""
    return torch.bfloat16 if has_bfloat16(on_gpu()) and not torch.jit.is_tracing() else torch.float32


def autocast(enabled: bool = True) -> torch.autocast:
    enabled = enabled and fast_dtype() == torch.bfloat16
    return torch.autocast("cuda" if on_gpu() else "cpu", torch.bfloat16, enabled=enabled)


def keep_freed_memory() -> None:
    """By default glibc hands each step's tensors back to the system, and the next step pays to fault them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**30)
