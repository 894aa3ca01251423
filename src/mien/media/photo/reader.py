"""Reading a photo or an animation, as its file holds it."""

import io
import logging
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageMode, ImageSequence, JpegImagePlugin, UnidentifiedImageError
from PIL.ExifTags import IFD, Base

from mien.errors import FileError, blame
from mien.media.canvas import Canvas, Fill, Frame
from mien.media.photo.metadata import Metadata, read_metadata

log = logging.getLogger(__name__)

MOST_PIXELS = 300_000_000  # over all the frames of an animation
STRIP_PIXELS = 2**17
FORMATS = ("JPEG", "PNG", "WEBP", "HEIF", "AVIF", "TIFF", "BMP", "GIF")
DECODING_ERRORS = (ValueError, SyntaxError, EOFError, RuntimeError, MemoryError, struct.error, cv2.error)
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


@dataclass(frozen=True, eq=False)
class Photo:
    pages: list[Page]
    format: str = "PNG"
    metadata: Metadata = field(default_factory=Metadata)
    bits: int = 8
    loop: int | None = None
    coding: dict[str, Any] = field(default_factory=dict)  # how to compress it again in the same format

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

    def enlarged(self, scale: int, fill: Fill, name: Path | str) -> "Photo":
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
        camera = self.metadata.exif.get(IFD.Exif, {})
        for tag in camera.keys() & {Base.ExifImageWidth, Base.ExifImageHeight}:
            del camera[tag]
        return replace(self, pages=pages)


@contextmanager
def decoding(path: Path) -> Iterator[None]:
    with blame(path, "cannot be read as a photo", *DECODING_ERRORS), warnings.catch_warnings(action="ignore"):
        try:
            yield
        except Image.DecompressionBombError:
            raise too_large(path) from None


def too_large(path: Path) -> FileError:
    return FileError(path, f"is over the limit of {MOST_PIXELS // 10**6} megapixels")


def photo_format(path: Path) -> str | None:
    """By content, whatever the name says."""
    with decoding(path):
        try:
            with Image.open(path, formats=FORMATS) as image:
                return "JPEG" if image.format == "MPO" else image.format
        except UnidentifiedImageError:
            return None


def page_of_array(samples: np.ndarray, has_alpha: bool, milliseconds: float = 0, palette: bool = False) -> Page:
    samples = samples.reshape(*samples.shape[:2], -1)
    pixels = np.require(samples[..., :-1] if has_alpha else samples, requirements=["C", "W"])
    return Page(
        pixels, samples[..., -1].copy() if has_alpha else None, milliseconds, pixels.copy() if palette else None
    )


def array_of(image: Image.Image) -> np.ndarray:
    """Of 8-bit samples. It is filled in strips, since `np.array` would make three whole copies."""
    width, height = image.size
    samples, rows = np.empty((height, width, len(image.getbands())), np.uint8), max(STRIP_PIXELS // max(width, 1), 1)
    for top in range(0, height, rows):
        samples[top : top + rows] = np.atleast_3d(np.asarray(image.crop((0, top, width, min(top + rows, height)))))
    return samples


def page_of_image(image: Image.Image, palette: bool = False) -> Page:
    if image.mode.startswith("I;16"):
        return page_of_array(np.array(image).astype(np.uint16), has_alpha=False)
    if image.mode in ("I", "F", "LAB"):
        raise ValueError("32-bit and Lab pixels are not supported")
    has_alpha = image.has_transparency_data
    grey = image.mode != "P" and ImageMode.getmode(image.mode).basemode == "L"
    mode = "CMYK" if image.mode == "CMYK" else ("L" if grey else "RGB") + "A" * has_alpha
    samples = array_of(image if image.mode == mode else image.convert(mode))
    return page_of_array(samples, has_alpha, image.info.get("duration", 0), palette)


def bits_of(image: Image.Image, content: bytes) -> int:
    if image.format == "PNG":
        return max(content[24], 8)
    if image.format == "TIFF":
        return int(np.max(image.getexif().get(Base.BitsPerSample, 8), initial=8))
    if image.format == "AVIF":
        flags = content[content.index(b"av1C") + 6]
        return 8 if not flags & 0x40 else 12 if flags & 0x20 else 10
    return int(image.info.get("bit_depth", 8))


def header_first(avif: bytes) -> bytes:
    """OpenCV looks for the header only near the start, where a signed file has its manifest. No offset moves."""
    second = int.from_bytes(avif[:4])
    third = second + int.from_bytes(avif[second : second + 4])
    fourth = third + int.from_bytes(avif[third : third + 4])
    if avif[third + 4 : third + 8] != b"meta":
        return avif
    return b"".join([avif[:second], avif[third:fourth], avif[second:third], avif[fourth:]])


def deep_page(image: Image.Image, content: bytes, bits: int) -> Page:
    """Pillow would cut these to 8 bits."""
    if image.format == "HEIF":
        heif = pillow_heif.open_heif(content, convert_hdr_to_8bit=False)
        return page_of_array(np.array(heif)[:, : heif.size[0]], heif.has_alpha)
    content = header_first(content) if image.format == "AVIF" else content
    samples = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if samples is None or samples.dtype != np.uint16 or image.mode == "CMYK":
        raise ValueError(f"this kind of {bits}-bit {image.mode} is not supported")
    samples = samples.reshape(*samples.shape[:2], -1)
    grey_with_alpha = image.format == "PNG" and content[25] == 4
    order = [0, 3] if grey_with_alpha else [2, 1, 0, 3][: samples.shape[2]] if samples.shape[2] > 2 else slice(None)
    return page_of_array(np.left_shift(samples[..., order], 16 - bits), samples.shape[2] in (2, 4))


def coding_of(image: Image.Image, content: bytes) -> dict[str, Any]:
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


def read_photo(path: Path) -> Photo:
    with decoding(path):
        content = path.read_bytes()
        with Image.open(io.BytesIO(content), formats=FORMATS) as image:
            kind = "JPEG" if image.format == "MPO" else str(image.format)
            # Further pictures in a JPEG or a HEIF are previews, depth maps and the like.
            count = 1 if kind in ("JPEG", "HEIF") else getattr(image, "n_frames", 1)
            if image.width * image.height * count > MOST_PIXELS:
                raise too_large(path)
            bits, coding, loop = bits_of(image, content), coding_of(image, content), image.info.get("loop")
            image.load()  # Pillow turns a TIFF upright as it loads, and only then drops the tag
            metadata = read_metadata(image, content, path)
            if bits > 8 and not image.mode.startswith("I"):
                if count > 1:
                    raise ValueError(f"several {bits}-bit pictures in one file are not supported")
                return Photo([deep_page(image, content, bits)], kind, metadata, bits, loop, coding)
            pages, palette = [], image.mode == "P" or kind == "GIF"
            for frame in ImageSequence.Iterator(image) if count > 1 else [image]:
                if frame.width * frame.height * count > MOST_PIXELS:
                    raise too_large(path)
                frame.load()
                pages.append(page_of_image(frame, palette))
            return Photo(pages, kind, metadata, bits, loop, coding)
