"""Options, and the way that long jobs report to their caller."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mien.errors import UsageError

# Called with what is being done, how much is done, and how much there is (None where that is unknown).
Progress = Callable[[str, float, float | None], None]


def no_progress(label: str, done: float, total: float | None) -> None:
    """Report nothing."""


@dataclass(frozen=True)
class TrainSettings:
    folder: Path
    minutes: float
    seed: int = 0
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if not 0 < self.minutes < math.inf:
            raise UsageError("minutes must be a number above 0")
