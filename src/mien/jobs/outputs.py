"""Deciding where each result goes, so that none lands on an input or on another."""

import itertools
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass
from pathlib import Path

from mien.errors import FileError, UsageError, blame
from mien.media.photo.writer import PHOTO_SUFFIXES
from mien.media.sources import is_photo, media_in, media_kind

# The suffixes that keep each kind of video as it is. Any other kind becomes the first of these.
OWN_VIDEO_SUFFIXES = {"mov": (".mp4", ".m4v", ".mov"), "matroska": (".mkv", ".webm")}
VIDEO_SUFFIXES = tuple(itertools.chain(*OWN_VIDEO_SUFFIXES.values()))
MARK = "-mien"


@dataclass(frozen=True)
class Job:
    source: Path
    kind: str
    output: Path

    @property
    def writes_photo(self) -> bool:
        return self.output.suffix.lower() in PHOTO_SUFFIXES


def own_suffix(source: Path, kind: str) -> str:
    if is_photo(kind):
        fitting = tuple(suffix for suffix in PHOTO_SUFFIXES if PHOTO_SUFFIXES[suffix] == kind)
    else:
        fitting = OWN_VIDEO_SUFFIXES.get(kind, VIDEO_SUFFIXES)
    return source.suffix if source.suffix.lower() in fitting else fitting[0]


def file_identity(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_dev, stat.st_ino


def check_suffix(output: Path, kind: str) -> None:
    allowed = (
        (*PHOTO_SUFFIXES, *VIDEO_SUFFIXES)
        if kind == "GIF"
        else tuple(PHOTO_SUFFIXES)
        if is_photo(kind)
        else VIDEO_SUFFIXES
    )
    if output.suffix.lower() not in allowed:
        raise UsageError(f"{output}: a {'photo' if is_photo(kind) else 'video'} can be written as {' '.join(allowed)}")


def check_free(output: Path, overwrite: bool, inputs: Container[tuple[int, int]] = ()) -> None:
    with blame(output, "cannot be written"):
        if output.exists() and file_identity(output) in inputs:
            raise FileError(output, "is an input, and mien never writes over one")
        if output.is_dir() or (output.exists() and not output.is_file()):
            raise FileError(output, "is not an ordinary file")
        if output.exists() and not overwrite:
            raise FileError(output, "already exists; --overwrite replaces it")


def names_folder(output: Path | None, inputs: Sequence[Path]) -> bool:
    if output is None or output.is_dir():
        return True
    several = len(inputs) > 1 or inputs[0].is_dir()
    if several and output.suffix.lower() in (*PHOTO_SUFFIXES, *VIDEO_SUFFIXES):
        raise UsageError(f"{output}: the output for several files must be a folder")
    return several or not output.suffix


def place(source: Path, given: Path, output: Path | None, several_given: bool) -> Path:
    """Where a result goes, before its suffix is settled. A folder's results mirror its layout."""
    if source == given:
        return output / source.name if output else source.with_stem(source.stem + MARK)
    folder = given.resolve()
    root = folder.with_name(folder.name + MARK) if output is None else output / folder.name if several_given else output
    return root / source.relative_to(given)


def plan_jobs(inputs: Sequence[Path], output: Path | None, overwrite: bool) -> list[Job | FileError]:
    """A job for each file, or the reason that there can be none."""
    to_folder = names_folder(output, inputs)
    found: list[tuple[Path, Path, str]] = []
    plan: list[Job | FileError] = []
    for given in dict.fromkeys(inputs):
        try:
            sources = media_in(given)
        except FileError as error:
            plan.append(error)
            continue
        if given.is_dir() and output and given.resolve() in output.resolve().parents:
            sources = [source for source in sources if output.resolve() not in source.resolve().parents]
        for source in sources:
            try:
                found.append((source, given, media_kind(source)))
            except FileError as error:
                plan.append(error)
    read, taken = {file_identity(source) for source, _, _ in found}, set()

    def claim(path: Path) -> bool:
        # Some file systems see no difference of case or of composed accents.
        key = unicodedata.normalize("NFC", str(path.resolve())).casefold()
        return key not in taken and not taken.add(key)  # type: ignore[func-returns-value]

    for source, given, kind in found:
        if to_folder or output is None:
            first = place(source, given, output, len(inputs) > 1).with_suffix(own_suffix(source, kind))
            numbered = (first.with_stem(f"{first.stem}-{number}") for number in itertools.count(2))
            path = next(filter(claim, itertools.chain([first], numbered)))
        else:
            check_suffix(path := output, kind)
        try:
            check_free(path, overwrite, read)
            plan.append(Job(source, kind, path))
        except FileError as error:
            plan.append(error)
    return plan
