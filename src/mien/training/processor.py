"""Choosing the processor to train on, and getting the most from it."""

from contextlib import AbstractContextManager, nullcontext
from functools import cache

import torch

from mien.core.system import keep_freed_memory
from mien.errors import MienError


def use_device(name: str) -> AbstractContextManager[object]:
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
    if gpu:
        return torch.cuda.is_bf16_supported(including_emulation=False)
    if hasattr(torch.cpu, "get_capabilities"):
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))
    return torch.cpu._is_avx512_bf16_supported()  # only in releases that are too old for the public call


def choose_dtype() -> torch.dtype:
    """Model files are always traced in float32."""
    return torch.bfloat16 if has_bfloat16(on_gpu()) and not torch.jit.is_tracing() else torch.float32


def autocast(enabled: bool = True) -> torch.autocast:
    enabled = enabled and choose_dtype() == torch.bfloat16
    return torch.autocast("cuda" if on_gpu() else "cpu", torch.bfloat16, enabled=enabled)
