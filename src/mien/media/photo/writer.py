"""Writing a photo, with all that the chosen format can hold of it."""

import io
import logging
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pillow_heif
from PIL import Image, ImageCms
from PIL.ExifTags import Base

from mien.errors import FileError, blame
from mien.media.colours import HLG, PQ, choose_photo_colours
from mien.media.photo.heif import finish_file
from mien.media.photo.jpeg import encode_jpeg
from mien.media.photo.metadata import split_png
from mien.media.photo.palette import index_page, make_palette_image, write_gif
from mien.media.photo.profiles import make_coded_profile
from mien.media.photo.reader import DECODING_ERRORS, Page, Photo
from mien.media.photo.tiff import encode_tiff

log = logging.getLogger(__name__)

# The first suffix of each format is the one that mien chooses.
PHOTO_SUFFIXES = {
    **dict.fromkeys((".jpg", ".jpeg", ".jpe", ".jfif"), "JPEG"),
    **dict.fromkeys((".heic", ".heif", ".hif"), "HEIF"),
    **dict.fromkeys((".tif", ".tiff"), "TIFF"),
    **{".png": "PNG", ".webp": "WEBP", ".avif": "AVIF", ".bmp": "BMP", ".gif": "GIF"},
}
HOLD_DEPTH = ("PNG", "TIFF", "HEIF", "AVIF")
HOLD_HDR = ("PNG", "HEIF", "AVIF")
HOLD_PAGES = ("GIF", "PNG", "WEBP", "AVIF", "TIFF")
HOLD_INK = ("JPEG", "TIFF")
HOLD_NO_ALPHA = ("JPEG", "BMP")
HOLD_NO_METADATA = ("BMP", "GIF")
CREDIT_TAGS = {Base.Artist, Base.Copyright}
MOST_BITS = {"HEIF": 12, "AVIF": 10}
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


def map_layers(photo: Photo, change: Callable[[np.ndarray], np.ndarray]) -> list[Page]:
    def apply(layer: np.ndarray | None) -> Any:
        return None if layer is None else change(layer)

    return [
        replace(page, pixels=change(page.pixels), alpha=apply(page.alpha), original=apply(page.original))
        for page in photo.pages
    ]


def turn_upright(photo: Photo) -> Photo:
    x_step, y_step = photo.turn.sum(axis=1).astype(int)

    def turn(layer: np.ndarray) -> np.ndarray:
        return (layer if photo.turn[0, 0] else layer.swapaxes(0, 1))[::y_step, ::x_step]

    gain_map = photo.gain_map and replace(photo.gain_map, pixels=turn(photo.gain_map.pixels))
    metadata = photo.metadata.change_exif({Base.Orientation: None})
    return replace(photo, pages=map_layers(photo, turn), metadata=metadata, gain_map=gain_map)


def make_image(page: Page) -> Image.Image:
    if page.pixels.shape[2] == 4:
        return Image.frombytes("CMYK", page.pixels.shape[1::-1], page.pixels.tobytes())
    samples = page.samples
    return Image.fromarray(samples[..., 0] if samples.shape[2] == 1 else samples)


def convert_to_srgb(photo: Photo) -> Photo:
    """For a format that cannot hold the picture's profile, or the kind of pixel that it describes."""
    pages, profile = [], photo.metadata.icc_profile
    for page in photo.pages:
        image = make_image(Page(page.pixels))
        if profile:
            srgb = ImageCms.createProfile("sRGB")
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), srgb, outputMode="RGB") or image
        pages.append(replace(page, pixels=np.asarray(image.convert("RGB")), original=None))
    return replace(photo, pages=pages, metadata=photo.metadata.drop_colour_space())


def reduce_depth(photo: Photo) -> Photo:
    def reduce(layer: np.ndarray) -> np.ndarray:
        return layer if layer.dtype == np.uint8 else np.rint(layer / np.float32(257)).astype(np.uint8)

    return replace(photo, bits=8, pages=map_layers(photo, reduce))


def tone_map(photo: Photo) -> Photo:
    """From PQ or HLG to 8-bit sRGB."""
    first = photo.pages[0].pixels
    colours = choose_photo_colours(first.shape[2], np.iinfo(first.dtype).max, photo.transfer)
    pages = [replace(page, pixels=colours.to_rgb(page.pixels), original=None) for page in photo.pages]
    metadata = replace(photo.metadata, icc_profile=make_coded_profile(photo.metadata.code_points or (1, 13)))
    return convert_to_srgb(reduce_depth(replace(photo, pages=pages, metadata=metadata)))


