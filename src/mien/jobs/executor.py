"""Where a pipeline's work is done. This is one machine; `mien.cluster.driver` has the other kind."""

from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from mien.analysis.face_file import FaceFile, FoundFaces
from mien.core.system import core_count
from mien.core.threads import prefetch
from mien.editing.selector import Selector, Watcher
from mien.jobs.batch import Sharing
from mien.jobs.inputs import Source, open_photo
from mien.jobs.pipeline import MOST_PER_BATCH, Listed, Pipeline
from mien.media.photo.in_memory import wrap_picture
from mien.media.photo.writer import PHOTO_SUFFIXES
from mien.media.sources import decode_frames

if TYPE_CHECKING:
    from mien.media.video.reader import Video
    from mien.media.video.writer import VideoWriter

MOST_EDITING_THREADS = 4  # more would only wait for faces to be followed
SMALL_PHOTO_BYTES = 12 * 2**20


@dataclass(frozen=True)
class VideoWork:
    """Faces are followed and selected from `start`. Frames before `resume_at` have been written already."""

    video: "Video"
    writer: "VideoWriter"
    listed: Listed | None
    selector: Selector
    start: float
    resume_at: float
    end: float


class Executor(Protocol):
    pipeline: Pipeline
    sharing: Sharing

    def find_faces(self, source: Source) -> Iterator[FoundFaces]: ...

    def edit_photo(self, source: Source, output: Path, face_file: FaceFile | None, watch: Watcher | None) -> bytes:
        """The content of an unsigned file."""

    def edit_video(self, work: VideoWork) -> Generator[float, None, None]:
        """Feed the writer, and yield the times that have been reached."""


def measure_file(source: Source) -> int:
    with suppress(OSError):  # reading it will name the cause
        return source.stat().st_size if isinstance(source, Path) else 0
    return 0


class LocalExecutor:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.sharing = pipeline, Sharing("Photos", core_count(), self.is_small)

    def is_small(self, source: Source) -> bool:
        """Small photos share the cores. A video fills them by itself, and a huge photo fills the memory."""
        is_photo = not isinstance(source, Path) or source.suffix.lower() in PHOTO_SUFFIXES
        return is_photo and measure_file(source) < SMALL_PHOTO_BYTES / self.pipeline.scale**2

    def find_faces(self, source: Source) -> Iterator[FoundFaces]:
        if isinstance(source, Path):
            return self.pipeline.describe_frames(source, decode_frames(source))
        return self.pipeline.describe_frames("", wrap_picture(source.picture).frames())

    def edit_photo(self, source: Source, output: Path, face_file: FaceFile | None, watch: Watcher | None) -> bytes:
        photo, listed = open_photo(source, face_file)
        return self.pipeline.encode_photo(photo, str(source), output, listed, watch)

    def edit_video(self, work: VideoWork) -> Generator[float, None, None]:
        pipeline = self.pipeline
        frames = pipeline.read_video(work.video, work.start, work.end, numbered=work.listed is not None)
        chosen = pipeline.choose_faces(frames, work.listed, work.selector)
        chosen = ((frame, choices if frame.time >= work.resume_at else []) for frame, choices in chosen)
        rendered = pipeline.render(chosen, min(core_count(), MOST_EDITING_THREADS))
        # The encoder often makes its caller wait, and the next frames should not wait with it.
        with closing(prefetch(rendered, MOST_PER_BATCH)) as ready:
            for frame, changed in ready:
                if frame.time >= work.resume_at:
                    work.writer.write(frame, changed)
                yield frame.time
