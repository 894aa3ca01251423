"""The pipeline whose pixels are worked on by a cluster. Choosing faces, muxing and signing stay on this machine."""

import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.face_file import FoundFaces
from mien.cluster.excerpts import Excerpt
from mien.cluster.following import Segment, as_listed, followed, found_in, shipped
from mien.cluster.tasks import Encoded, Plan, Unsigned, edit_photo, edits_of, paint, parts_of
from mien.cluster.workers import Tasks, Workers, ahead, connected
from mien.core.settings import EditSettings, Progress
from mien.editing.editor import Memory
from mien.errors import FileError
from mien.jobs.outputs import Job
from mien.jobs.pipeline import Pipeline, Tally
from mien.media.canvas import Frame
from mien.media.photo.writer import PHOTO_SUFFIXES
from mien.media.sources import media_kind
from mien.media.video.journal import packet_of
from mien.media.video.reader import Video
from mien.media.video.writer import VideoWriter

SMALL_VIDEO_BYTES = 32 * 2**20


def is_small(path: Path) -> bool:
    """Small files share the cluster. A large video fills it by itself."""
    return path.suffix.lower() in PHOTO_SUFFIXES or not path.is_file() or path.stat().st_size < SMALL_VIDEO_BYTES


@dataclass(frozen=True)
class Driver(Pipeline):
    workers: Workers = field(kw_only=True)

    def edit_photo(self, source: Path, output: Path) -> None:
        listed = self.face_file.frames_of(source) if self.face_file else None
        with Tasks(self.workers, source) as tasks:
            task = tasks.start(edit_photo, Excerpt.of_file(source), output, listed, self.watcher is not None)
            content, found = tasks.result(task)
        for each in found:
            assert self.watcher
            self.watcher(replace(each, file=str(source)))
        self.signer.publish_content(content, output, [(source, media_kind(source))])

    def plans(
        self, tasks: Tasks, video: Video, start: float, end: float, tally: Tally
    ) -> Iterator[tuple[Segment, Plan]]:
        """Whom to change depends on all the frames before, so it is settled here, in order."""
        if self.painter is None:
            yield from ((segment, {}) for segment in shipped(tasks, video, start, end))
            return
        if self.face_file:
            segments = as_listed(tasks, video, start, end, self.face_file.frames_of(video.path))
        else:
            segments = followed(tasks, video, start, end, quiet=True)
        memory, edits, numbers = Memory(), edits_of(self.painter), itertools.count()
        for segment, sightings in segments:
            plan: Plan = {}
            for time, faces in sightings:
                frame = Frame(None, next(numbers), time)  # type: ignore[arg-type]
                work = self.choose(frame, faces, video.path, memory, tally)
                plan[time] = [(replace(face, identity=None), [*map(edits.index, chosen)]) for _, face, chosen in work]
            yield segment, plan

    def write_frames(
        self, video: Video, writer: VideoWriter, start: float, end: float, tally: Tally, report: Callable[[float], None]
    ) -> None:
        shift = writer.cut.ticks(video.time_base)
        # With the output at fault, the journal is kept, and the same command goes on from it.
        with Tasks(self.workers, writer.path) as tasks:
            started = (
                tasks.start(paint, segment.excerpt, segment.span, plan, writer.path, shift)
                for segment, plan in self.plans(tasks, video, start, end, tally)
            )
            for task in ahead(started, 2 * self.workers.count):
                encoded: Encoded = tasks.result(task, about=video.path)
                if encoded.header != writer.picture.codec_context.extradata:
                    raise FileError(writer.path, "cannot be joined, as a worker's encoder differs from this machine's")
                tally.edited |= encoded.edited
                writer.add(map(packet_of, encoded.packets), tally.edited)
                if encoded.packets:
                    report(float(((encoded.packets[-1][0] or 0) + shift) * video.time_base))

    def run_all(self, jobs: list[Job], progress: Progress) -> list[Path | FileError]:
        results: dict[Job, Path | FileError] = {}
        small = [job for job in jobs if len(jobs) > 1 and is_small(job.source)]
        with closing(self.workers.each(self.attempt, small)) as attempts:
            for job, result in zip(small, attempts, strict=True):
                results[job] = result
                progress("Files", len(results), len(small))
        return [results.get(job) or self.attempt(job, progress) for job in jobs]


@contextmanager
def spread(pipeline: Pipeline, address: str) -> Iterator[Driver]:
    # A model that is not loaded would travel as its path.
    _ = pipeline.analyser.landmark_model, pipeline.analyser.detector_name == "hog" or pipeline.analyser.detector
    with connected(address):
        yield Driver(**parts_of(pipeline), workers=Workers(pipeline))


def spread_finding(
    paths: Sequence[Path], analyser: FaceAnalyser, address: str
) -> Generator[tuple[Path, Iterable[FoundFaces] | FileError], None, None]:
    """Each file with its faces, in order."""
    with spread(Unsigned(None, analyser, EditSettings(), None), address) as driver:  # type: ignore[arg-type]

        def find(path: Path) -> Iterable[FoundFaces] | FileError:
            found = found_in(driver.workers, path)
            try:
                return list(found) if len(paths) > 1 and is_small(path) else found
            except FileError as error:
                return error

        with closing(driver.workers.each(find, paths)) as results:
            yield from zip(paths, results, strict=True)
