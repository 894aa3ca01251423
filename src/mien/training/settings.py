"""The options of `mien train`, each declared once. The command line and the Python verb are built from these."""
# ruff: noqa: RUF009  # `option` is `field`

import math
import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

from mien.core.options import Option
from mien.core.settings import DEVICES, ModelName, check_choice
from mien.errors import UsageError

SWAP_SIZES = (128, 256)

PathName = str | os.PathLike[str]


def option(*facts: Any, **more: Any) -> Any:
    """A field that users may set, from the arguments of an `Option`."""
    declared = Option(*facts, **more)
    return field(default=declared.default, metadata={"option": declared})


@dataclass(frozen=True, kw_only=True)
class TrainSettings:
    """What every recipe takes."""

    recipe: str
    data: Sequence[PathName]
    folder: Path
    minutes: float
    arch: str
    tuning: Mapping[str, float]  # every number that `--set` can change
    changes: Mapping[str, float]  # those that it did
    start_from: ModelName = option("Go on from this model's weights", "", metavar="MODEL", flag="--from")
    device: str = option("cpu, cuda, or auto for cuda where there is one", "auto")
    started: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        if not 0 < self.minutes < math.inf:
            raise UsageError("minutes must be a number above 0")
        check_choice("device", self.device, DEVICES)

    @classmethod
    def list_options(cls) -> dict[str, Option]:
        return {each.name: each.metadata["option"] for each in fields(cls) if each.metadata}

    @property
    def sources(self) -> list[Path]:
        return [Path(name) for name in self.data]

    @property
    def inputs(self) -> list[Path]:
        """The files and folders that a resumed run must share."""
        return self.sources

    @property
    def files_read(self) -> list[Path]:
        """With the user's own models. What is written is as private as all of them."""
        return self.inputs + [Path(name) for name in (self.data[0], self.start_from) if Path(name).is_file()]

    def spell_models(self) -> list[str]:
        """The arguments that come before the sources. Paths keep only their last part, as they name their owner."""
        return []

    def spell_method(self) -> list[str]:
        """The recipe's own options that a resumed run must share."""
        return []

    def spell_extras(self) -> list[str]:
        """The options that it may change."""
        return spell("--from", Path(self.start_from).name)


def spell(flag: str, value: object, default: object = "") -> list[str]:
    return [] if value == default else [flag, str(value)]


@dataclass(frozen=True, kw_only=True)
class SwapSettings(TrainSettings):
    who: Sequence[PathName | None] = option("Which person in %s, if not the one seen most", (), metavar="PHOTO")
    size: int = option("256 for a larger, sharper model, which wants an hour or a GPU", SWAP_SIZES[0], kind=int)
    base: ModelName = option("Start from a base of your own, or from none", "base", metavar="MODEL")

    def __post_init__(self) -> None:
        super().__post_init__()
        check_choice("size", self.size, SWAP_SIZES)
        if self.arch and self.spell_method():
            raise UsageError("size and base are only for the default network of swap and face")
        if len(self.who) not in (0, len(self.data)):
            raise UsageError("who must hold a photo, or None, for each person")

    @property
    def inputs(self) -> list[Path]:
        return self.sources + [Path(photo) for photo in self.who if photo]

    def spell_method(self) -> list[str]:
        base = [] if self.base == "base" else ["--base", Path(self.base).name]
        return spell("--size", self.size, SWAP_SIZES[0]) + base


@dataclass(frozen=True, kw_only=True)
class LookSettings(TrainSettings):
    attribute: str = option("The table's column that marks the look", "", metavar="COLUMN")
    names: Sequence[str] = option("For the cards of a-to-b and b-to-a", (), kind=tuple[str, str])

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.names) not in (0, 2):
            raise UsageError("names must be two: one for each direction")

    def spell_method(self) -> list[str]:
        return spell("--attribute", self.attribute)

    def spell_extras(self) -> list[str]:
        return super().spell_extras() + (["--names", *self.names] if self.names else [])


class DistillSettings(TrainSettings):
    """Its data begins with the model to copy."""

    @property
    def teacher(self) -> str:
        return os.fspath(self.data[0])

    @property
    def sources(self) -> list[Path]:
        return super().sources[1:]

    def spell_models(self) -> list[str]:
        return [Path(self.teacher).name]
