"""`mien morph`, from photos to a signed file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.face_file import FaceFile
from mien.analysis.faceset import intended_face
from mien.core.face import mean_face_framing
from mien.core.files import draft_of, whole_folder
from mien.core.geometry import inverse, square_crop, transform
from mien.core.settings import MorphSettings, Progress
from mien.core.threads import core_count, in_order
from mien.errors import BatchError, FileError, UsageError, blame
from mien.jobs.morph.pictures import Likeness, Planes, mean_face, moments
from mien.jobs.outputs import VIDEO_SUFFIXES
from mien.media.credentials.manifest import Signer
from mien.media.photo.metadata import Metadata
from mien.media.photo.reader import MOST_PIXELS, Page, Photo, read_photo
from mien.media.photo.writer import PHOTO_SUFFIXES, in_srgb
from mien.media.sources import is_photo, media_kind

ANIMATIONS = (".gif", ".webp")
MARGINS = np.linspace(2.6, 1.4, 25)  # the picture's side over the face's, widest first
MOST_OVERHANG = 0.01  # of the side; beyond a photo's edge, its last pixels repeat
FACE_SPACE = mean_face_framing(1, 1.0, outline=True)
MIDDLE = np.array([0, -0.12])  # about the tip of the nose, in the face's space


@dataclass(frozen=True, eq=False)
class Sitting:
    """A photo whose face has been found. Its pixels are read again when they are needed."""

    path: Path
    kind: str
    landmarks: np.ndarray
    size_wh: tuple[int, int]

    def matrix(self, margin: float, size: int) -> np.ndarray:
        return square_crop(MIDDLE, margin, 0, size) @ FACE_SPACE.matrix(self.landmarks)

    def widest_margin(self) -> float:
        for margin in MARGINS:
            corners = transform(
                inverse(self.matrix(margin, 1)), np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]]) * (0.5 - MOST_OVERHANG)
            )
            if np.all((corners >= -0.5) & (corners <= np.array(self.size_wh) - 0.5)):
                break
        return float(margin)


class MorphJob:
    def __init__(
        self,
        paths: Sequence[Path],
        only: list[np.ndarray],
        face_file: FaceFile | None,
        analyser: FaceAnalyser,
        settings: MorphSettings,
        progress: Progress,
    ) -> None:
        self.only, self.face_file, self.analyser, self.settings, self.progress = (
            only,
            face_file,
            analyser,
            settings,
            progress,
        )
        self.read = lru_cache(2)(read_photo)  # so that a pair is decoded once
        self.sittings: list[Sitting] = []
        self.failures: list[FileError] = []
        for done, result in enumerate(in_order(self.seated, paths, core_count(), core_count()), 1):
            (self.failures if isinstance(result, FileError) else self.sittings).append(result)  # type: ignore[arg-type]
            progress("Finding faces", done, len(paths))
        # A mean is as good without one photo, but a morph would not be the one asked for.
        if self.failures and not (settings.average and self.sittings):
            raise self.failures[0] if len(self.failures) == 1 else BatchError(self.failures, [], len(paths))
        widest = [each.widest_margin() for each in self.sittings]
        self.margin = float(np.quantile(widest, 0.2 if settings.average else 0))

    def seated(self, path: Path) -> Sitting | FileError:
        try:
            if not is_photo(kind := media_kind(path)):
                raise FileError(path, "is a video, and a morph is made from photos")
            canvas = next(self.read(path).frames()).canvas
            faces = self.face_file.frames_of(path).get(0, []) if self.face_file else self.analyser.faces(canvas)
            return Sitting(
                path, kind, intended_face(path, canvas, faces, self.analyser, self.only).landmarks, canvas.size_wh
            )
        except FileError as error:
            return error.with_traceback(None)

    def points(self, sitting: Sitting) -> np.ndarray:
        return transform(sitting.matrix(self.margin, 1), sitting.landmarks) + 0.5

    def likenesses(self, size: int, as_planes: Callable[[np.ndarray], Planes]) -> Iterator[Likeness]:
        def framed(sitting: Sitting) -> Likeness:
            photo = self.read(sitting.path)
            rgb = next(photo.frames()).canvas.crop(sitting.matrix(self.margin, size), (size, size), sharp=True)
            if photo.metadata.icc_profile and photo.pages[0].pixels.shape[2] == 3:
                with blame(sitting.path, "has a damaged colour profile", Exception):
                    rgb = (
                        in_srgb(Photo([Page(rgb)], metadata=Metadata(icc_profile=photo.metadata.icc_profile)))
                        .pages[0]
                        .pixels
                    )
            return Likeness(as_planes(rgb), self.points(sitting))

        return in_order(framed, self.sittings, core_count(), 2)

    def pictures(
        self, size: int, as_planes: Callable[[np.ndarray], Planes] = lambda rgb: [rgb]
    ) -> Iterator[tuple[Planes, int]]:
        """Each picture of the morph, and how many frames it stays."""
        steps = moments(self.likenesses(size, as_planes), len(self.sittings), self.settings)
        with closing(
            in_order(lambda step: (step[0].at(step[1]), step[2]), steps, core_count(), 2 * core_count())
        ) as drawn:
            for done, picture in enumerate(drawn, 1):
                yield picture
                self.progress("Morphing", done, self.picture_count)

    @property
    def picture_count(self) -> int:
        return (len(self.sittings) - 1 + self.settings.loop) * (self.settings.frames - 1) + (not self.settings.loop)

    def write(self, output: Path, signer: Signer) -> None:
        settings, suffix = self.settings, output.suffix.lower()
        size, sources = (
            settings.size or (512 if suffix in ANIMATIONS and not settings.average else 1024),
            [(each.path, each.kind) for each in self.sittings],
        )

        def save(photo: Photo, path: Path) -> None:
            signer.publish_photo(photo, path, settings.quality, sources)

        if settings.average:
            mean_points = np.mean([self.points(each) for each in self.sittings], axis=0)
            save(Photo([Page(mean_face(self.likenesses(size, lambda rgb: [rgb]), mean_points))], "JPEG"), output)
        elif suffix in ANIMATIONS:
            if self.picture_count * size**2 > MOST_PIXELS:
                raise UsageError(f"an animation is limited to {MOST_PIXELS // 10**6} megapixels in all; write a video")
            pictures = list(self.pictures(size))
            # Rounded as a running total, since GIF counts in hundredths of a second.
            delays = np.diff(np.rint(np.cumsum([0, *(stay for _, stay in pictures)]) * 100 / settings.fps)) * 10
            save(
                Photo(
                    [
                        Page(planes[0], None, delay)
                        for (planes, _), delay in zip(pictures, delays.tolist(), strict=True)
                    ],
                    "JPEG",
                    loop=0,
                ),
                output,
            )
        elif suffix in VIDEO_SUFFIXES:
            self.write_video(output, size, signer, sources)
        else:
            with whole_folder(output) as folder:
                frames = (planes[0] for planes, stay in self.pictures(size) for _ in range(stay))
                for _ in in_order(
                    lambda each: save(Photo([Page(each[1])]), folder / f"{each[0]:05d}.png"),
                    enumerate(frames),
                    core_count(),
                    core_count(),
                ):
                    pass

    def write_video(self, output: Path, size: int, signer: Signer, sources: list[tuple[Path, str]]) -> None:
        from mien.media.video.clip_writer import video_planes, write_clip
        from mien.media.video.container import VIDEO_ERRORS
        from mien.media.video.encoders import VIDEO_SUFFIXES

        wrapper = VIDEO_SUFFIXES[output.suffix.lower()]
        frames = (planes for planes, stay in self.pictures(size, video_planes) for _ in range(stay))
        with (
            draft_of(output) as unsigned,
            draft_of(output) as signed,
            blame(output, "cannot be written", *VIDEO_ERRORS),
        ):
            write_clip(unsigned, wrapper, frames, size, self.settings.fps, self.settings.quality)
            with unsigned.open("rb") as file:
                signer.publish(file, wrapper.muxer, signed, output, sources)


def check_morph_output(output: Path, count: int, settings: MorphSettings) -> None:
    allowed = tuple(PHOTO_SUFFIXES) if settings.average else (*VIDEO_SUFFIXES, *ANIMATIONS, "")
    if output.suffix.lower() not in allowed:
        raise UsageError(f"{output}: this can be written as {' '.join(each or 'or a folder' for each in allowed)}")
    if output.suffix.lower() == ".gif" and settings.fps > 50:
        raise UsageError("browsers slow down a GIF of more than 50 frames a second")
    if count < 2 and not settings.average:
        raise UsageError("a morph needs at least two photos")
