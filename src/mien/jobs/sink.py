"""The end of an edit: its frames become a signed file, or go back to the program that gave them."""

import hashlib
import logging
import math
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mien.analysis.face_file import FaceFile
from mien.core.files import make_folder
from mien.core.settings import Progress
from mien.editing.selector import Selector, Watcher
from mien.errors import FileError, blame
from mien.jobs.executor import Executor, VideoWork
from mien.jobs.inputs import HeldPicture, list_faces, open_photo
from mien.jobs.outputs import Job
from mien.media.credentials.manifest import Signer
from mien.media.photo.in_memory import Picture, unwrap_picture
from mien.media.photo.writer import PHOTO_SUFFIXES

log = logging.getLogger(__name__)


def load_signer(alterations: Sequence[str], options: Mapping[str, Any]) -> Signer:
    certificate, key = (None if options.get(name) is None else Path(options[name]) for name in ("certificate", "key"))
    return Signer(alterations, certificate, key, overwrite=options["overwrite"])


@dataclass(frozen=True)
class Sink:
    """What stays on the machine that gives the command."""

    executor: Executor
    signer: Signer
    start: float | None = None  # in seconds of a video
    end: float | None = None
    face_file: FaceFile | None = None
    watch: Watcher | None = None

    def write(self, job: Job, progress: Progress) -> Path | Picture:
        source, output = job.source, job.output
        if output and isinstance(source, Path) and output.suffix.lower() not in PHOTO_SUFFIXES:
            self.write_video(source, job.kind, output, progress)
            return output
        if self.start is not None or self.end is not None:
            raise FileError(str(source), "is a photo or an animation, and only video can be cut")
        if output is None:
            assert isinstance(source, HeldPicture)
            photo, listed = open_photo(source, self.face_file)
            return unwrap_picture(
                source.picture, self.executor.pipeline.edit_photo(photo, source.name, listed, self.watch)
            )
        content = self.executor.edit_photo(source, output, self.face_file, self.watch)
        self.signer.publish_content(content, output, [(source, job.kind)] if isinstance(source, Path) else [])
        return output

    def digest_job(self, source: Path) -> str:
        """Changes with anything that would change the frames."""
        stat = source.stat()
        file = source.resolve(), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns
        faces = self.face_file and hashlib.sha256(self.face_file.path.read_bytes()).digest()
        options = self.executor.pipeline.digest, self.start, self.end
        return hashlib.sha256(ascii((version("mien"), version("av"), file, faces, options)).encode()).hexdigest()

    def write_video(self, source: Path, kind: str, output: Path, progress: Progress) -> None:
        # Photos do not pay for loading FFmpeg.
        from mien.media.video.container import VIDEO_ERRORS
        from mien.media.video.encoders import VIDEO_SUFFIXES
        from mien.media.video.journal import Journal
        from mien.media.video.reader import Video
        from mien.media.video.side_streams import Cut
        from mien.media.video.writer import VideoWriter

        pipeline = self.executor.pipeline
        selector = Selector(pipeline.selection, str(source), self.watch)
        with Video(source, pipeline.scale) as video, blame(output, "cannot be written", *VIDEO_ERRORS):
            cut = Cut(video.begins + (self.start or -math.inf), video.begins + (self.end or math.inf))
            first, last = max(cut.start, video.begins), min(cut.end, video.begins + (video.seconds or math.inf))
            if first >= last:
                raise FileError(source, f"ends at {video.seconds:g} s, before the start that was asked for")
            listed = list_faces(self.face_file, source, video.canvas(video.first, 1).size_wh)
            make_folder(output.parent, [source])
            with Journal(output, self.digest_job(source), lost_cause=source) as journal:
                with VideoWriter(video, output, journal, cut, pipeline.encoding) as writer:
                    if (resume_at := writer.begin()) > cut.start:
                        log.info("%s: resuming at %.1f s", source, resume_at)
                    # Only following the earlier frames again gives the tracks and verdicts of an unbroken run.
                    start = cut.start if pipeline.selection.needs_history else resume_at
                    work = VideoWork(video, writer, listed, selector, start, resume_at, cut.end)
                    with closing(self.executor.edit_video(work)) as times:
                        for time in times:
                            progress(source.name, time - first, last - first if last < math.inf else None)
                    if not writer.edited:
                        raise selector.explain_no_change()
                    writer.finish()
                with journal.draft.open("rb") as unsigned:
                    muxer = VIDEO_SUFFIXES[output.suffix.lower()].muxer
                    self.signer.publish(unsigned, muxer, journal.signed, output, [(source, kind)])
