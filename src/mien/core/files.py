"""Writing files so that they appear whole or not at all."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mien.errors import FileError, blame


def publish(draft: Path, path: Path) -> None:
    """Give a finished file its name. It reaches the disk first, or a power cut could leave the name on nothing."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    draft.replace(path)


@contextmanager
def draft_of(path: Path) -> Iterator[Path]:
    """A hidden path beside `path`, cleared away afterwards."""
    draft = path.with_name(f".mien-{uuid.uuid4().hex}.part")
    with blame(path, "cannot be written"):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def whole_file(path: Path) -> Iterator[Path]:
    """A hidden path to write to, which becomes `path` only if the block finishes."""
    with draft_of(path) as draft:
        yield draft
        publish(draft, path)


@contextmanager
def whole_folder(path: Path) -> Iterator[Path]:
    """A hidden folder to fill, which becomes `path` only if the block finishes. `path` may exist, if it is empty."""
    draft = path.resolve().with_name(f".mien-{uuid.uuid4().hex}.part")
    with blame(path, "cannot be written"):
        if path.exists() and any(path.iterdir()):
            raise FileError(path, "is not empty; choose a new folder")
        draft.mkdir(parents=True)
        try:
            yield draft
            if path.exists():
                # A shell may be standing in it, so it is filled and not replaced.
                for entry in draft.iterdir():
                    entry.rename(path / entry.name)
            else:
                draft.rename(path)
        finally:
            shutil.rmtree(draft, ignore_errors=True)


def write_whole(path: Path, content: bytes) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(content)
