"""What the verbs take: files, folders, and pictures that a Python program holds."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.face_file import FaceFile
from mien.analysis.faceset import identify_person, identify_photo
from mien.core.geometry import Size
from mien.errors import UsageError
from mien.jobs.batch import Batch
from mien.jobs.pipeline import Listed
from mien.media.photo.in_memory import Picture, wrap_picture
from mien.media.photo.reader import Photo, read_photo
from mien.media.sources import list_media

Input = str | os.PathLike[str] | Picture
Inputs = Input | Sequence[Input]


@dataclass(frozen=True, eq=False)
class HeldPicture:
    picture: Picture
    name: str  # in messages

    def __str__(self) -> str:
        return self.name


Source = Path | HeldPicture


def is_single(inputs: Inputs) -> bool:
    return isinstance(inputs, str | os.PathLike | Picture)


def list_sources(inputs: Inputs, *, required: bool = True) -> list[Source]:
    if isinstance(inputs, Picture):
        return [HeldPicture(inputs, "the picture")]
    sources = [
        HeldPicture(each, f"picture {number}") if isinstance(each, Picture) else Path(each)
        for number, each in enumerate([inputs] if isinstance(inputs, str | os.PathLike) else inputs, 1)
    ]
    if required and not sources:
        raise UsageError("no input was given")
    return sources


def find_files(sources: Sequence[Source]) -> list[Path]:
    """Those that exist. Unlike `Path.exists`, this raises nothing for a path that cannot be looked at."""
    return [source for source in sources if isinstance(source, Path) and os.path.exists(source)]  # noqa: PTH110


def expand_folders(sources: Sequence[Source], batch: Batch) -> list[Source]:
    found: list[Source] = []
    for source in sources:
        found += (batch.attempt(partial(list_media, source), source) or []) if isinstance(source, Path) else [source]
    return found


def list_faces(face_file: FaceFile | None, source: Source, size_wh: Size) -> Listed | None:
    if face_file is None:
        return None
    if not isinstance(source, Path):
        raise UsageError("a file of faces names files, so the input must be a file")
    face_file.check_size(source, size_wh)
    return face_file.get_frames(source)


def open_photo(source: Source, face_file: FaceFile | None = None) -> tuple[Photo, Listed | None]:
    """With its share of `face_file`."""
    photo = read_photo(source) if isinstance(source, Path) else wrap_picture(source.picture)
    return photo, list_faces(face_file, source, next(photo.frames()).canvas.size_wh)


def identify_people(photos: Inputs, analyser: FaceAnalyser) -> list[np.ndarray]:
    """The identity of the one person whom each photo plainly shows."""

    def identify(source: Source) -> np.ndarray:
        if isinstance(source, Path):
            return identify_photo(source, analyser)
        return identify_person(
            next(wrap_picture(source.picture).frames()).canvas, Path(f"{source} in `only`"), analyser
        )

    return [identify(source) for source in list_sources(photos, required=False)]
