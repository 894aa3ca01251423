"""Writing a photo, with all that the chosen format can hold of it."""

import io
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import pillow_heif
from PIL import Image, ImageCms
from PIL.ExifTags import IFD, Base

from mien.errors import FileError, blame
from mien.media.photo.metadata import code_points_offset, png_chunks
from mien.media.photo.palette import palette_image, write_gif
from mien.media.photo.reader import DECODING_ERRORS, Page, Photo

log = logging.getLogger(__name__)

# The first suffix of each format is the one that mien chooses.
PHOTO_SUFFIXES = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), "JPEG"),
    **dict.fromkeys((".heic", ".heif", ".hif"), "HEIF"),
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    **{".png": "PNG", ".webp": "WEBP", ".avif": "AVIF", ".bmp": "BMP", ".gif": "GIF"},
}
HOLD_DEPTH = ("PNG", "TIFF", "HEIF", "AVIF")
HOLD_PAGES = ("GIF", "PNG", "WEBP", "AVIF", "TIFF")
HOLD_INK = ("JPEG", "TIFF")
HOLD_NO_ALPHA = ("JPEG", "BMP")
HOLD_NO_NOTES = ("BMP", "GIF")
LONGEST_SIDES = {"WEBP": 16383, "JPEG": 65500, "GIF": 65535}
DEFAULT_QUALITY = {"JPEG": 95, "WEBP": 95, "HEIF": 70, "AVIF": 90}
# The defaults take many times as long, for files a little smaller.
FAST_CODING: dict[str, dict[str, Any]] = {"HEIF": {"enc_params": {"preset": "superfast"}}, "AVIF": {"speed": 8}}


def check_fits(photo: Photo, path: Path, scale: int) -> None:
    kind = PHOTO_SUFFIXES[path.suffix.lower()]
    if len(photo.pages) > 1 and kind not in HOLD_PAGES:
        raise FileError(path, f"{kind} cannot hold the {len(photo.pages)} frames of this picture")
    if max(photo.pages[0].pixels.shape[:2]) * scale > LONGEST_SIDES.get(kind, np.inf):
        raise FileError(path, f"{kind} cannot hold a side over {LONGEST_SIDES[kind]} px")


def each_layer(photo: Photo, change: Callable[[np.ndarray], np.ndarray]) -> list[Page]:
    def changed(layer: np.ndarray | None) -> Any:
        return None if layer is None else change(layer)

    return [
        Page(change(page.pixels), changed(page.alpha), page.milliseconds, changed(page.original))
        for page in photo.pages
    ]


def upright(photo: Photo) -> Photo:
    x_step, y_step = photo.turn.sum(axis=1).astype(int)
    pages = each_layer(photo, lambda layer: (layer if photo.turn[0, 0] else layer.swapaxes(0, 1))[::y_step, ::x_step])
    photo.metadata.exif.pop(Base.Orientation, None)
    return replace(photo, pages=pages)


def image_of(page: Page) -> Image.Image:
    if page.pixels.shape[2] == 4:
        return Image.frombytes("CMYK", page.pixels.shape[1::-1], page.pixels.tobytes())
    samples = samples_of(page)
    return Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)


def samples_of(page: Page) -> np.ndarray:
    return page.pixels if page.alpha is None else np.dstack([page.pixels, page.alpha])


def in_srgb(photo: Photo) -> Photo:
    """For a format that cannot hold the picture's profile, or the kind of pixel that it describes."""
    pages, profile = [], photo.metadata.icc_profile
    for page in photo.pages:
        image = image_of(Page(page.pixels))
        if profile:
            image = (
                ImageCms.profileToProfile(image, io.BytesIO(profile), ImageCms.createProfile("sRGB"), outputMode="RGB")
                or image
            )
        pages.append(Page(np.asarray(image.convert("RGB")), page.alpha, page.milliseconds))
    return replace(photo, pages=pages, metadata=replace(photo.metadata, icc_profile=None))


