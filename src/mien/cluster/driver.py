"""The executor whose pixels are worked on by a cluster. Selecting, muxing and signing stay on this machine."""

import itertools
import math
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from mien.analysis.face_file import FaceFile, FoundFaces
from mien.cluster.excerpts import Excerpt
from mien.cluster.following import Segment, follow_segments, identify_segments, share_segments
from mien.cluster.tasks import Encoded, Plan, Target, edit_photo, find_in_photo, render_segment
from mien.cluster.workers import Tasks, Workers, connect
from mien.editing.selector import Choice, Watcher
from mien.errors import FileError
from mien.jobs.batch import Sharing
from mien.jobs.executor import VideoWork, measure_file
from mien.jobs.inputs import Source, open_photo
from mien.jobs.pipeline import Pipeline
from mien.media.photo.writer import PHOTO_SUFFIXES
from mien.media.sources import is_photo, read_kind
from mien.media.video.journal import unpack_packet
from mien.media.video.reader import Video

SMALL_VIDEO_BYTES = 32 * 2**20


def is_small(path: Path) -> bool:
    """Small files share the cluster. A large video fills it by itself."""
    return path.suffix.lower() in PHOTO_SUFFIXES or measure_file(path) < SMALL_VIDEO_BYTES


class RayExecutor:
    def __init__(self, pipeline: Pipeline) -> None:
        self.pipeline, self.workers = pipeline, Workers(pipeline)
        self.sharing = Sharing("Files", 2 * self.workers.count, is_small, self.workers.stopping.set)

    def find_faces(self, source: Source) -> Iterator[FoundFaces]:
        assert isinstance(source, Path)
        with Tasks(self.workers, source) as tasks:
            if is_photo(read_kind(source)):
                frames = tasks.run(find_in_photo, Excerpt.of_file(source), about=source)
                yield from (replace(found, file=str(source)) for found in frames)
                return
            with Video(source) as video:
                numbers = itertools.count()
                for _, frames in follow_segments(tasks, video, -math.inf, math.inf, about=source):
                    yield from (replace(found, file=str(source), frame=next(numbers)) for found in frames)

    def edit_photo(self, source: Source, output: Path, face_file: FaceFile | None, watch: Watcher | None) -> bytes:
        assert isinstance(source, Path)
        listed = open_photo(source, face_file)[1] if face_file else None
        with Tasks(self.workers, source) as tasks:
            excerpt = Excerpt.of_file(source)
            content, frames = tasks.run(edit_photo, excerpt, output, listed, bool(watch), about="")
        if watch:
            for found in frames:
                watch(replace(found, file=str(source)))
        return content

    def plan_segments(self, tasks: Tasks, work: VideoWork) -> Iterator[tuple[Segment, Plan]]:
        """Whom to change depends on all the frames before, so it is settled here, in order."""
        stretch, numbers = (tasks, work.video, work.start, work.end), itertools.count()
        if self.pipeline.renderer is None:
            yield from ((segment, {}) for segment in share_segments(*stretch))
            return
        followed = follow_segments(*stretch) if work.listed is None else identify_segments(*stretch, work.listed)
        for segment, frames in followed:
            plan: Plan = {}
            for found in frames:
                choices = work.selector.select(replace(found, file=work.selector.name, frame=next(numbers)))
                plan[found.time] = [Choice(replace(face, identity=None), edits) for face, edits in choices]
            if segment.span[1] > work.resume_at:
                yield segment, plan

    def edit_video(self, work: VideoWork) -> Generator[float, None, None]:
        video, writer = work.video, work.writer
        target = Target(writer.path, writer.size_wh, writer.cut.ticks(video.time_base))

        def render(planned: tuple[Segment, Plan]) -> Encoded:
            (span, _, excerpt), plan = planned
            return tasks.run(render_segment, excerpt, span, plan, work.resume_at, target, about=video.path)

        # With the output at fault, the journal is kept, and the same command goes on from it.
        with Tasks(self.workers, writer.path) as tasks:
            for encoded in tasks.map(render, self.plan_segments(tasks, work)):
                if encoded.header != writer.picture.codec_context.extradata:
                    raise FileError(writer.path, "cannot be joined, as a worker's encoder differs from this machine's")
                writer.add(map(unpack_packet, encoded.packets), encoded.edited)
                if encoded.packets:
                    yield float((encoded.packets[-1][0] + target.shift) * video.time_base)


@contextmanager
def open_cluster(pipeline: Pipeline, address: str) -> Iterator[RayExecutor]:
    # A model that is not loaded would travel as its path.
    _ = pipeline.analyser.landmark_model
    if pipeline.analyser.detector_name != "hog":
        _ = pipeline.analyser.detector
    with connect(address):
        yield RayExecutor(pipeline)
