"""Gathering faces from videos, photos and folders, and sorting them by person."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.identity import normalise
from mien.analysis.track import track_faces
from mien.core.face import SURE, Face, Framing, outline_jaw
from mien.core.failures import attempt
from mien.core.geometry import measure_scale, transform
from mien.core.settings import Progress
from mien.core.system import core_count
from mien.core.threads import map_in_order
from mien.errors import FileError, NoFaceError
from mien.media.canvas import Canvas, Frame
from mien.media.photo.reader import read_photo
from mien.media.sources import is_photo, list_media, read_kind

log = logging.getLogger(__name__)

FEWEST_PER_VIDEO = 24


@dataclass(frozen=True, eq=False)
class Sample:
    source: Path
    frame: int
    crop: np.ndarray  # (size, size, 3) uint8 RGB
    mask: np.ndarray  # (size, size) uint8: 255 on bare face
    landmarks: np.ndarray  # in the crop, with the jaw on its outline
    pose: tuple[float, float]  # yaw and pitch
    identity: np.ndarray
    side: float  # of the crop, in the source's pixels


def read_runs(path: Path, count: int | None) -> Iterator[Iterable[Frame]]:
    if is_photo(read_kind(path)):
        frames = list(read_photo(path).frames())
        yield frames[:: max(len(frames) // (count or len(frames)), 1)]
    else:
        from mien.media.video.reader import Video

        with Video(path) as video:
            yield from video.sample(count) if count else [video.frames()]


def read_tracks(
    path: Path, analyser: FaceAnalyser, framing: Framing, count: int | None, deadline: float
) -> list[list[Sample]]:
    tracks = defaultdict(list)
    for number, run in enumerate(read_runs(path, count)):
        for frame, faces in track_faces(run, analyser):
            for face in faces:
                if face.confidence > SURE:
                    canvas, matrix = frame.canvas, framing.matrix(face.landmarks)
                    crop = canvas.crop(matrix, (framing.size, framing.size), sharp=True)
                    mask = (analyser.masker(canvas, face.landmarks, framing) * 255).astype(np.uint8)
                    identity, side = analyser.identify(canvas, face).identity, framing.size / measure_scale(matrix)
                    assert identity is not None
                    points, pose = (
                        transform(matrix, outline_jaw(face.landmarks)),
                        (face.pose["yaw"], face.pose["pitch"]),
                    )
                    tracks[number, face.track].append(
                        Sample(path, frame.index, crop, mask, points, pose, identity, side)
                    )
            if tracks and time.monotonic() > deadline:
                return list(tracks.values())
    if not tracks:
        raise NoFaceError(path, "shows no face")
    return list(tracks.values())


def gather_tracks(
    source: Path,
    analyser: FaceAnalyser,
    framing: Framing,
    progress: Progress,
    count: int | None = None,
    deadline: float = math.inf,
    paths: Sequence[Path] = (),
) -> list[list[Sample]]:
    """The faces of about `count` frames, as time allows. In a folder, a bad file is named and passed over.

    `paths` narrows a folder to some of its files.
    """
    paths = paths or list_media(source)
    share = count and max(count // len(paths), FEWEST_PER_VIDEO)
    # Shuffled, so that stopping early leaves a fair sample.
    order = [paths[index] for index in np.random.default_rng(0).permutation(len(paths))] if count else paths

    def read(path: Path) -> list[list[Sample]] | FileError:
        return attempt(lambda: read_tracks(path, analyser, framing, share, deadline), path)

    tracks: list[list[Sample]] = []
    for done, result in enumerate(map_in_order(read, order, core_count(), core_count()), 1):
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


def group_by_person(tracks: list[list[Sample]], analyser: FaceAnalyser) -> list[list[Sample]]:
    """The main person first: the one who is seen most and largest."""
    identities = np.array([track[-1].identity for track in tracks])
    groups = analyser.embedder.people(identities, [sum(sample.side for sample in track) for track in tracks])
    return [[sample for index in group for sample in tracks[index]] for group in groups]


def average_identity(samples: list[Sample]) -> np.ndarray:
    return normalise(np.sum([sample.identity for sample in samples], axis=0))


def choose_face(
    photo: Path, canvas: Canvas, faces: list[Face], analyser: FaceAnalyser, only: Sequence[np.ndarray] = ()
) -> Face:
    """The only face, the one that is most like any of `only`, or else one that is plainly the largest."""
    if not faces:
        raise NoFaceError(photo, "shows no face")
    if len(faces) > 1 and len(only):
        likeness = (np.array([analyser.embedder(canvas, face.landmarks) for face in faces]) @ np.transpose(only)).max(
            axis=1
        )
        if likeness.max() > analyser.embedder.threshold:
            return faces[int(likeness.argmax())]
    areas = np.array([np.prod(face.box[2:] - face.box[:2]) for face in faces])
    if np.sum(areas > areas.max() / 2) > 1:
        raise FileError(photo, "shows several people, and which is meant is not clear")
    return faces[int(areas.argmax())]


def identify_photo(photo: Path, analyser: FaceAnalyser) -> np.ndarray:
    """The identity of the one person whom a photo plainly shows."""
    if not is_photo(read_kind(photo)):
        raise FileError(photo, "is a video, where a photo of one person is needed")
    return identify_person(next(read_photo(photo).frames()).canvas, photo, analyser)


def identify_person(canvas: Canvas, name: Path, analyser: FaceAnalyser) -> np.ndarray:
    return analyser.embedder(canvas, choose_face(name, canvas, analyser.faces(canvas), analyser).landmarks)