def fitted(photo: Photo, kind: str, path: Path) -> Photo:
    """The nearest picture that the format can hold. What is given up is logged."""
    channels = photo.pages[0].pixels.shape[2]
    if photo.bits > 8 and kind not in HOLD_DEPTH:
        log.warning("%s: %s holds 8 bits, not %d", path, kind, photo.bits)
        photo = replace(
            photo, bits=8, pages=each_layer(photo, lambda layer: np.rint(layer / np.float32(257)).astype(np.uint8))
        )
    if photo.pages[0].alpha is not None and kind in HOLD_NO_ALPHA:
        log.warning("%s: %s holds no transparency, so the picture is laid on white", path, kind)
        page = photo.pages[0]
        cover = np.asarray(page.alpha)[..., None] / np.float32(255)
        photo = replace(photo, pages=[Page(np.rint(page.pixels * cover + 255 * (1 - cover)).astype(np.uint8))])
    loses_profile = kind in HOLD_NO_NOTES or (channels == 1 and kind == "WEBP")
    if (channels == 4 and kind not in HOLD_INK) or (photo.metadata.icc_profile and loses_profile):
        log.warning("%s: colours are converted to sRGB, which %s can hold", path, kind)
        photo = in_srgb(photo)
    # Readers disagree on whether to turn these, so the pixels themselves are turned.
    return upright(photo) if kind in (*HOLD_NO_NOTES, "HEIF", "AVIF", "TIFF") else photo


def pillow_bytes(photo: Photo, kind: str, quality: int | None) -> bytes:
    notes, coding = photo.metadata, photo.coding if kind == photo.format else {}
    blocks = {"exif": notes.exif_bytes, "icc_profile": notes.icc_profile, "xmp": notes.xmp, "dpi": notes.dpi}
    options: dict[str, Any] = {name: block for name, block in blocks.items() if block}
    if kind in DEFAULT_QUALITY:
        options["quality"] = quality or DEFAULT_QUALITY[kind]
    if kind == "JPEG":
        options |= {"subsampling": 0, "comment": notes.comment, "extra": notes.jpeg_iptc_segment()}
        if coding and not quality:
            options |= coding | {"quality": -1}
    elif kind == "WEBP" and not quality and coding.get("lossless", photo.format in ("PNG", "TIFF", "BMP", "GIF")):
        options |= {"lossless": True, "exact": True, "quality": 50}
    elif kind in FAST_CODING:
        options |= FAST_CODING[kind]
    elif kind == "PNG":
        options |= {"pnginfo": notes.png_info(), "compress_level": 3}
    elif kind == "TIFF":
        # Pillow compresses through libtiff, which cannot write the block that holds the capture date.
        tags = dict(notes.exif) | ({int(Base.XMLPacket): notes.xmp} if notes.xmp else {})
        options |= {"exif": b"", "tiffinfo": tags, "compression": None if IFD.Exif in tags else "tiff_adobe_deflate"}
    use_palette = coding.get("palette") and len(photo.pages) == 1
    first, *others = (palette_image(page) if use_palette else image_of(page) for page in photo.pages)
    if others:
        delays = [round(page.milliseconds) for page in photo.pages]
        options |= {
            "save_all": True,
            "append_images": others,
            "duration": delays,
            "loop": 1 if photo.loop is None else photo.loop,
        }
    file = io.BytesIO()
    first.save(file, kind, **options)
    return file.getvalue()


def deep_png(photo: Photo, quality: int | None) -> bytes:
    """FFmpeg's pixels, under the notes that Pillow writes for a picture of one pixel."""
    import av

    samples = samples_of(photo.pages[0])
    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width = samples.shape[:2]
    encoder.pix_fmt = ("gray16be", "ya16be", "rgb48be", "rgba64be")[samples.shape[2] - 1]
    encoder.options = {"pred": "paeth"}
    frame = av.VideoFrame(encoder.width, encoder.height, encoder.pix_fmt)
    rows = np.frombuffer(frame.planes[0], ">u2").reshape(encoder.height, -1)  # type: ignore[call-overload]
    rows[:, : samples[0].size] = samples.reshape(encoder.height, -1)
    content = b"".join(bytes(packet) for packet in [*encoder.encode(frame), *encoder.encode(None)])
    dot = pillow_bytes(replace(photo, pages=[Page(np.zeros((1, 1, 3), np.uint8))]), "PNG", None)
    header, *body = (chunk for kind, chunk in png_chunks(content) if kind in (b"IHDR", b"IDAT", b"IEND"))
    notes = [chunk for kind, chunk in png_chunks(dot) if kind not in (b"IHDR", b"IDAT", b"IEND")]
    return b"".join([content[:8], header, *notes, *body])


