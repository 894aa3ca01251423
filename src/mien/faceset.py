"""Gathering faces from videos, photos and folders, and sorting them by person."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mien.analysis.finder import Finder
from mien.analysis.identity import unit
from mien.analysis.track import faces_in
from mien.errors import FileError, NoFaceError
from mien.face import SURE, Face, Framing
from mien.geometry import scale_of, transform
from mien.media.canvas import Canvas, Frame
from mien.media.photo import read_photo
from mien.media.sources import is_photo, media_in, media_kind
from mien.settings import Progress
from mien.threads import core_count, in_order

log = logging.getLogger(__name__)

FEWEST_PER_VIDEO = 24


@dataclass(frozen=True, eq=False)
class Sample:
    source: Path
    frame: int
    crop: np.ndarray  # (size, size, 3) uint8 RGB
    mask: np.ndarray  # (size, size) uint8: 255 on bare face
    landmarks: np.ndarray  # in the crop
    identity: np.ndarray
    side: float  # of the crop, in the source's pixels


def runs_of(path: Path, count: int | None) -> Iterator[Iterable[Frame]]:
    if is_photo(media_kind(path)):
        frames = list(read_photo(path).frames())
        yield frames[:: max(len(frames) // (count or len(frames)), 1)]
    else:
        from mien.media.video import Video

        with Video(path) as video:
            yield from video.sample(count) if count else [video.frames()]


def tracks_in(path: Path, finder: Finder, framing: Framing, count: int | None, deadline: float) -> list[list[Sample]]:
    tracks = defaultdict(list)
    for number, run in enumerate(runs_of(path, count)):
        for frame, faces in faces_in(run, finder):
            for face in faces:
                if face.confidence > SURE:
                    canvas, matrix = frame.canvas, framing.matrix(face.landmarks)
                    crop = canvas.crop(matrix, (framing.size, framing.size), sharp=True)
                    mask = (finder.masker(canvas, face.landmarks, framing) * 255).astype(np.uint8)
                    identity, side = finder.identified(canvas, face).identity, framing.size / scale_of(matrix)
                    assert identity is not None
                    tracks[number, face.track].append(
                        Sample(path, frame.index, crop, mask, transform(matrix, face.landmarks), identity, side)
                    )
            if tracks and time.monotonic() > deadline:
                return list(tracks.values())
    if not tracks:
        raise NoFaceError(path, "shows no face")
    return list(tracks.values())


def gather_tracks(
    source: Path,
    finder: Finder,
    framing: Framing,
    progress: Progress,
    count: int | None = None,
    deadline: float = math.inf,
    paths: Sequence[Path] = (),
) -> list[list[Sample]]:
    """The faces of about `count` frames, as time allows. In a folder, a bad file is named and passed over.

    `paths` narrows a folder to some of its files.
    """
    paths = paths or media_in(source)
    share = count and max(count // len(paths), FEWEST_PER_VIDEO)
    # Shuffled, so that stopping early leaves a fair sample.
    order = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))] if count else paths

    def attempt(path: Path) -> list[list[Sample]] | FileError:
        try:
            return tracks_in(path, finder, framing, share, deadline)
        except FileError as error:
            return error

    tracks: list[list[Sample]] = []
    for done, result in enumerate(in_order(attempt, order, core_count(), core_count()), 1):
        if isinstance(result, FileError):
            if not source.is_dir():
                raise result
            log.warning("%s", result)
        else:
            tracks += result
        progress(f"Reading {source.name}", done, len(paths))
        if tracks and (time.monotonic() > deadline or sum(map(len, tracks)) > 2 * (count or math.inf)):
            break
    if not tracks:
        raise NoFaceError(source, "holds no file that shows a face")
    return tracks


def by_person(tracks: list[list[Sample]], finder: Finder) -> list[list[Sample]]:
    """The main person first: the one who is seen most and largest."""
    identities = np.array([track[-1].identity for track in tracks])
    groups = finder.embedder.people(identities, [sum(sample.side for sample in track) for track in tracks])
    return [[sample for index in group for sample in tracks[index]] for group in groups]


def identity_of(samples: list[Sample]) -> np.ndarray:
    return unit(np.sum([sample.identity for sample in samples], axis=0))


def intended_face(
    photo: Path, canvas: Canvas, faces: list[Face], finder: Finder, only: Sequence[np.ndarray] = ()
) -> Face:
    """The only face, the one that is most like any of `only`, or else one that is plainly the largest."""
    if not faces:
        raise NoFaceError(photo, "shows no face")
    if len(faces) > 1 and len(only):
        likeness = (np.array([finder.embedder(canvas, face.landmarks) for face in faces]) @ np.transpose(only)).max(
            axis=1
        )
        if likeness.max() > finder.embedder.threshold:
            return faces[int(likeness.argmax())]
    areas = np.array([np.prod(face.box[2:] - face.box[:2]) for face in faces])
    if np.sum(areas > areas.max() / 2) > 1:
        raise FileError(photo, "shows several people, and which is meant is not clear")
    return faces[int(areas.argmax())]


def person_in(photo: Path, finder: Finder) -> np.ndarray:
    """The identity of the one person whom a photo plainly shows."""
    if not is_photo(media_kind(photo)):
        raise FileError(photo, "is a video, where a photo of one person is needed")
    canvas = next(read_photo(photo).frames()).canvas
    return finder.embedder(canvas, intended_face(photo, canvas, finder.faces(canvas), finder).landmarks)
