"""The parts of an edit, joined: a source of faces, a selector and a renderer. A sink takes the frames that come out.

    frames -> find_faces -> (frame, faces) -> Selector -> (frame, choices) -> render -> (frame, changed) -> sink

One machine runs them in a row. A cluster finds faces and renders on its workers, and selects on its driver. The web
preview gives them one small picture and its faces.
"""

import itertools
import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.face_file import FoundFaces
from mien.analysis.track import AnyFrame, track_faces
from mien.core.face import SURE, Face
from mien.core.geometry import scaling, transform
from mien.core.settings import Encoding
from mien.core.threads import map_in_order
from mien.editing.renderer import Renderer, Work
from mien.editing.selector import Choice, Selection, Selector, Watcher
from mien.editing.upscaler import Upscaler
from mien.media.canvas import Frame
from mien.media.photo.reader import Photo
from mien.media.photo.writer import check_fits, serialise_photo

if TYPE_CHECKING:
    from mien.media.video.reader import Video, VideoFrame

PIXELS_PER_BATCH, MOST_PER_BATCH = 2**23, 8  # frames, among which a still face shares one patch

Listed = dict[int, list[Face]]  # by frame, in pixels of the source


def describe_frame(name: object, frame: Frame, faces: list[Face]) -> FoundFaces:
    return FoundFaces(str(name), frame.index, frame.time, faces, frame.canvas.size_wh)


def scale_face(face: Face, scale: int) -> Face:
    matrix = scaling(scale, scale)
    box = transform(matrix, face.box.reshape(2, 2)).ravel()
    return replace(face, box=box, landmarks=transform(matrix, face.landmarks))


@dataclass(frozen=True)
class Pipeline:
    """A command's models and rules. It holds no key and no path, so that it can be sent to other machines."""

    analyser: FaceAnalyser
    selection: Selection = field(default_factory=Selection)
    renderer: Renderer | None = None  # without one, faces are not looked for
    upscaler: Upscaler | None = None  # works first, so that faces are painted at the larger size
    encoding: Encoding = field(default_factory=Encoding)

    @property
    def scale(self) -> int:
        return self.upscaler.scale if self.upscaler else 1

    @property
    def alterations(self) -> list[str]:
        return [text for part in (self.upscaler, self.renderer) if part for text in part.alterations]

    @property
    def digest(self) -> str:
        """Changes with anything that would change the frames."""
        facts = [*self.alterations, self.encoding]
        if self.renderer:
            facts += [self.analyser.detector.digest, self.analyser.landmarker.model.digest]
            facts += [self.selection.digest, self.renderer.digest]
        return ascii(facts)

    def read_video(self, video: "Video", start: float, end: float, *, numbered: bool) -> Iterator["VideoFrame"]:
        for frame in video.frames(start, end, numbered=numbered):
            yield video.enlarge(frame, self.upscaler.fill) if self.upscaler else frame

    def find_faces(
        self, frames: Iterable[AnyFrame], listed: Listed | None = None, known: Sequence[Face] | None = None
    ) -> Iterator[tuple[AnyFrame, list[Face]]]:
        """The faces that are `listed`, or else the tracker's, with the identities that the selection needs."""
        if listed is None:
            followed = track_faces(frames, self.analyser, known)
        else:
            followed = (
                (each, [scale_face(face, self.scale) for face in listed.get(each.index, [])]) for each in frames
            )
        for frame, faces in followed:
            if self.selection.needs_identities:
                identify = self.analyser.identify
                faces = [identify(frame.canvas, face) if face.confidence >= SURE else face for face in faces]
            yield frame, faces

    def describe_frames(
        self, name: object, frames: Iterable[Frame], listed: Listed | None = None, known: Sequence[Face] | None = None
    ) -> Iterator[FoundFaces]:
        """As `find_faces`, without the pixels."""
        return (describe_frame(name, frame, faces) for frame, faces in self.find_faces(frames, listed, known))

    def choose_faces(
        self, frames: Iterable[AnyFrame], listed: Listed | None, selector: Selector
    ) -> Iterator[tuple[AnyFrame, list[Choice]]]:
        if self.renderer is None:
            return ((frame, []) for frame in frames)
        followed = self.find_faces(frames, listed)
        return ((frame, selector.select(describe_frame(selector.name, frame, faces))) for frame, faces in followed)

    def render(
        self, chosen: Iterator[tuple[AnyFrame, list[Choice]]], threads: int = 1
    ) -> Generator[tuple[AnyFrame, bool], None, None]:
        """Each frame, painted on other threads, and whether it or one near it has changed."""
        if (renderer := self.renderer) is None:
            yield from ((frame, True) for frame, _ in chosen)
            return

        def gather_batches() -> Iterator[list[tuple[AnyFrame, list[Choice]]]]:
            for first in chosen:
                count = min(max(PIXELS_PER_BATCH // math.prod(first[0].canvas.size_wh), 1), MOST_PER_BATCH)
                yield [first, *itertools.islice(chosen, count - 1)]

        def render_batch(batch: list[tuple[AnyFrame, list[Choice]]]) -> list[tuple[AnyFrame, bool]]:
            work: list[Work] = []
            for frame, choices in batch:
                for face, edits in choices:
                    work += [(canvas, placed, edits) for canvas, placed in frame.canvas.split_fields(face)]
            changed = renderer.render(work)
            return [(frame, changed) for frame, _ in batch]

        for batch in map_in_order(render_batch, gather_batches(), threads, threads + 1):
            yield from batch

    def edit_photo(self, photo: Photo, name: str, listed: Listed | None = None, watch: Watcher | None = None) -> Photo:
        """`photo` itself may be changed."""
        if self.upscaler:
            photo = photo.enlarge(self.scale, self.upscaler.fill, name)
        if self.upscaler or (self.renderer and self.renderer.repairs):
            photo = replace(photo, coding={"lossless": photo.coding["lossless"]} if photo.format == "WEBP" else {})
        selector = Selector(self.selection, name, watch)
        changes = [changed for _, changed in self.render(self.choose_faces(photo.frames(), listed, selector))]
        if not any(changes):
            raise selector.explain_no_change()
        return photo

    def encode_photo(
        self, photo: Photo, name: str, output: Path, listed: Listed | None, watch: Watcher | None
    ) -> bytes:
        """Edited, as the content of an unsigned file in the format of `output`."""
        check_fits(photo, output, self.scale)
        return serialise_photo(self.edit_photo(photo, name, listed, watch), output, self.encoding.quality)