def fit_colours(photo: Photo, kind: str, path: Path) -> Photo:
    channels, is_hdr = photo.pages[0].pixels.shape[2], photo.transfer in (PQ, HLG)
    holds_depth = kind in HOLD_DEPTH and (len(photo.pages) == 1 or kind == "TIFF")
    if is_hdr and kind not in HOLD_HDR:
        log.warning("%s: %s cannot hold this kind of HDR, so it is tone-mapped", path, kind)
        return tone_map(photo)
    if photo.bits > 8 and not holds_depth:
        log.warning("%s: is written with 8 bits, not %d", path, photo.bits)
        photo = reduce_depth(photo)
    elif photo.bits > (most := MOST_BITS.get(kind, 16)):
        log.warning("%s: is written with %d bits, not %d", path, most, photo.bits)
    metadata = photo.metadata
    loses_profile = kind in HOLD_NO_METADATA or (channels == 1 and kind == "WEBP")
    if (channels == 4 and kind not in HOLD_INK) or (metadata.icc_profile and loses_profile):
        log.warning("%s: colours are converted to sRGB, which %s can hold", path, kind)
        return convert_to_srgb(photo)
    # The tags that implied the profile are enough where they were, or where code points can be written.
    is_coded = kind in HOLD_HDR and metadata.code_points and 2 not in metadata.code_points
    if metadata.profile_is_implied and (kind == photo.format or is_coded):
        return replace(photo, metadata=replace(metadata, icc_profile=None))
    return photo


def fit_gain_map(photo: Photo, kind: str, path: Path) -> Photo:
    if (gain_map := photo.gain_map) is None:
        return photo
    if not gain_map.suits(kind) or (photo.transfer in (PQ, HLG) and kind not in HOLD_HDR):
        log.warning("%s: %s cannot hold this photo's HDR gain map; keep its format to keep that", path, kind)
        return replace(photo, gain_map=None)
    metadata = photo.metadata.change_exif({}, {Base.MakerNote: gain_map.maker_note or None})
    return replace(photo, metadata=metadata, gain_map=gain_map.follow(photo.pages[0].pixels))


def fit_format(photo: Photo, kind: str, path: Path) -> Photo:
    """The nearest picture that the format can hold. What is given up is logged."""
    if photo.left_out:
        log.warning("%s: leaves out what would show the face unedited: %s", path, ", ".join(photo.left_out))
    if photo.metadata.xmp_is_damaged:
        log.warning("%s: leaves out the source's XMP, which is damaged", path)
    photo = fit_colours(fit_gain_map(photo, kind, path), kind, path)
    if photo.pages[0].alpha is not None and kind in HOLD_NO_ALPHA:
        log.warning("%s: %s holds no transparency, so the picture is laid on white", path, kind)
        page = photo.pages[0]
        cover = np.asarray(page.alpha)[..., None] / np.float32(255)
        photo = replace(photo, pages=[Page(np.rint(page.pixels * cover + 255 * (1 - cover)).astype(np.uint8))])
    if kind in HOLD_NO_METADATA and (len(photo.metadata.xmp) or photo.metadata.exif.keys() & CREDIT_TAGS):
        log.warning("%s: %s holds no date, copyright or credit", path, kind)
    # Readers disagree on whether to turn these, so the pixels themselves are turned.
    return turn_upright(photo) if kind in (*HOLD_NO_METADATA, "HEIF", "AVIF", "TIFF") else photo


def choose_options(photo: Photo, kind: str, quality: int | None) -> dict[str, Any]:
    """For Pillow's `save`."""
    metadata, coding = photo.metadata, photo.coding if kind == photo.format else {}
    blocks = {"exif": metadata.exif_bytes, "icc_profile": metadata.icc_profile, "dpi": metadata.dpi}
    options: dict[str, Any] = {name: block for name, block in blocks.items() if block} | {"xmp": metadata.xmp_bytes}
    if kind in DEFAULT_QUALITY:
        options |= {"quality": quality or DEFAULT_QUALITY[kind], **FAST_CODING.get(kind, {})}
    if kind == "JPEG":
        options |= coding | {"quality": -1} if coding and not quality else {"subsampling": 0}
    elif kind == "WEBP" and not quality and coding.get("lossless", photo.format in ("PNG", "TIFF", "BMP", "GIF")):
        options |= {"lossless": True, "exact": True, "quality": 50}
    elif kind == "PNG":
        options |= {"pnginfo": metadata.png_info, "compress_level": 3}
    elif kind == "HEIF" and metadata.code_points:
        names = ("color_primaries", "transfer_characteristics", "matrix_coefficients", "full_range_flag")
        options |= dict(zip(names, (*metadata.code_points, 6, 1), strict=True))
    if len(photo.pages) > 1:
        delays = [round(page.milliseconds) for page in photo.pages]
        options |= {"save_all": True, "duration": delays, "loop": 1 if photo.loop is None else photo.loop}
    return options


