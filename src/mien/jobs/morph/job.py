"""`mien morph`, from photos to a signed file."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path

import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.face_file import FaceFile
from mien.analysis.faceset import choose_face
from mien.core.face import frame_mean_face, outline_jaw
from mien.core.files import draft_of, whole_folder
from mien.core.geometry import invert, square_crop, transform
from mien.core.options import MorphOptions
from mien.core.settings import Progress
from mien.core.system import core_count
from mien.core.threads import map_in_order
from mien.errors import FileError, UsageError, blame
from mien.jobs.batch import Batch, Sharing
from mien.jobs.inputs import Source, expand_folders, find_files, identify_people, open_photo
from mien.jobs.morph.pictures import AlignedFace, Planes, average_faces, schedule_pictures
from mien.jobs.outputs import VIDEO_SUFFIXES, check_free, file_identity
from mien.jobs.sink import load_signer
from mien.media.credentials.manifest import Signer
from mien.media.photo.metadata import Metadata
from mien.media.photo.reader import MOST_PIXELS, Page, Photo
from mien.media.photo.writer import PHOTO_SUFFIXES, convert_to_srgb
from mien.media.sources import is_photo, read_kind

ANIMATIONS = (".gif", ".webp")
MARGINS = np.linspace(2.6, 1.4, 25)  # the picture's side over the face's, widest first
MOST_OVERHANG = 0.01  # of the side; beyond a photo's edge, its last pixels repeat
CORNERS = np.array([[-1, -1], [1, -1], [-1, 1], [1, 1]]) * (0.5 - MOST_OVERHANG)
FACE_SPACE = frame_mean_face(1, 1.0, outline=True)
MIDDLE = np.array([0, -0.12])  # about the tip of the nose, in the face's space

ToPlanes = Callable[[np.ndarray], Planes]  # from (size, size, 3) uint8 RGB


@dataclass(frozen=True, eq=False)
class Portrait:
    """A photo whose face has been found. Its pixels are read again when they are needed."""

    source: Source
    kind: str
    landmarks: np.ndarray  # (68, 2)
    size_wh: tuple[int, int]

    def matrix(self, margin: float, size: int) -> np.ndarray:
        return square_crop(MIDDLE, margin, 0, size) @ FACE_SPACE.matrix(self.landmarks)

    def find_widest_margin(self) -> float:
        for margin in MARGINS:
            corners = transform(invert(self.matrix(margin, 1)), CORNERS)
            if np.all((corners >= -0.5) & (corners <= np.array(self.size_wh) - 0.5)):
                break
        return float(margin)


class Morph:
    def __init__(
        self,
        portraits: list[Portrait],
        read: Callable[[Source], Photo],
        options: MorphOptions,
        signer: Signer,
        progress: Progress,
    ) -> None:
        self.portraits, self.read, self.options, self.signer, self.progress = portraits, read, options, signer, progress
        self.sources = [(each.source, each.kind) for each in portraits if isinstance(each.source, Path)]
        self.inputs = [path for path, _ in self.sources]
        widest = [each.find_widest_margin() for each in portraits]
        self.margin = float(np.quantile(widest, 0.2 if options["average"] else 0))
        self.mean_points = np.mean([self.place_points(each) for each in portraits], axis=0)
        transitions = len(portraits) if options["loop"] else len(portraits) - 1
        self.picture_count = transitions * (options["frames"] - 1) + (0 if options["loop"] else 1)

    def place_points(self, portrait: Portrait) -> np.ndarray:
        return transform(portrait.matrix(self.margin, 1), portrait.landmarks) + 0.5

    def align_faces(self, size: int, to_planes: ToPlanes = lambda rgb: [rgb]) -> Iterator[AlignedFace]:
        def align(portrait: Portrait) -> AlignedFace:
            photo = self.read(portrait.source)
            rgb = next(photo.frames()).canvas.crop(portrait.matrix(self.margin, size), (size, size), sharp=True)
            if (profile := photo.metadata.icc_profile) and photo.pages[0].pixels.shape[2] == 3:
                with blame(str(portrait.source), "has a damaged colour profile", Exception):
                    rgb = convert_to_srgb(Photo([Page(rgb)], metadata=Metadata(icc_profile=profile))).pages[0].pixels
            return AlignedFace(to_planes(rgb), self.place_points(portrait))

        return map_in_order(align, self.portraits, core_count(), 2)

    def draw_pictures(self, faces: Iterator[AlignedFace]) -> Iterator[tuple[Planes, int]]:
        """Each picture of the morph, and how many frames it stays."""
        steps = schedule_pictures(faces, len(self.portraits), self.options)
        drawn = map_in_order(lambda step: (step[0].draw(step[1]), step[2]), steps, core_count(), 2 * core_count())
        with closing(drawn):
            for done, picture in enumerate(drawn, 1):
                yield picture
                self.progress("Morphing", done, self.picture_count)

    def draw_frames(self, faces: Iterator[AlignedFace]) -> Iterator[Planes]:
        return (planes for planes, stay in self.draw_pictures(faces) for _ in range(stay))

    def save(self, photo: Photo, path: Path) -> None:
        self.signer.publish_photo(photo, path, self.options["quality"], self.sources)

    def write(self, output: Path) -> None:
        suffix, size = output.suffix.lower(), self.options["size"]
        if self.options["average"]:
            self.save(Photo([Page(average_faces(self.align_faces(size or 1024), self.mean_points))], "JPEG"), output)
        elif suffix in ANIMATIONS:
            self.write_animation(output, size or 512)
        elif suffix in VIDEO_SUFFIXES:
            self.write_video(output, size or 1024)
        else:
            self.write_folder(output, size or 1024)

    def write_animation(self, output: Path, size: int) -> None:
        if self.picture_count * size**2 > MOST_PIXELS:
            raise UsageError(f"an animation is limited to {MOST_PIXELS // 10**6} megapixels in all; write a video")
        pictures, stays = zip(*self.draw_pictures(self.align_faces(size)), strict=True)
        # Rounded as a running total, since GIF counts in hundredths of a second.
        delays = np.diff(np.rint(np.cumsum([0, *stays]) * 100 / self.options["fps"])) * 10
        timed = zip(pictures, delays.tolist(), strict=True)
        pages = [Page(planes[0], None, delay, face=size * self.mean_points) for planes, delay in timed]
        self.save(Photo(pages, "JPEG", loop=0), output)

    def write_folder(self, output: Path, size: int) -> None:
        with whole_folder(output, self.inputs) as folder:
            frames = enumerate(self.draw_frames(self.align_faces(size)))
            files = ((Photo([Page(planes[0])]), folder / f"{number:05d}.png") for number, planes in frames)
            for _ in map_in_order(lambda file: self.save(*file), files, core_count(), core_count()):
                pass

    def write_video(self, output: Path, size: int) -> None:
        from mien.media.video.clip_writer import convert_to_planes, write_clip
        from mien.media.video.container import VIDEO_ERRORS
        from mien.media.video.encoders import VIDEO_SUFFIXES

        wrapper, frames = (
            VIDEO_SUFFIXES[output.suffix.lower()],
            self.draw_frames(self.align_faces(size, convert_to_planes)),
        )
        with draft_of(output, self.inputs) as unsigned, draft_of(output) as signed:
            with blame(output, "cannot be written", *VIDEO_ERRORS):
                write_clip(unsigned, wrapper, frames, size, self.options["fps"], self.options["quality"])
            with unsigned.open("rb") as file:
                self.signer.publish(file, wrapper.muxer, signed, output, self.sources)


def check_morph(sources: Sequence[Source], output: Path, options: MorphOptions) -> None:
    allowed = tuple(PHOTO_SUFFIXES) if options["average"] else (*VIDEO_SUFFIXES, *ANIMATIONS, "")
    if output.suffix.lower() not in allowed:
        raise UsageError(f"{output}: this can be written as {' '.join(each or 'or a folder' for each in allowed)}")
    if output.suffix.lower() == ".gif" and options["fps"] > 50:
        raise UsageError("browsers slow down a GIF of more than 50 frames a second")
    if (options["size"] or 0) % 2:
        raise UsageError("size must be even")
    if len(sources) < 2 and not options["average"]:
        raise UsageError("a morph needs at least two photos")
    if output.suffix:
        check_free(output, options["overwrite"], {file_identity(each) for each in find_files(sources)})


def morph_faces(given: Sequence[Source], output: Path, options: MorphOptions) -> None:
    analyser, batch, average = FaceAnalyser(device=options["device"]), Batch(options), options["average"]
    sources = expand_folders(given, batch)
    count = len(sources) + len(batch.failures)
    if not average:
        batch.raise_failures([], count)
    check_morph(sources, output, options)
    made = "averaged" if average else "morphed"
    signer = load_signer([f"Faces {made} on points placed by {analyser.landmark_model.citation}"], options)
    only = identify_people(options["only"], analyser)
    face_file = None if options["faces"] is None else FaceFile(Path(options["faces"]))
    read = lru_cache(2)(partial(open_photo, face_file=face_file))  # so that a pair is decoded once

    def find_portrait(source: Source, progress: Progress) -> Iterator[Portrait]:
        if not is_photo(kind := read_kind(source) if isinstance(source, Path) else "PNG"):
            raise FileError(str(source), "is a video, and a morph is made from photos")
        photo, listed = read(source)
        canvas = next(photo.frames()).canvas
        faces = analyser.faces(canvas) if listed is None else listed.get(0, [])
        face = choose_face(Path(str(source)), canvas, faces, analyser, only)
        yield Portrait(source, kind, outline_jaw(face.landmarks), canvas.size_wh)

    portraits = list(batch.run(find_portrait, sources, Sharing("Finding faces", core_count())))
    # A mean is as good without one photo, but a morph would not be the one asked for.
    if not (average and portraits):
        batch.raise_failures([], count)
    Morph(portraits, lambda source: read(source)[0], options, signer, batch.progress).write(output)
    batch.announce(output)
    batch.raise_failures([output], count)
