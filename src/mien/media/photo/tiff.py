"""Which directories of a TIFF are its pages, and writing pages of any depth with all their metadata."""

import io
import struct
import zlib
from collections.abc import Iterator, Sequence
from typing import IO, Any

import numpy as np
from PIL import Image
from PIL.ExifTags import Base
from PIL.TiffImagePlugin import ImageFileDirectory_v2
from PIL.TiffTags import LONG, UNDEFINED

from mien.media.photo.metadata import Metadata

MANIFEST_TAG = 52545
REDUCED_OR_MASK = 0b101  # in NewSubfileType
PHOTOMETRIC = {1: 1, 3: 2, 4: 5}  # grey, RGB and CMYK, by their channels
PALETTE, DEFLATE, STRAIGHT_ALPHA = 3, 8, 2
STRIP_BYTES = 2**18


def read_directories(file: IO[bytes]) -> Iterator[ImageFileDirectory_v2]:
    file.seek(0)
    header, seen = file.read(16), {0}
    header = header if b"+" in header[2:4] else header[:8]
    place = ImageFileDirectory_v2(header).next
    while place not in seen:
        seen.add(place)
        file.seek(place)
        tags = ImageFileDirectory_v2(header)
        tags.load(file)
        yield tags
        place = tags.next if tags else 0


def is_page(tags: ImageFileDirectory_v2) -> bool:
    """Other directories hold thumbnails, masks or a manifest."""
    is_reduced = tags.get(Base.NewSubfileType, 0) & REDUCED_OR_MASK or tags.get(Base.SubfileType) == 2
    return Base.ImageWidth in tags and not is_reduced


def read_iptc(tags: ImageFileDirectory_v2) -> bytes:
    if tags.tagtype.get(Base.IPTCNAA) == LONG:  # as Photoshop and ExifTool declare it
        tags.tagtype[Base.IPTCNAA] = UNDEFINED
    return iptc if isinstance(iptc := tags.get(Base.IPTCNAA), bytes) else b""


def is_thumbnail(pixels: np.ndarray, of: np.ndarray) -> bool:
    across, down = pixels.shape[1] / of.shape[1], pixels.shape[0] / of.shape[0]
    if across > 0.6 or abs(across / down - 1) > 0.05:
        return False
    small, large = (
        np.array(Image.fromarray(each[..., 0].astype(np.float32)).resize((32, 32))) for each in (pixels, of)
    )
    return bool(np.corrcoef(small.ravel(), large.ravel())[0, 1] > 0.98)


def describe_samples(samples: np.ndarray, has_alpha: bool, palette: np.ndarray | None) -> dict[int, Any]:
    height, width, channels = samples.shape
    tags: dict[int, Any] = {
        Base.ImageWidth: width,
        Base.ImageLength: height,
        Base.BitsPerSample: (samples.itemsize * 8,) * channels,
        Base.SamplesPerPixel: channels,
        Base.PhotometricInterpretation: PHOTOMETRIC[channels - has_alpha],
        Base.Compression: DEFLATE,
        Base.Predictor: 2,
        Base.RowsPerStrip: max(STRIP_BYTES // samples[0].nbytes, 1),
    }
    if has_alpha:
        tags[Base.ExtraSamples] = STRAIGHT_ALPHA
    if palette is not None:
        colours = np.resize(palette[:, :3], (256, 3)).astype(int) * 257
        tags |= {Base.PhotometricInterpretation: PALETTE, Base.ColorMap: tuple(colours.T.ravel().tolist())}
    return tags


def encode_tiff(
    pages: Sequence[tuple[np.ndarray, bool]], metadata: Metadata, palette: np.ndarray | None = None
) -> bytes:
    """From each page's samples, and whether the last is alpha. Pillow stops at 8 bits, or else loses the EXIF."""
    file, link = io.BytesIO(), 4
    file.write(b"II*\0" + bytes(4))
    for number, (samples, has_alpha) in enumerate(pages):
        tags = ImageFileDirectory_v2()
        if metadata.dpi:
            tags.update({Base.XResolution: metadata.dpi[0], Base.YResolution: metadata.dpi[1], Base.ResolutionUnit: 2})
        if not number:
            tags.update({**metadata.exif, Base.XMLPacket: metadata.xmp_bytes})
            tags.update({Base.IPTCNAA: metadata.iptc} if metadata.iptc else {})
        if metadata.icc_profile and samples.shape[2] - has_alpha == pages[0][0].shape[2] - pages[0][1]:
            tags[Base.InterColorProfile] = metadata.icc_profile
        if 0 < number == len(pages) - 1:
            # Without this place to fill, signing would add a directory with no picture, at which many readers fail.
            tags.tagtype[MANIFEST_TAG] = UNDEFINED
            tags[MANIFEST_TAG] = bytes(8)
        tags.update(describe_samples(samples, has_alpha, palette))
        strips = []
        for top in range(0, len(samples), rows := tags[Base.RowsPerStrip]):
            differences = np.diff(samples[top : top + rows], axis=1, prepend=samples.dtype.type(0))
            strips.append(zlib.compress(differences.tobytes(), 3))
        tags[Base.StripByteCounts] = sizes = tuple(map(len, strips))
        tags[Base.StripOffsets] = tuple(np.cumsum([0, *sizes[:-1]]).tolist())  # Pillow counts from the directory's end
        start = file.seek(0, io.SEEK_END)
        file.writelines([tags.tobytes(start), *strips, bytes(sum(sizes) % 2)])
        file.seek(link)
        file.write(struct.pack("<I", start))
        link = start + 2 + 12 * len(tags)
    return file.getvalue()
