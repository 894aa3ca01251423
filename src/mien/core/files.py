"""Writing files so that they appear whole or not at all, replace nothing unasked, and are as private as their inputs.

A draft is its owner's alone. What is finished is open to nobody who is shut out of one of its inputs, of a folder
above one, or of the file that it replaces.
"""

import json
import os
import re
import shutil
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from mien.core.system import find_allowed_mode, set_mode
from mien.errors import FileError, OutputExistsError, blame


def read_lines(path: Path) -> list[str]:
    """PowerShell's `>` and Excel's "Unicode Text" save UTF-16."""
    with blame(path, "cannot be read as UTF-8 text", UnicodeError):
        content = path.read_bytes()
        return re.split(r"\r\n?|\n", content.decode(json.detect_encoding(content)))


def name_draft(path: Path) -> Path:
    return path.with_name(f".mien-{uuid.uuid4().hex}.part")


def create_private(path: Path) -> None:
    """Make sure that there is a file at `path`, and that only its owner can open it."""
    path.touch(0o600)
    set_mode(path, 0o600)


def restrict(paths: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Take from `paths`, which have one group, each permission that `inputs` do not give."""
    withheld = 0o777 & ~find_allowed_mode(inputs, paths[0].stat().st_gid)
    for path in paths if withheld else ():
        set_mode(path, path.stat().st_mode & ~withheld)


def make_folder(path: Path, inputs: Sequence[Path] = ()) -> None:
    """Folders that are already there stay as they are."""
    if missing := [folder for folder in (path, *path.parents) if not folder.exists()]:
        path.mkdir(parents=True, exist_ok=True)
        restrict(missing, inputs)


def rename_if_free(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)
    except OSError:
        # Without hard links, the name is claimed first. This also fails if the link did because the name is taken.
        path.touch(0o600, exist_ok=False)
        try:
            draft.replace(path)
        except OSError:
            path.unlink()
            raise
    else:
        draft.unlink()


def publish(draft: Path, path: Path, inputs: Sequence[Path] = (), *, overwrite: bool = False) -> None:
    """Give a finished file its name. It reaches the disk first, or a power cut could leave the name on nothing."""
    with draft.open("rb+") as file:
        os.fsync(file.fileno())
    # An empty file shows what a new one gets here, where reading the umask would change it for every thread.
    (probe := name_draft(path)).touch()
    usual = probe.stat()
    probe.unlink()
    replaced = [path] if path.is_file() else []
    set_mode(draft, usual.st_mode & find_allowed_mode([*inputs, *replaced], usual.st_gid))
    try:
        if overwrite:
            draft.replace(path)
        else:
            rename_if_free(draft, path)
    except FileExistsError:
        raise OutputExistsError(path) from None


@contextmanager
def draft_of(path: Path, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """A hidden, private, empty file beside `path`, cleared away afterwards."""
    with blame(path, "cannot be written"):
        make_folder(path.parent, inputs)
        create_private(draft := name_draft(path))
        try:
            yield draft
        finally:
            draft.unlink(missing_ok=True)


@contextmanager
def whole_file(path: Path, inputs: Sequence[Path] = (), *, overwrite: bool = False) -> Iterator[Path]:
    """A draft to write to, which becomes `path` only if the block finishes."""
    with draft_of(path, inputs) as draft:
        yield draft
        publish(draft, path, inputs, overwrite=overwrite)


def write_whole(path: Path, content: bytes, inputs: Sequence[Path] = (), *, overwrite: bool = False) -> None:
    with whole_file(path, inputs, overwrite=overwrite) as draft:
        draft.write_bytes(content)


def check_empty(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()):
        raise FileError(folder, "is not empty; choose a new folder")


@contextmanager
def whole_folder(path: Path, inputs: Sequence[Path] = ()) -> Iterator[Path]:
    """A hidden folder to fill, which becomes `path` only if the block finishes. `path` may exist, if it is empty."""
    hidden = name_draft(path.resolve())
    with blame(path, "cannot be written"):
        check_empty(path)
        make_folder(hidden.parent, inputs)
        hidden.mkdir(0o700)
        try:
            (draft := hidden / "draft").mkdir()
            yield draft
            restrict([draft, *draft.rglob("*")], inputs)
            check_empty(path)
            if path.exists():
                # A shell may be standing in it, so it is filled and not replaced.
                for entry in sorted(draft.iterdir()):
                    (Path.rename if entry.is_dir() else rename_if_free)(entry, path / entry.name)
            else:
                draft.rename(path)
        finally:
            shutil.rmtree(hidden, ignore_errors=True)
