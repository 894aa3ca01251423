"""What runs on a worker. It reads no file of the driver's, and signs nothing."""

import io
import itertools
import logging
import pickle
import sys
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, fields, replace
from functools import lru_cache
from importlib.metadata import version
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from mien.analysis.face_file import FaceFile, FoundFaces
from mien.analysis.track import AnyFrame, faces_in
from mien.cluster.excerpts import Excerpt
from mien.cluster.joins import Sighting
from mien.cluster.segments import Span
from mien.core.face import Face
from mien.editing.editor import Editor, Painter, Work
from mien.editing.edits import Edit
from mien.errors import FileError, MienError
from mien.jobs.pipeline import Pipeline, Tally
from mien.media.canvas import Frame
from mien.media.photo.reader import Photo
from mien.media.photo.writer import photo_bytes
from mien.media.sources import frames_of
from mien.media.video.encoders import VIDEO_SUFFIXES, add_picture_stream
from mien.media.video.journal import PacketRow, row_of
from mien.media.video.reader import Video, VideoFrame
from mien.media.video.writer import FrameEncoder

Listed = dict[int, list[Face]]  # by frame
Plan = dict[float, list[tuple[Face, list[int]]]]  # by time: each face, and the places of its edits in the chain


class GivenFaces(FaceFile):
    """One source's share of a file of faces."""

    def __init__(self, listed: Listed) -> None:
        self.listed = listed

    def frames_of(self, source: Path) -> Listed:
        return self.listed


@dataclass(frozen=True)
class Unsigned(Pipeline):
    """A pipeline without a signer, which keeps the photos that it would have written."""

    saved: list[bytes] = field(default_factory=list)

    def save_photo(self, photo: Photo, output: Path, source: Path | None) -> None:
        self.saved.append(photo_bytes(photo, output, self.settings.quality))

    def frames(self, video: Video, span: Span) -> Iterator[VideoFrame]:
        """Numbered by the clock, so that the detector runs on the frames where one machine would run it."""
        first = float((video.first.pts or 0) * video.time_base)
        for frame in video.frames(*span, numbered=False):
            index = round((frame.time - first) * video.rate)
            yield replace(video.enlarged(frame, self.upscaler.fill) if self.upscaler else frame, index=index)


@dataclass(frozen=True)
class Planned(Pipeline):
    """Paints the faces that the driver chose."""

    plan: Plan = field(kw_only=True)

    def with_faces(self, frames: Iterable[AnyFrame], source: Path | None) -> Iterator[tuple[AnyFrame, list[Face]]]:
        return ((frame, []) for frame in frames)

    def choose(self, frame: Frame, *_: Any) -> list[Work]:
        edits = edits_of(self.painter)
        return [(frame.canvas, face, [edits[each] for each in places]) for face, places in self.plan[frame.time]]


class Encoded(NamedTuple):
    header: bytes | None
    packets: list[PacketRow]
    edited: bool


def parts_of(pipeline: Pipeline) -> dict[str, Any]:
    return {each.name: getattr(pipeline, each.name) for each in fields(Pipeline)}


def edits_of(painter: Painter | None) -> list[Edit]:
    return list(painter.edits) if isinstance(painter, Editor) else []


def edit_photo(
    pipeline: Unsigned, source: Path, output: Path, listed: Listed | None, watched: bool
) -> tuple[bytes, list[FoundFaces]]:
    found: list[FoundFaces] = []
    faces = None if listed is None else GivenFaces(listed)
    pipeline = replace(pipeline, face_file=faces, watcher=found.append if watched else None, saved=[])
    pipeline.edit_photo(source, output)
    return pipeline.saved[0], found


def find_in_photo(pipeline: Unsigned, source: Path) -> list[Sighting]:
    return [Sighting(frame.time, faces) for frame, faces in faces_in(frames_of(source), pipeline.analyser)]


def count_frames(pipeline: Unsigned, source: Path, span: Span) -> int:
    with Video(source) as video:
        return sum(1 for _ in video.frames(*span, numbered=False))


def follow_faces(pipeline: Unsigned, source: Path, span: Span, known: list[Face] | None) -> list[Sighting]:
    with Video(source, pipeline.scale) as video:
        followed = faces_in(pipeline.frames(video, span), pipeline.analyser, known)
        return [Sighting(frame.time, faces) for frame, faces in followed]


def identify_faces(pipeline: Unsigned, source: Path, span: Span, listed: Listed) -> list[Sighting]:
    """`listed` counts frames from the start of `span`."""
    with Video(source, pipeline.scale) as video:
        frames = (replace(frame, index=index) for index, frame in enumerate(pipeline.frames(video, span)))
        placed = replace(pipeline, face_file=GivenFaces(listed)).with_faces(frames, source)
        return [
            Sighting(frame.time, [pipeline.analyser.identified(frame.canvas, face) for face in faces])
            for frame, faces in placed
        ]


def paint(pipeline: Unsigned, source: Path, span: Span, plan: Plan, output: Path, shift: int) -> Encoded:
    wrapper, tally, packets = VIDEO_SUFFIXES[output.suffix.lower()], Tally(), list[PacketRow]()
    planned = Planned(**parts_of(pipeline), plan=plan)
    with Video(source, pipeline.scale) as video, av.open(io.BytesIO(), "w", wrapper.muxer) as unused:
        stream = add_picture_stream(unused, wrapper, video, output, pipeline.settings)
        stream.codec_context.open(strict=False)
        header, encode = stream.codec_context.extradata, FrameEncoder(stream, shift)
        for frame in itertools.chain(planned.edited(pipeline.frames(video, span), source, tally), [None]):
            packets += map(row_of, encode(frame))
    return Encoded(header, packets, tally.edited)


def versions() -> str:
    return f"mien {version('mien')} with PyAV {version('av')}"


@dataclass(frozen=True)
class Kit:
    """A command's models and options. A worker unpacks them once, however many tasks it gets."""

    name: str
    versions: str
    packed: np.ndarray = field(compare=False)  # which Ray shares between a machine's workers without copying


@lru_cache(1)
def unpacked(kit: Kit) -> Unsigned:
    if kit.versions != versions():
        raise MienError(f"a worker has {versions()}, and needs {kit.versions}")
    return pickle.loads(kit.packed.data)


def run(kit: Kit, task: Callable[..., Any], excerpt: Excerpt, *arguments: Any) -> tuple[Any, list[str]]:
    """The task's result or its MienError, and its messages. Both name the file as the user knows it."""
    logger, messages = logging.getLogger("mien"), BufferingHandler(sys.maxsize)
    with excerpt.laid_out() as source:
        logger.addHandler(messages)
        try:
            result = task(unpacked(kit), source, *arguments)
        except FileError as error:
            result = type(error)(excerpt.name if error.path == str(source) else error.path, error.cause)
        except MienError as error:
            result = error
        finally:
            logger.removeHandler(messages)
    return result, [record.getMessage().replace(str(source), excerpt.name) for record in messages.buffer]
