"""One file's walk: read, follow faces, edit, write and sign."""

import hashlib
import itertools
import logging
import math
import os
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.face_file import FaceFile, FoundFaces
from mien.analysis.track import AnyFrame, faces_in
from mien.core.face import Face
from mien.core.geometry import scaling, transform
from mien.core.settings import EditSettings, Progress, no_progress
from mien.core.threads import core_count, in_order, prefetched
from mien.editing.editor import Memory, Painter, SeveralPeopleError, Work
from mien.editing.upscaler import Upscaler
from mien.errors import FileError, NoFaceError, blame
from mien.jobs.outputs import Job
from mien.media.canvas import Frame
from mien.media.credentials.manifest import Signer
from mien.media.photo.reader import Photo, read_photo
from mien.media.photo.writer import check_fits

if TYPE_CHECKING:
    from mien.media.video.reader import Video
    from mien.media.video.writer import VideoWriter

log = logging.getLogger(__name__)

PIXELS_PER_BATCH, MOST_PER_BATCH = 2**23, 8  # frames, among which a still face shares one patch
MOST_EDITING_THREADS = 4  # more would only wait for faces to be followed
SMALL_PHOTO_BYTES = 12 * 2**20


@dataclass
class Tally:
    seen: bool = False
    chosen: bool = False
    edited: bool = False

    def require_edit(self, source: Path | str) -> None:
        if self.edited:
            return
        if self.chosen:
            raise NoFaceError(source, "shows faces, but too hidden or too far turned to be changed")
        if self.seen:
            raise NoFaceError(source, "shows faces, but none to change; --only PHOTO or --all chooses others")
        raise NoFaceError(source, "shows no face")


