"""Deciding where each result goes, so that none lands on an input or on another."""

import itertools
import os
import unicodedata
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from mien.errors import FileError, OutputExistsError, UsageError, blame
from mien.jobs.batch import Batch
from mien.jobs.inputs import Source, expand_folders
from mien.media.photo.writer import PHOTO_SUFFIXES
from mien.media.sources import is_photo, read_kind

# The suffixes that keep each kind of video as it is. Any other kind becomes the first of these.
OWN_VIDEO_SUFFIXES = {"mov": (".mp4", ".m4v", ".mov"), "matroska": (".mkv", ".webm")}
VIDEO_SUFFIXES = tuple(itertools.chain(*OWN_VIDEO_SUFFIXES.values()))
MARK = "-mien"


@dataclass(frozen=True)
class Job:
    source: Source
    kind: str
    output: Path | None  # None for a picture that goes back to its program


def is_folder(source: Source) -> bool:
    """Unlike `Path.is_dir`, it raises nothing for a path that cannot be looked at."""
    return isinstance(source, Path) and os.path.isdir(source)  # noqa: PTH112


def choose_suffix(source: Path, kind: str) -> str:
    if is_photo(kind):
        fitting = tuple(suffix for suffix in PHOTO_SUFFIXES if PHOTO_SUFFIXES[suffix] == kind)
    else:
        fitting = OWN_VIDEO_SUFFIXES.get(kind, VIDEO_SUFFIXES)
    return source.suffix if source.suffix.lower() in fitting else fitting[0]


def find_master_suffix(source: Path, kind: str) -> str | None:
    """For a master in a container that mien cannot write, which MP4 would compress far more."""
    if is_photo(kind) or kind in OWN_VIDEO_SUFFIXES:
        return None
    from mien.media.video.container import find_picture_stream, open_container
    from mien.media.video.formats import choose_master_suffix

    with open_container(source) as container:
        return choose_master_suffix(find_picture_stream(container, source).codec_context.codec.canonical_name)


def file_identity(path: Path) -> tuple[int, int]:
    stat = path.stat()
    return stat.st_dev, stat.st_ino


def check_suffix(output: Path, kind: str) -> None:
    allowed = list(PHOTO_SUFFIXES) if is_photo(kind) else []
    if kind == "GIF" or not is_photo(kind):
        allowed += VIDEO_SUFFIXES
    if output.suffix.lower() not in allowed:
        raise UsageError(f"{output}: a {'photo' if is_photo(kind) else 'video'} can be written as {' '.join(allowed)}")


def check_free(output: Path, overwrite: bool, inputs: Container[tuple[int, int]] = ()) -> None:
    """Publishing checks again. This spares the work."""
    with blame(output, "cannot be written"):
        if not output.exists():
            return
        if file_identity(output) in inputs:
            raise FileError(output, "is an input, and mien never writes over one")
        if not output.is_file():
            raise FileError(output, "is not an ordinary file")
        if not overwrite:
            raise OutputExistsError(output)


def names_folder(output: Path | None, inputs: Sequence[Source]) -> bool:
    if output is None or is_folder(output):
        return True
    several = len(inputs) > 1 or is_folder(inputs[0])
    if several and output.suffix.lower() in (*PHOTO_SUFFIXES, *VIDEO_SUFFIXES):
        raise UsageError(f"{output}: the output for several files must be a folder")
    return several or not output.suffix


def place_result(source: Path, given: Source, output: Path | None, several_given: bool) -> Path:
    """Where a result goes, before its suffix is settled. A folder's results mirror its layout."""
    if source == given or not isinstance(given, Path):
        return output / source.name if output else source.with_stem(source.stem + MARK)
    folder = given.resolve()
    if output is None:
        output = folder.with_name(folder.name + MARK)
    elif several_given:
        output = output / folder.name
    return output / source.relative_to(given)


def claim_name(first: Path, taken: set[str]) -> Path:
    """`first`, with a number if it is taken."""
    for number in itertools.count(1):
        path = first if number == 1 else first.with_stem(f"{first.stem}-{number}")
        # Some file systems see no difference of case or of composed accents.
        if (key := unicodedata.normalize("NFC", str(path.resolve())).casefold()) not in taken:
            break
    taken.add(key)
    return path


def plan_jobs(inputs: Sequence[Source], output: Path | None, overwrite: bool, batch: Batch) -> list[Job]:
    """A job for each file that can have one."""
    to_folder = names_folder(output, inputs)
    read: set[tuple[int, int]] = set()
    taken: set[str] = set()

    def examine(source: Source, given: Source) -> tuple[Source, Source, str] | None:
        if not isinstance(source, Path):
            return source, given, "PNG"
        if output and isinstance(given, Path) and source != given:
            inner = output.resolve()
            if given.resolve() in inner.parents and inner in source.resolve().parents:
                return None  # an earlier run's result
        kind = read_kind(source)
        read.add(file_identity(source))
        return source, given, kind

    def plan(source: Source, given: Source, kind: str) -> Job:
        if output is None and not isinstance(source, Path):
            return Job(source, kind, None)
        if output and not to_folder:
            check_suffix(path := output, kind)
        else:
            name = source if isinstance(source, Path) else Path(source.name.removeprefix("the ").replace(" ", "-"))
            suffix = find_master_suffix(name, kind) or choose_suffix(name, kind)
            path = claim_name(place_result(name, given, output, len(inputs) > 1).with_suffix(suffix), taken)
        check_free(path, overwrite, read)
        return Job(source, kind, path)

    files = [(source, given) for given in dict.fromkeys(inputs) for source in expand_folders([given], batch)]
    found = [batch.attempt(partial(examine, source, given), source) for source, given in files]
    jobs = [batch.attempt(partial(plan, *each), each[0]) for each in found if each]
    return [job for job in jobs if job]
