"""The paths that the verbs take."""

import os
from collections.abc import Sequence
from pathlib import Path

from mien.errors import UsageError

PathName = str | os.PathLike[str]
Paths = PathName | Sequence[PathName]


def to_list(names: Paths) -> list[PathName]:
    return [names] if isinstance(names, str | os.PathLike) else list(names)


def to_paths(names: Paths) -> list[Path]:
    if not (paths := [Path(name) for name in to_list(names)]):
        raise UsageError("no input was given")
    return paths


def optional_path(name: PathName | None) -> Path | None:
    return None if name is None else Path(name)
