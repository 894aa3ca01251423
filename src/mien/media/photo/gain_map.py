"""The gain map of an HDR photo: a second picture that says how much brighter a bright screen may show each pixel."""

import io
import struct
from contextlib import suppress
from dataclasses import dataclass, field, replace
from xml.etree.ElementTree import Element

import cv2
import numpy as np
from PIL import Image
from PIL.ExifTags import IFD, Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from PIL.TiffTags import SIGNED_RATIONAL

from mien.media.photo.xmp import has_property

APPLE_GAIN_MAP = "urn:com:apple:photo:2020:aux:hdrgainmap"
APPLE_NOTE, HEADROOM_TAGS = b"Apple iOS\0\0\1MM", (33, 48)
QUALITY = 90
REACH = 3  # gain map pixels over which its compression smears a feature


@dataclass(frozen=True, eq=False)
class GainMap:
    """It may be described in any of three ways at once: Adobe's (Ultra HDR), Apple's and that of ISO 21496-1."""

    pixels: np.ndarray  # (H, W, 1 or 3) uint8, turned as its picture is, but of any size
    base: np.ndarray  # a copy of the picture that it fits
    xmp: Element
    iso: bytes = b""
    maker_note: bytes = b""
    icc_profile: bytes | None = None  # of the HDR picture
    heif_properties: dict[bytes, bytes] = field(default_factory=dict)  # likewise

    @property
    def is_adobe(self) -> bool:
        return has_property(self.xmp, "hdrgm:Version")

    @property
    def is_apple(self) -> bool:
        return has_property(self.xmp, "HDRGainMap:HDRGainMapVersion")

    @property
    def image(self) -> Image.Image:
        return Image.fromarray(self.pixels[..., 0] if self.pixels.shape[2] == 1 else self.pixels)

    def suits(self, kind: str) -> bool:
        return kind == "JPEG" or (kind == "HEIF" and self.is_apple) or (kind in ("HEIF", "AVIF") and bool(self.iso))

    def enlarge(self, scale: int, base: np.ndarray) -> "GainMap":
        pixels = cv2.resize(self.pixels, None, fx=scale, fy=scale, interpolation=cv2.INTER_CUBIC)
        return replace(self, pixels=np.atleast_3d(pixels), base=base.copy())

    def follow(self, picture: np.ndarray) -> "GainMap":
        """Where `picture` was edited, the gain becomes a function of its new colours, and so shows no old face."""
        pixels, size_wh = self.pixels.copy(), self.pixels.shape[1::-1]
        same = cv2.inRange(cv2.absdiff(picture, self.base), (0,) * 4, (0,) * 4)  # type: ignore[call-overload]
        touched = cv2.resize(same, size_wh, interpolation=cv2.INTER_AREA) < 255
        edited = cv2.dilate(touched.astype(np.uint8), np.ones((2 * REACH + 1,) * 2, np.uint8))
        before, after = (
            np.atleast_3d(cv2.resize(each, size_wh, interpolation=cv2.INTER_AREA)) for each in (self.base, picture)
        )
        for outline in cv2.findContours(edited, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]:
            x, y, width, height = cv2.boundingRect(outline)
            fade = max(width, height) // 16 + 2
            left, top = max(x - fade, 0), max(y - fade, 0)
            box = np.s_[top : y + height + fade, left : x + width + fade]
            outside = np.ones(edited[box].shape, np.uint8)
            cv2.drawContours(outside, [outline], 0, 0, cv2.FILLED, offset=(-left, -top))
            weight = (1 - cv2.distanceTransform(outside, cv2.DIST_L2, 3) / fade).clip(0)
            predicted = predict_gain(before[box][outside == 0], self.pixels[box][outside == 0], after[box])
            pixels[box] = np.rint(pixels[box] + weight[..., None] * (predicted - pixels[box]))
        return replace(self, pixels=pixels, base=picture)


def describe_colours(samples: np.ndarray) -> np.ndarray:
    """(..., 7) terms: a cubic in brightness, and three for hue and saturation."""
    rgb = np.broadcast_to(samples[..., :3], (*samples.shape[:-1], 3)) / np.float32(np.iinfo(samples.dtype).max)
    luma = rgb @ np.array([0.3, 0.59, 0.11], np.float32)
    hues = (each - luma for each in (rgb[..., 0], rgb[..., 2], rgb.max(axis=-1)))
    return np.stack([luma**0, luma, luma**2, luma**3, *hues], axis=-1)


def predict_gain(known_samples: np.ndarray, known_gain: np.ndarray, samples: np.ndarray) -> np.ndarray:
    """By least squares. Seven numbers a channel are all that is left of the known gain."""
    step = len(known_samples) // 20_000 + 1
    terms = describe_colours(known_samples[::step])
    factors = np.linalg.lstsq(terms, known_gain[::step].astype(np.float32), rcond=1e-3)[0]
    return (describe_colours(samples) @ factors).clip(known_gain.min(axis=0), known_gain.max(axis=0))


def decode_gain(content: bytes, base: np.ndarray) -> np.ndarray:
    with Image.open(io.BytesIO(content), formats=("JPEG", "AVIF", "HEIF")) as image:
        if image.width * image.height > 4 * base.shape[0] * base.shape[1]:
            raise ValueError("the gain map is far larger than its picture")
        eight_bits = Image.fromarray((np.array(image) >> 8).astype(np.uint8)) if image.mode == "I;16" else image
        rgb = np.array(eight_bits.convert("RGB"))
    return rgb[..., :1].copy() if (rgb == rgb[..., :1]).all() else rgb


def filter_maker_note(exif: Image.Exif) -> bytes:
    """Only the two numbers that say how far Apple's gain map reaches."""
    note, kept = exif.get_ifd(IFD.Exif).get(Base.MakerNote), ImageFileDirectory_v2(prefix=b"MM")
    if isinstance(note, bytes) and note.startswith(APPLE_NOTE):
        tags, file = ImageFileDirectory_v2(prefix=b"MM"), io.BytesIO(note)
        file.seek(len(APPLE_NOTE))
        with suppress(struct.error, ValueError):
            tags.load(file)
        for tag in HEADROOM_TAGS:
            if tags.tagtype.get(tag) == SIGNED_RATIONAL:
                kept.tagtype[tag], kept[tag] = SIGNED_RATIONAL, tags[tag]
    return APPLE_NOTE + kept.tobytes(len(APPLE_NOTE)) if kept else b""