@dataclass(frozen=True)
class Pipeline:
    painter: Painter | None
    analyser: FaceAnalyser
    settings: EditSettings
    signer: Signer
    face_file: FaceFile | None = None
    upscaler: Upscaler | None = None  # works first, so that faces are painted at the larger size
    watcher: Callable[[FoundFaces], None] | None = None  # is told the faces of every frame

    @property
    def scale(self) -> int:
        return self.upscaler.scale if self.upscaler else 1

    def with_faces(self, frames: Iterable[AnyFrame], source: Path | None) -> Iterator[tuple[AnyFrame, list[Face]]]:
        if self.face_file is None or source is None:
            return faces_in(frames, self.analyser)
        listed, matrix = self.face_file.frames_of(source), scaling(self.scale, self.scale)

        def placed(face: Face) -> Face:
            box = transform(matrix, face.box.reshape(2, 2)).ravel()
            return replace(face, box=box, landmarks=transform(matrix, face.landmarks))

        return ((frame, [placed(face) for face in listed.get(frame.index, [])]) for frame in frames)

    def choose(self, frame: Frame, faces: list[Face], source: Path | None, memory: Memory, tally: Tally) -> list[Work]:
        assert self.painter
        if self.watcher:
            self.watcher(FoundFaces(str(source), frame.index, frame.time, faces))
        try:
            work = self.painter.choose(frame.canvas, faces, memory)
        except SeveralPeopleError:
            raise FileError(
                source or "the picture", "shows several people; choose with --only PHOTO or --all"
            ) from None
        tally.seen |= bool(work)
        tally.chosen |= any(edits for _, _, edits in work)
        return work

    def edited(
        self, frames: Iterable[AnyFrame], source: Path | None, tally: Tally, threads: int = 1
    ) -> Generator[AnyFrame, None, None]:
        """Faces are followed on this thread and edited on others."""
        if (painter := self.painter) is None:
            tally.edited = True
            yield from frames
            return
        memory = Memory()
        followed = self.with_faces(frames, source)

        def batches() -> Iterator[tuple[list[AnyFrame], list[Work]]]:
            for first in followed:
                count = min(max(PIXELS_PER_BATCH // math.prod(first[0].canvas.size_wh), 1), MOST_PER_BATCH)
                batch = [first, *itertools.islice(followed, count - 1)]
                work = [each for frame, faces in batch for each in self.choose(frame, faces, source, memory, tally)]
                yield [frame for frame, _ in batch], work

        for done, changed in in_order(
            lambda batch: (batch[0], painter.apply(batch[1])), batches(), threads, threads + 1
        ):
            tally.edited |= changed
            yield from done

    def edited_photo(self, photo: Photo, source: Path | None) -> Photo:
        """`photo` itself may be changed."""
        if self.upscaler:
            photo = photo.enlarged(self.scale, self.upscaler.fill, source or "the picture")
        if self.upscaler or (self.painter and self.painter.repairs):
            photo = replace(photo, coding={"lossless": photo.coding["lossless"]} if photo.format == "WEBP" else {})
        tally = Tally()
        for _ in self.edited(photo.frames(), source, tally):
            pass
        tally.require_edit(source or "the picture")
        return photo

    def save_photo(self, photo: Photo, output: Path, source: Path | None) -> None:
        self.signer.publish_photo(photo, output, self.settings.quality, [(source, photo.format)] if source else [])

    def edit_photo(self, source: Path, output: Path) -> None:
        if self.settings.start is not None or self.settings.end is not None:
            raise FileError(source, "is a photo or an animation, and only video can be cut")
        photo = read_photo(source)
        check_fits(photo, output, self.scale)
        self.save_photo(self.edited_photo(photo, source), output, source)

    def job_digest(self, source: Path) -> str:
        """Changes with anything that would change the frames."""
        stat, models = source.stat(), [self.upscaler and self.upscaler.model.digest]
        if self.painter:
            models += [self.analyser.detector.digest, self.analyser.landmarker.model.digest, self.painter.digest]
        file = (source.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        digest = hashlib.sha256(
            ascii((version("mien"), version("av"), file, models, self.scale, self.settings)).encode()
        )
        digest.update(self.face_file.path.read_bytes() if self.face_file else b"")
        digest.update(os.urandom(8) if self.watcher else b"")  # resuming would keep frames from it
        return digest.hexdigest()

    def write_frames(
        self,
        video: "Video",
        writer: "VideoWriter",
        start: float,
        end: float,
        tally: Tally,
        report: Callable[[float], None],
    ) -> None:
        frames = video.frames(start, end, numbered=self.face_file is not None)
        if upscaler := self.upscaler:
            frames = (video.enlarged(frame, upscaler.fill) for frame in frames)
        threads = min(core_count(), MOST_EDITING_THREADS)
        # The encoder often makes its caller wait, and the next frames should not wait with it.
        with closing(prefetched(self.edited(frames, video.path, tally, threads), MOST_PER_BATCH)) as edited:
            for frame in edited:
                writer.write(frame, tally.edited)
                report(frame.time)

    def edit_video(self, source: Path, kind: str, output: Path, progress: Progress) -> None:
        # Photos do not pay for loading FFmpeg.
        import sqlite3

        from mien.media.video.container import VIDEO_ERRORS
        from mien.media.video.encoders import VIDEO_SUFFIXES
        from mien.media.video.journal import Journal
        from mien.media.video.reader import Video
        from mien.media.video.side_streams import Cut
        from mien.media.video.writer import VideoWriter

        settings = self.settings
        with Video(source, self.scale) as video, blame(output, "cannot be written", sqlite3.Error, *VIDEO_ERRORS):
            cut = Cut(video.begins + (settings.start or -math.inf), video.begins + (settings.end or math.inf))
            first, last = max(cut.start, video.begins), min(cut.end, video.begins + (video.seconds or math.inf))
            if first >= last:
                raise FileError(source, f"ends at {video.seconds:g} s, before the start that was asked for")
            output.parent.mkdir(parents=True, exist_ok=True)
            with Journal(output, self.job_digest(source), lost_cause=source) as journal:
                tally = Tally(edited=journal.edited)
                with VideoWriter(video, output, journal, cut, settings) as writer:
                    start = writer.begin()
                    if start > cut.start:
                        log.info("%s: resuming at %.1f s", source, start)
                    length = last - first if last < math.inf else None
                    self.write_frames(
                        video, writer, start, cut.end, tally, lambda time: progress(source.name, time - first, length)
                    )
                    tally.require_edit(source)
                    writer.finish()
                with journal.draft.open("rb") as unsigned:
                    muxer = VIDEO_SUFFIXES[output.suffix.lower()].muxer
                    self.signer.publish(unsigned, muxer, journal.signed, output, [(source, kind)])

    def attempt(self, job: Job, progress: Progress = no_progress) -> Path | FileError:
        try:
            if job.writes_photo:
                self.edit_photo(job.source, job.output)
            else:
                self.edit_video(job.source, job.kind, job.output, progress)
        except FileError as error:
            return error.with_traceback(None)  # which would hold on to the pixels
        except MemoryError:
            return FileError(job.source, "needs more memory than is free")
        return job.output

    def run_all(self, jobs: list[Job], progress: Progress) -> list[Path | FileError]:
        """Small photos share the cores. A video fills them by itself, and a huge photo fills the memory."""
        results: dict[Job, Path | FileError] = {}
        most_bytes = SMALL_PHOTO_BYTES / self.scale**2
        small = [job for job in jobs if job.writes_photo and job.source.stat().st_size < most_bytes]
        for job, result in zip(small, in_order(self.attempt, small, core_count(), 2 * core_count()), strict=True):
            results[job] = result
            progress("Photos", len(results), len(small))
        return [results.get(job) or self.attempt(job, progress) for job in jobs]
