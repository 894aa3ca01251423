"""Options, and the way that long jobs report to their caller."""

import math
import os
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mien.errors import UsageError

RECIPE_MINUTES = {  # by default
    "swap": 2.0,
    "face": 2.0,
    "look": 10.0,
    "distill": 10.0,
    "base": 60.0,
    "upscaler": 10.0,
    "restore": 10.0,
    "blender": 3.0,
    "detector": 30.0,
    "landmarks": 30.0,
    "identity": 30.0,
    "mask": 10.0,
    "mtcnn": 10.0,
}
ARCHS = {  # beside each recipe's default
    "swap": ("lean", "original", "original-lowmem"),
    "landmarks": ("nose", "imm58", "resnet18", "fan", "fan4"),
    "look": ("cyclegan",),
    "upscaler": ("srresnet", "edsr"),
}
SWAP_SIZES = (128, 256)
SWAP_LOSSES: dict[str, float] = {"masked": 1, "style": 0, "style-blur": 0, "style-window": 0, "cycle": 0}
# What `--set` can change, by recipe and arch, with the defaults.
TUNING: dict[tuple[str, str], dict[str, float]] = {
    ("swap", ""): SWAP_LOSSES,
    ("swap", "lean"): SWAP_LOSSES,
    ("swap", "original"): SWAP_LOSSES | {"masked": 0, "mask-branch": 0},
    ("swap", "original-lowmem"): SWAP_LOSSES | {"masked": 0, "mask-branch": 0},
    ("face", ""): {"masked": 1},
    ("base", ""): {"perceptual": 0.12},
    ("distill", ""): {"width": 0},
    ("look", ""): {"emphasis": 1.3},
    ("look", "cyclegan"): {"cycle": 10, "identity": 1, "pixel-identity": 0, "depth": 3, "generator-updates": 1},
    ("upscaler", ""): {"damaged": 0.3, "perceptual": 0, "adversarial": 0},
    ("upscaler", "srresnet"): {"damaged": 0, "perceptual": 0.002, "adversarial": 0},
    ("upscaler", "edsr"): {"damaged": 0, "perceptual": 0.002, "adversarial": 0},
}
DEVICES = ("auto", "cpu", "cuda", "coreml", "directml")
EASES = ("smooth", "linear")
COLOR_NAMES = ("light", "mean", "none")
BLEND_NAMES = ("feather", "poisson", "gp-gan")
MOST_STRENGTH = 2

ModelName = str | os.PathLike[str]  # a bundled name, a path or an hf:// address

# Called with what is being done, how much is done, and how much there is (None where that is unknown).
Progress = Callable[[str, float, float | None], None]


def no_progress(label: str, done: float, total: float | None) -> None:
    """Report nothing."""


def check_range(name: str, value: float | None, low: float, high: float) -> None:
    if value is not None and not low <= value <= high:
        raise UsageError(f"{name} must be from {low} to {high}")


def check_choice(name: str, value: object, choices: Collection[object]) -> None:
    if value not in choices:
        raise UsageError(f"{name} must be one of {', '.join(map(str, choices))}")


@dataclass(frozen=True)
class TrainSettings:
    recipe: str
    folder: Path
    minutes: float
    arch: str = ""
    seed: int = 0
    who: tuple[Path | None, ...] = ()  # for each source, a photo of the person to learn
    attribute: str = ""  # the column of a table that a look is to learn
    names: tuple[str, ...] = ()  # for the cards of a look's two directions
    changes: Mapping[str, float] = field(default_factory=dict)  # to the method's tuning
    size: int = SWAP_SIZES[0]  # of a swap's crops
    base: ModelName = "base"  # that a swap starts from, or "none"
    teacher: str = ""  # the model that a student is to copy
    device: str = "auto"
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if not 0 < self.minutes < math.inf:
            raise UsageError("minutes must be a number above 0")
        if self.arch and self.arch not in (others := ARCHS.get(self.recipe, ())):
            raise UsageError(
                f"{self.recipe} has no arch {self.arch!r}; beside its default it has: {', '.join(others) or 'none'}"
            )
        check_choice("device", self.device, DEVICES)
        check_choice("size", self.size, SWAP_SIZES)
        if (self.size, self.base) != (SWAP_SIZES[0], "base") and (self.arch or self.recipe not in ("swap", "face")):
            raise UsageError("size and base are only for the default network of swap and face")
        if len(self.names) not in (0, 2):
            raise UsageError("names must be two: one for each direction")
        for name, value in self.changes.items():
            if name not in (known := TUNING.get((self.recipe, self.arch), {})):
                raise UsageError(f"this method has no setting {name!r}; it has: {', '.join(known) or 'none'}")
            check_range(name, value, 0, 1 if name == "masked" else 1000)

    def check_sources(self, count: int) -> None:
        if self.recipe == "swap" and (count != 2 or len(self.who) not in (0, 2)):
            raise UsageError("a swap takes two people: a video, a photo or a folder for each")
        if self.recipe == "face" and (count != 1 or len(self.who) > 1):
            raise UsageError("a face takes one person: a video, a photo or a folder")
        if self.recipe == "look" and count != 2:
            raise UsageError("a look takes two folders, or a folder and a table of attributes")

    @property
    def tuning(self) -> dict[str, float]:
        return {**TUNING.get((self.recipe, self.arch), {}), **self.changes}

    @property
    def teacher_name(self) -> list[str]:
        """As command-line words: one, or none."""
        return [Path(self.teacher).name] * bool(self.teacher)

    @property
    def method(self) -> list[str]:
        """As command-line words, the choices that a resumed run must share."""
        words = ["--arch", self.arch] * bool(self.arch) + ["--attribute", self.attribute] * bool(self.attribute)
        words += ["--size", str(self.size)] * (self.size != SWAP_SIZES[0])
        words += ["--base", Path(self.base).name] * (self.base != "base")
        return words + [word for name, value in sorted(self.changes.items()) for word in ("--set", f"{name}={value:g}")]


@dataclass(frozen=True)
class Encoding:
    """How an output is compressed. None stands for what suits the source."""

    quality: int | None = None
    encoder: str | None = None  # of video


@dataclass(frozen=True, kw_only=True)
class EditSettings(Encoding):
    all_faces: bool = False
    color: str | None = None  # by default, what suits each model
    blend: str = "feather"
    start: float | None = None
    end: float | None = None

    def __post_init__(self) -> None:
        if self.color is not None:
            check_choice("color", self.color, COLOR_NAMES)
        check_choice("blend", self.blend, BLEND_NAMES)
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
        check_choice("ease", self.ease, EASES)
        if (self.size or 0) % 2:
            raise UsageError("size must be even")