def deep_tiff(photo: Photo, quality: int | None) -> bytes:
    import tifffile

    page, notes, file = photo.pages[0], photo.metadata, io.BytesIO()
    tags = {**notes.exif, **notes.exif.get(IFD.Exif, {})}
    names = (Base.Make, Base.Model, Base.DateTime, Base.DateTimeOriginal, Base.Artist, Base.Copyright)
    extra: list[Any] = [(int(tag), "s", 0, tags[tag], True) for tag in names if tag in tags]
    if notes.xmp:
        extra.append((int(Base.XMLPacket), "B", len(notes.xmp), notes.xmp, True))
    tifffile.imwrite(
        file,
        np.stack([samples_of(each) for each in photo.pages]).squeeze(),
        photometric="rgb" if page.pixels.shape[2] == 3 else "minisblack",
        extrasamples=None if page.alpha is None else ["unassalpha"],
        compression="zlib",
        predictor=True,
        iccprofile=notes.icc_profile,
        resolution=notes.dpi and (float(notes.dpi[0]), float(notes.dpi[1])),
        description=tags.get(Base.ImageDescription),
        metadata=None,
        software=False,
        extratags=extra,
    )
    return file.getvalue()


def deep_heif(photo: Photo, quality: int | None) -> bytes:
    samples, notes, file = samples_of(photo.pages[0]), photo.metadata, io.BytesIO()
    mode = ("I;16", "LA;16", "RGB;16", "RGBA;16")[samples.shape[2] - 1]
    pillow_heif.encode(
        mode,
        samples.shape[1::-1],
        samples.tobytes(),
        file,
        quality=quality or DEFAULT_QUALITY["HEIF"],
        bit_depth=min(photo.bits, 12),
        exif=notes.exif_bytes or None,
        xmp=notes.xmp or None,
        icc_profile=notes.icc_profile,
        **FAST_CODING["HEIF"],
    )
    return file.getvalue()


def deep_avif(photo: Photo, quality: int | None) -> bytes:
    samples, notes, bits = samples_of(photo.pages[0]), photo.metadata, min(photo.bits, 12)
    order = ([0], [0, 0, 0, 1], [2, 1, 0], [2, 1, 0, 3])[samples.shape[2] - 1]
    blocks = {
        cv2.IMAGE_METADATA_EXIF: notes.exif_bytes.removeprefix(b"Exif\0\0"),
        cv2.IMAGE_METADATA_XMP: notes.xmp,
        cv2.IMAGE_METADATA_ICCP: notes.icc_profile,
    }
    present = {kind: np.frombuffer(block, np.uint8)[None] for kind, block in blocks.items() if block}
    options = [cv2.IMWRITE_AVIF_DEPTH, bits, cv2.IMWRITE_AVIF_QUALITY, quality or DEFAULT_QUALITY["AVIF"]]
    pixels = np.ascontiguousarray(samples[..., order] >> (16 - bits))
    written, content = cv2.imencodeWithMetadata(".avif", pixels, list(present), list(present.values()), options)
    if not written:
        raise ValueError(f"OpenCV could not encode {bits}-bit AVIF")
    return content.tobytes()


DEEP_WRITERS = {"PNG": deep_png, "TIFF": deep_tiff, "HEIF": deep_heif, "AVIF": deep_avif}


def photo_bytes(photo: Photo, path: Path, quality: int | None = None) -> bytes:
    """The content of a file in the format that `path`'s suffix names."""
    kind = PHOTO_SUFFIXES[path.suffix.lower()]
    with blame(path, f"cannot be written as {kind}", ImageCms.PyCMSError, *DECODING_ERRORS):
        photo = fitted(photo, kind, path)
        if kind == "GIF":
            write_gif(file := io.BytesIO(), photo.pages, photo.loop, photo.metadata.comment)
            return file.getvalue()
        content = DEEP_WRITERS[kind](photo, quality) if photo.bits > 8 else pillow_bytes(photo, kind, quality)
    # These encoders label everything as sRGB.
    if kind in ("HEIF", "AVIF") and photo.metadata.code_points and (offset := code_points_offset(content)):
        primaries, transfer = photo.metadata.code_points
        content = content[:offset] + bytes([0, primaries, 0, transfer]) + content[offset + 4 :]
    return content
