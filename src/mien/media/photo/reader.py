"""Reading a photo or an animation, as its file holds it."""

import io
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageMode, JpegImagePlugin, UnidentifiedImageError
from PIL.ExifTags import Base

from mien.errors import FileError, blame
from mien.media.canvas import Canvas, Fill, Frame
from mien.media.photo import heif, jpeg, tiff
from mien.media.photo.boxes import Container, read_container
from mien.media.photo.gain_map import GainMap
from mien.media.photo.metadata import Metadata, read_metadata
from mien.media.photo.unsupported import refuse_unsupported

MOST_PIXELS = 300_000_000  # over all the frames of an animation
STRIP_PIXELS = 2**17
PHOTO_FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF")
DECODING_ERRORS = (Exception,)  # on a damaged file, decoders raise errors of every kind
# Signs of what a file holds beside its picture. Each begins with fixed bytes, which are quick to search for.
EXTRAS = {"motion clip": rb"ftyp(mp4[12]|isom|iso[2-9]|qt  )", "depth map": rb"epth(map|Map|Data)"}
# How each EXIF orientation turns stored pixels upright.
TURNS = {
    **{2: [[-1, 0], [0, 1]], 3: [[-1, 0], [0, -1]], 4: [[1, 0], [0, -1]], 5: [[0, 1], [1, 0]]},
    **{6: [[0, -1], [1, 0]], 7: [[0, -1], [-1, 0]], 8: [[0, 1], [-1, 0]]},
}

pillow_heif.register_heif_opener()
if Image.MAX_IMAGE_PIXELS is not None:
    Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS, MOST_PIXELS)


@dataclass(frozen=True, eq=False)
class Page:
    pixels: np.ndarray  # (H, W, channels) grey, RGB or CMYK; uint8, or uint16 over its whole range
    alpha: np.ndarray | None = None
    milliseconds: float = 0
    original: np.ndarray | None = None  # kept for palette pictures, so that the colours of unedited pixels come first
    face: np.ndarray | None = None  # (N, 2) landmarks, within which a palette spends more of its colours

    @property
    def samples(self) -> np.ndarray:
        return self.pixels if self.alpha is None else np.dstack([self.pixels, self.alpha])


@dataclass(frozen=True, eq=False)
class Photo:
    pages: list[Page]
    format: str = "PNG"
    metadata: Metadata = field(default_factory=Metadata)
    bits: int = 8
    loop: int | None = None
    coding: dict[str, Any] = field(default_factory=dict)  # how to compress it again in the same format
    gain_map: GainMap | None = None
    left_out: tuple[str, ...] = ()  # what else the file held, which would show the face unedited

    @property
    def turn(self) -> np.ndarray:
        return np.array(TURNS.get(self.metadata.exif.get(Base.Orientation, 1), np.eye(2)))

    @property
    def transfer(self) -> int:
        return (self.metadata.code_points or (0, 0))[1]

    def frames(self) -> Iterator[Frame]:
        """Pasting on their canvases changes this photo."""
        milliseconds = 0.0
        for index, page in enumerate(self.pages):
            yield Frame(Canvas.of(page.pixels, self.turn, self.transfer), index, milliseconds / 1000)
            milliseconds += page.milliseconds

    def enlarge(self, scale: int, fill: Fill, name: Path | str) -> "Photo":
        if sum(np.prod(page.pixels.shape[:2]) for page in self.pages) * scale**2 > MOST_PIXELS:
            raise FileError(name, f"would be over the limit of {MOST_PIXELS // 10**6} megapixels at {scale}x")
        pages = []
        for page in self.pages:
            height, width, channels = page.pixels.shape
            pixels = np.empty((height * scale, width * scale, channels), page.pixels.dtype)
            fill(*(Canvas.of(each, None, self.transfer) for each in (page.pixels, pixels)))
            size_wh = pixels.shape[1::-1]
            alpha = None if page.alpha is None else cv2.resize(page.alpha, size_wh, interpolation=cv2.INTER_CUBIC)
            pages.append(Page(pixels, alpha, page.milliseconds))
        metadata = self.metadata.change_exif({}, dict.fromkeys((Base.ExifImageWidth, Base.ExifImageHeight)))
        gain_map = self.gain_map and self.gain_map.enlarge(scale, pages[0].pixels)
        return replace(self, pages=pages, metadata=metadata, gain_map=gain_map)


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    with blame(path, "cannot be read as a photo", *DECODING_ERRORS), warnings.catch_warnings(action="ignore"):
        try:
            yield
        except Image.DecompressionBombError:
            raise too_large(path) from None


