"""Options, and the way that long jobs report to their caller."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mien.errors import UsageError

RECIPE_MINUTES = {
    "swap": 2.0,
    "detector": 30.0,
    "landmarks": 30.0,
    "identity": 30.0,
    "mask": 10.0,
    "mtcnn": 10.0,
}  # by default
ARCHS = {"landmarks": ("nose", "imm58", "resnet18", "fan", "fan4")}  # beside each recipe's default
EASES = ("smooth", "linear")
COLOR_NAMES = ("light", "mean", "none")

ModelName = str | os.PathLike[str]  # a bundled name, a path or an hf:// address

# Called with what is being done, how much is done, and how much there is (None where that is unknown).
Progress = Callable[[str, float, float | None], None]


def no_progress(label: str, done: float, total: float | None) -> None:
    """Report nothing."""


def check_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise UsageError(f"{name} must be from {low} to {high}")


@dataclass(frozen=True)
class TrainSettings:
    folder: Path
    minutes: float
    arch: str = ""
    seed: int = 0
    who: tuple[Path | None, ...] = ()  # for each source, a photo of the person to learn
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if not 0 < self.minutes < math.inf:
            raise UsageError("minutes must be a number above 0")


@dataclass(frozen=True)
class EditSettings:
    all_faces: bool = False
    strength: float = 1.0
    color: str = "light"
    start: float | None = None
    end: float | None = None
    quality: int | None = None

    def __post_init__(self) -> None:
        if not 0 < self.strength <= 1:
            raise UsageError("strength must be above 0 and at most 1")
        if self.color not in COLOR_NAMES:
            raise UsageError(f"color must be one of {', '.join(COLOR_NAMES)}")
        check_range("quality", self.quality, 1, 100)
        if not 0 <= (self.start or 0) < (math.inf if self.end is None else self.end):
            raise UsageError("start must be at least 0, and end must come after it")


@dataclass(frozen=True)
class MorphSettings:
    average: bool = False
    frames: int = 60  # from one photo to the next, both included
    fps: float = 30
    hold: float = 0
    ease: str = "smooth"
    loop: bool = False
    size: int | None = None
    quality: int | None = None

    def __post_init__(self) -> None:
        check_range("frames", self.frames, 2, 10_000)
        check_range("fps", self.fps, 1, 240)
        check_range("hold", self.hold, 0, 600)
        check_range("size", self.size, 64, 4096)
        check_range("quality", self.quality, 1, 100)
        if self.ease not in EASES:
            raise UsageError(f"ease must be one of {', '.join(EASES)}")
        if (self.size or 0) % 2:
            raise UsageError("size must be even")
