"""What runs on a worker. It reads no file of the driver's, and signs nothing."""

import io
import pickle
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from mien.analysis.face_file import FoundFaces
from mien.cluster.excerpts import Excerpt
from mien.cluster.segments import Span
from mien.core.events import Message, forward_messages
from mien.core.face import Face
from mien.core.geometry import Size
from mien.editing.selector import Choice
from mien.errors import FileError, MienError
from mien.jobs.pipeline import Listed, Pipeline
from mien.media.photo.reader import read_photo
from mien.media.video.encoders import VIDEO_SUFFIXES, add_picture_stream
from mien.media.video.journal import PacketRow, pack_packet
from mien.media.video.reader import Video, VideoFrame
from mien.media.video.writer import FrameEncoder

Plan = dict[float, list[Choice]]  # by time


class Target(NamedTuple):
    """The stream that a worker's packets must fit into."""

    path: Path
    size_wh: Size
    shift: int  # the source's timestamp that becomes zero


class Encoded(NamedTuple):
    header: bytes | None
    packets: list[PacketRow]
    edited: bool


def read_frames(pipeline: Pipeline, video: Video, span: Span) -> Iterator[VideoFrame]:
    """Numbered by the clock, so that the detector runs on the frames where one machine would run it."""
    first = float((video.first.pts or 0) * video.time_base)
    for frame in pipeline.read_video(video, *span, numbered=False):
        yield replace(frame, index=round((frame.time - first) * video.rate))


def edit_photo(
    pipeline: Pipeline, source: Path, output: Path, listed: Listed | None, watched: bool
) -> tuple[bytes, list[FoundFaces]]:
    found: list[FoundFaces] = []
    watch = found.append if watched else None
    return pipeline.encode_photo(read_photo(source), str(source), output, listed, watch), found


def find_in_photo(pipeline: Pipeline, source: Path) -> list[FoundFaces]:
    return list(pipeline.describe_frames(source, read_photo(source).frames()))


def count_frames(pipeline: Pipeline, source: Path, span: Span) -> int:
    with Video(source) as video:
        return sum(1 for _ in video.frames(*span, numbered=False))


def follow_faces(pipeline: Pipeline, source: Path, span: Span, known: list[Face] | None) -> list[FoundFaces]:
    with Video(source, pipeline.scale) as video:
        return list(pipeline.describe_frames(source, read_frames(pipeline, video, span), known=known))


def identify_faces(pipeline: Pipeline, source: Path, span: Span, listed: Listed) -> list[FoundFaces]:
    """`listed` counts frames from the start of `span`."""
    with Video(source, pipeline.scale) as video:
        frames = (replace(frame, index=index) for index, frame in enumerate(read_frames(pipeline, video, span)))
        return list(pipeline.describe_frames(source, frames, listed))


def render_segment(pipeline: Pipeline, source: Path, span: Span, plan: Plan, resume_at: float, to: Target) -> Encoded:
    wrapper, edited, packets = VIDEO_SUFFIXES[to.path.suffix.lower()], False, list[PacketRow]()
    with Video(source, pipeline.scale) as video, av.open(io.BytesIO(), "w", wrapper.muxer) as unused:
        stream = add_picture_stream(unused, wrapper, video, to.path, pipeline.encoding, to.size_wh)
        stream.codec_context.open(strict=False)
        header, encode = stream.codec_context.extradata, FrameEncoder(stream, to.shift)
        frames = (frame for frame in read_frames(pipeline, video, span) if frame.time >= resume_at)
        chosen = ((frame, plan[frame.time] if pipeline.renderer else []) for frame in frames)
        for frame, changed in pipeline.render(chosen):
            edited |= changed
            packets += map(pack_packet, encode(frame))
        packets += map(pack_packet, encode(None))
    return Encoded(header, packets, edited)


def describe_versions() -> str:
    return f"mien {version('mien')} with PyAV {version('av')}"


@dataclass(frozen=True)
class PackedPipeline:
    """A worker unpacks it once, however many tasks it gets."""

    name: str
    versions: str
    content: np.ndarray = field(compare=False)  # which Ray shares between a machine's workers without copying


@lru_cache(1)
def unpack(packed: PackedPipeline) -> Pipeline:
    if packed.versions != describe_versions():
        raise MienError(f"a worker has {describe_versions()}, and needs {packed.versions}")
    return pickle.loads(packed.content.data)


def run(packed: PackedPipeline, task: Callable[..., Any], excerpt: Excerpt, *arguments: Any) -> tuple[Any, list[str]]:
    """The task's result or its MienError, and its messages. Both name the file as the user knows it."""
    messages: list[Message] = []
    with excerpt.laid_out() as source, forward_messages(messages.append):
        try:
            result = task(unpack(packed), source, *arguments)
        except FileError as error:
            result = type(error)(excerpt.name if error.path == str(source) else error.path, error.cause)
        except MienError as error:
            result = error
    return result, [message.text.replace(str(source), excerpt.name) for message in messages]