def encode_with_pillow(images: list[Image.Image], kind: str, options: dict[str, Any]) -> bytes:
    images[0].save(file := io.BytesIO(), kind, **options, append_images=images[1:])
    return file.getvalue()


def encode_deep_png(samples: np.ndarray, template: bytes) -> bytes:
    """FFmpeg's pixels, under the metadata of an 8-bit `template`."""
    import av

    encoder = av.CodecContext.create("png", "w")
    encoder.height, encoder.width = samples.shape[:2]
    encoder.pix_fmt = ("gray16be", "ya16be", "rgb48be", "rgba64be")[samples.shape[2] - 1]
    encoder.options = {"pred": "paeth"}
    frame = av.VideoFrame(encoder.width, encoder.height, encoder.pix_fmt)
    rows = np.frombuffer(frame.planes[0], ">u2").reshape(encoder.height, -1)  # type: ignore[call-overload]
    rows[:, : samples[0].size] = samples.reshape(encoder.height, -1)
    content = b"".join(bytes(packet) for packet in [*encoder.encode(frame), *encoder.encode(None)])
    header, *body = (chunk for kind, chunk in split_png(content) if kind in (b"IHDR", b"IDAT", b"IEND"))
    metadata = [chunk for kind, chunk in split_png(template) if kind not in (b"IHDR", b"IDAT", b"IEND")]
    return b"".join([content[:8], header, *metadata, *body])


def encode_deep(photo: Photo, kind: str, options: dict[str, Any]) -> bytes:
    page = photo.pages[0]
    if kind == "HEIF":
        samples, file = page.samples, io.BytesIO()
        mode = ("I;16", "LA;16", "RGB;16", "RGBA;16")[samples.shape[2] - 1]
        depth = 10 if photo.bits <= 10 else MOST_BITS[kind]
        pillow_heif.encode(mode, samples.shape[1::-1], samples.tobytes(), file, bit_depth=depth, **options)
        return file.getvalue()
    template = encode_with_pillow([Image.new("RGB" if page.alpha is None else "RGBA", (2, 2))], kind, options)
    if kind == "PNG":
        return encode_deep_png(page.samples, template)
    from mien.media.photo.deep_avif import encode_avif  # other photos do not pay for loading FFmpeg

    return encode_avif(page.pixels, page.alpha, photo.metadata.code_points or (2, 2), template, options["quality"])


def encode_photo(photo: Photo, kind: str, quality: int | None) -> bytes:
    pages, metadata = photo.pages, photo.metadata
    has_palette = kind == photo.format and photo.coding.get("palette") and len(pages) == 1
    if kind == "GIF":
        write_gif(file := io.BytesIO(), pages, photo.loop)
        return file.getvalue()
    if kind == "TIFF":
        if has_palette and pages[0].alpha is None:
            indices, palette = index_page(pages[0])
            return encode_tiff([(indices[..., None], False)], metadata, palette)
        return encode_tiff([(page.samples, page.alpha is not None) for page in pages], metadata)
    options = choose_options(photo, kind, quality)
    if kind == "JPEG":
        return encode_jpeg(make_image(pages[0]), metadata, photo.gain_map, options)
    if photo.bits > 8:
        content = encode_deep(photo, kind, options)
    else:
        content = encode_with_pillow(list(map(make_palette_image if has_palette else make_image, pages)), kind, options)
    return finish_file(content, kind, metadata, photo.gain_map, FAST_CODING[kind]) if kind in FAST_CODING else content


def serialise_photo(photo: Photo, path: Path, quality: int | None = None) -> bytes:
    """The content of a file in the format that `path`'s suffix names."""
    kind = PHOTO_SUFFIXES[path.suffix.lower()]
    with blame(path, f"cannot be written as {kind}", *DECODING_ERRORS):
        return encode_photo(fit_format(photo, kind, path), kind, quality)
