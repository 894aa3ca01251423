"""The values and checks that the options of every layer are made of."""

import os
from collections.abc import Callable, Collection
from dataclasses import dataclass

from mien.errors import UsageError

DEVICES = ("auto", "cpu", "cuda", "coreml", "directml")

ModelName = str | os.PathLike[str]  # a bundled name, a path or an hf:// address

# Called with what is being done, how much is done, and how much there is (None where that is unknown).
Progress = Callable[[str, float, float | None], object]


def no_progress(label: str, done: float, total: float | None) -> None:
    """Report nothing."""


def check_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise UsageError(f"{name} must be from {low} to {high}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(str, choices))}")


@dataclass(frozen=True)
class Encoding:
    """How an output is compressed. None stands for what suits the source."""

    quality: int | None = None
    encoder: str | None = None  # of video