def too_large(path: Path) -> FileError:
    return FileError(path, f"is over the limit of {MOST_PIXELS // 10**6} megapixels")


def read_photo_format(path: Path) -> str | None:
    """By content, whatever the name says."""
    with decoding(path):
        refuse_unsupported(path)
        try:
            with Image.open(path, formats=PHOTO_FORMATS) as image:
                return "JPEG" if image.format == "MPO" else image.format
        except UnidentifiedImageError:
            # FFmpeg would take it for a video, of one tile or of its thumbnail.
            with path.open("rb") as file:
                if file.read(12)[4:] in (b"ftypheic", b"ftypheix", b"ftypmif1", b"ftypavif"):
                    raise ValueError("it is damaged, or coded in a way that mien cannot decode") from None
            return None


def convert_array(samples: np.ndarray, has_alpha: bool, milliseconds: float = 0, palette: bool = False) -> Page:
    samples = samples.reshape(*samples.shape[:2], -1)
    pixels = np.require(samples[..., :-1] if has_alpha else samples, requirements=["C", "W"])
    return Page(
        pixels, samples[..., -1].copy() if has_alpha else None, milliseconds, pixels.copy() if palette else None
    )


def copy_samples(image: Image.Image) -> np.ndarray:
    """Of 8-bit samples. It is filled in strips, since `np.array` would make three whole copies."""
    width, height = image.size
    samples, rows = np.empty((height, width, len(image.getbands())), np.uint8), max(STRIP_PIXELS // max(width, 1), 1)
    for top in range(0, height, rows):
        samples[top : top + rows] = np.atleast_3d(np.asarray(image.crop((0, top, width, min(top + rows, height)))))
    return samples


def convert_image(image: Image.Image, palette: bool = False) -> Page:
    if image.mode.startswith("I;16"):
        return convert_array(np.array(image).astype(np.uint16), has_alpha=False)
    if image.mode in ("I", "F", "LAB"):
        raise ValueError("32-bit and Lab pixels are not supported")
    has_alpha = image.has_transparency_data
    grey = image.mode != "P" and ImageMode.getmode(image.mode).basemode == "L"
    mode = "CMYK" if image.mode == "CMYK" else ("L" if grey else "RGB") + "A" * has_alpha
    samples = copy_samples(image if image.mode == mode else image.convert(mode))
    return convert_array(samples, has_alpha, image.info.get("duration", 0), palette)


def count_bits(image: Image.Image, content: bytes, container: Container | None) -> int:
    if image.format == "PNG":
        return max(content[24], 8)
    if image.format == "TIFF":
        return int(np.max(image.getexif().get(Base.BitsPerSample, 8), initial=8))
    if image.format == "AVIF" and container:
        flags = heif.get_property(container.primary, b"av1C")[2]
        return 8 if not flags & 0x40 else 12 if flags & 0x20 else 10
    return int(image.info.get("bit_depth", 8))


def decode_deep(image: Image.Image, content: bytes, container: Container | None, bits: int) -> Page:
    """Pillow would cut these to 8 bits."""
    if image.format in ("PNG", "AVIF") and getattr(image, "n_frames", 1) > 1:
        raise ValueError(f"animations of {bits} bits are not supported")
    if image.format == "HEIF":
        picture = pillow_heif.open_heif(content, convert_hdr_to_8bit=False)
        return convert_array(np.array(picture)[:, : picture.size[0]], picture.has_alpha)
    if container:
        from mien.media.photo.deep_avif import decode_avif  # other photos do not pay for loading FFmpeg

        samples = decode_avif(container)
        return convert_array(samples, samples.shape[2] in (2, 4))
    buffer, span = np.frombuffer(content, np.uint8), (image.tell(), image.tell() + 1)
    decoded = cv2.imdecodemulti(buffer, cv2.IMREAD_UNCHANGED, range=span)[1]
    if not decoded or decoded[0].dtype != np.uint16 or image.mode == "CMYK":
        raise ValueError(f"this kind of {bits}-bit {image.mode} is not supported")
    samples = np.atleast_3d(decoded[0])
    grey_with_alpha = image.format == "PNG" and content[25] == 4
    order = [0, 3] if grey_with_alpha else [2, 1, 0, 3][: samples.shape[2]] if samples.shape[2] > 2 else slice(None)
    return convert_array(samples[..., order], samples.shape[2] in (2, 4))


def read_coding(image: Image.Image, content: bytes) -> dict[str, Any]:
    if isinstance(image, JpegImagePlugin.JpegImageFile):
        # With the same tables, blocks away from the face come out almost as they went in.
        progressive = bool(image.info.get("progressive"))
        return {
            "qtables": image.quantization,
            "subsampling": JpegImagePlugin.get_sampling(image),
            "progressive": progressive,
        }
    if image.format == "WEBP":
        kinds = [kind for kind in (b"VP8L", b"VP8 ") if kind in content]
        return {"lossless": min(kinds, key=content.index) == b"VP8L"}
    return {"palette": image.mode == "P"}


def list_pages(image: Image.Image, content: bytes) -> Sequence[int]:
    """Pillow's numbers for the frames that are the photo, and not previews, depth maps or the like."""
    if image.format in ("JPEG", "MPO", "HEIF"):
        return [image.tell()]
    if image.format == "TIFF":
        directories = tiff.read_directories(io.BytesIO(content))
        return [number for number, tags in enumerate(directories) if tiff.is_page(tags)] or [0]
    # An animated PNG may begin with a still, for readers that cannot play it.
    return range(bool(image.info.get("default_image")), getattr(image, "n_frames", 1))


def read_file_metadata(image: Image.Image, content: bytes, container: Container | None) -> Metadata:
    if container:
        return read_metadata(image, **heif.read_colour_tags(container))
    if image.format == "TIFF":
        return read_metadata(image, iptc=tiff.read_iptc(next(tiff.read_directories(io.BytesIO(content)))))
    return read_metadata(image, content, jpeg.read_extended_xmp(content))


def add_extras(photo: Photo, image: Image.Image, content: bytes, container: Container | None) -> Photo:
    """Keep the gain map of a JPEG, HEIF or AVIF, and note what else it holds."""
    left_out = [name for name, sign in EXTRAS.items() if re.search(sign, content)]
    base, exif = photo.pages[0].pixels, image.getexif()
    try:
        gain_map, others = (
            heif.read_extras(container, exif, base) if container else jpeg.read_extras(content, exif, base)
        )
    except DECODING_ERRORS:
        return replace(photo, left_out=(*left_out, "damaged extra pictures"))
    if others > ("depth map" in left_out):
        left_out.append("extra pictures")
    elif not gain_map and b"hdrgm:Version" in (image.info.get("xmp") or b""):
        left_out.append("damaged gain map")
    return replace(photo, gain_map=gain_map, left_out=tuple(left_out))


def drop_thumbnails(photo: Photo) -> Photo:
    """Not every writer of TIFF marks them."""
    pages = [page for page in photo.pages if not any(tiff.is_thumbnail(page.pixels, of.pixels) for of in photo.pages)]
    return photo if len(pages) == len(photo.pages) else replace(photo, pages=pages, coding={}, left_out=("thumbnail",))


def read_photo(path: Path) -> Photo:
    with decoding(path):
        refuse_unsupported(path)
        content = path.read_bytes()
        with Image.open(io.BytesIO(content), formats=PHOTO_FORMATS) as image:
            kind = "JPEG" if image.format == "MPO" else str(image.format)
            container = read_container(content) if kind in ("HEIF", "AVIF") else None
            numbers, loop = list_pages(image, content), image.info.get("loop")
            image.seek(numbers[0])
            coding, palette, most_bits = read_coding(image, content), image.mode == "P" or kind == "GIF", 8
            pages: list[Page] = []
            for number in numbers:
                image.seek(number)
                if image.width * image.height * len(numbers) > MOST_PIXELS:
                    raise too_large(path)
                bits = count_bits(image, content, container)
                image.load()  # Pillow turns a TIFF upright as it loads, and only then drops the tag
                if not pages:
                    metadata = read_file_metadata(image, content, container)
                is_cut = bits > 8 and not image.mode.startswith(("I", "F"))
                pages.append(decode_deep(image, content, container, bits) if is_cut else convert_image(image, palette))
                most_bits = max(most_bits, bits)
            photo = Photo(pages, kind, metadata, most_bits, loop, coding)
            if kind == "TIFF":
                return drop_thumbnails(photo)
            return add_extras(photo, image, content, container) if container or kind == "JPEG" else photo
