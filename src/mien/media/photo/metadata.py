"""A photo's notes about itself, less those that tell where it was taken or show it unedited."""

import io
import logging
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, Base

log = logging.getLogger(__name__)

PRIVATE_NAME = re.compile(
    r"gps|latitude|longitude|altitude|location|xyz|thumb|preview|makernote|raw profile|provenance"
    r"|ns\.google\.com/photos/1\.0/(image|depthmap|container|camera)|gain-?map|HasExtendedXMP",
    re.IGNORECASE,
)
# Named one by one, because a TIFF keeps its layout, thumbnails and layers among the same tags.
KEPT_TAGS = (
    *(Base.ImageDescription, Base.Make, Base.Model, Base.Orientation, Base.Software, Base.DateTime, Base.Artist),
    *(Base.Copyright, Base.DateTimeOriginal, Base.XResolution, Base.YResolution, Base.ResolutionUnit, Base.Rating),
    *(Base.XPTitle, Base.XPComment, Base.XPAuthor, Base.XPKeywords, Base.XPSubject),
)
DROPPED_CAMERA_TAGS = (Base.MakerNote, IFD.Interop)
IPTC_RESOURCE = 0x0404
PNG_COLOUR_CHUNKS = (b"cICP", b"gAMA", b"cHRM", b"sRGB", b"mDCV", b"cLLI")


@dataclass(frozen=True)
class Metadata:
    exif: Image.Exif = field(default_factory=Image.Exif)
    icc_profile: bytes | None = None
    xmp: bytes = b""
    iptc: bytes = b""
    dpi: tuple[float, float] | None = None
    texts: dict[str, str] = field(default_factory=dict)
    comment: bytes = b""
    png_colour: dict[bytes, bytes] = field(default_factory=dict)
    code_points: tuple[int, int] | None = None  # primaries and transfer, as numbered in ITU-T H.273

    @property
    def exif_bytes(self) -> bytes:
        if not len(self.exif):
            return b""
        # At the usual offset of 8, ExifTool 12 takes a signed PNG's tags for part of its manifest and skips them.
        block = self.exif.tobytes(offset=10)
        return block[:10] + struct.pack(">IH" if block[6:8] == b"MM" else "<IH", 10, 0) + block[14:]

    def png_info(self) -> PngImagePlugin.PngInfo:
        info = PngImagePlugin.PngInfo()
        coded = {b"cICP": bytes([*self.code_points, 0, 1])} if self.code_points and not self.icc_profile else {}
        for kind, content in (coded | self.png_colour).items():
            info.add(kind, content)
        for key, text in self.texts.items():
            info.add_text(key, text)
        if self.xmp:
            info.add_itxt("XML:com.adobe.xmp", self.xmp)
        return info

    def jpeg_iptc_segment(self) -> bytes:
        body = b"Photoshop 3.0\0" + struct.pack(">4sHHI", b"8BIM", IPTC_RESOURCE, 0, len(self.iptc)) + self.iptc
        body += b"\0" * (len(self.iptc) % 2)
        return struct.pack(">HH", 0xFFED, len(body) + 2) + body if self.iptc else b""


def png_chunks(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's kind, and all of its bytes."""
    start = 8
    while start + 12 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        yield kind, content[start : start + length + 12]
        start += length + 12


def code_points_offset(content: bytes) -> int | None:
    """Where a HEIF or AVIF file's header gives its primaries and transfer."""
    found = content.find(b"colrnclx", 0, 2**16)
    return found + 8 if found >= 0 else None


def writable(tags: dict[int, Any]) -> dict[int, Any]:
    """Cameras and editors leave values of the wrong type, any one of which would stop the whole block being written."""
    kept = {}
    for tag, value in tags.items():
        trial = Image.Exif()
        # Pillow reads text as Latin-1 but writes it as ASCII; as bytes it passes unchanged.
        trial[tag] = value.encode("latin-1", "replace") if isinstance(value, str) and not value.isascii() else value
        try:
            trial.tobytes()
        except (struct.error, TypeError, ValueError, AttributeError):
            continue
        kept[tag] = trial[tag]
    return kept


def public_exif(source: Image.Exif) -> Image.Exif:
    exif = Image.Exif()
    exif.update(writable({tag: source[tag] for tag in KEPT_TAGS if tag in source}))
    camera = {tag: value for tag, value in source.get_ifd(IFD.Exif).items() if tag not in DROPPED_CAMERA_TAGS}
    if camera:
        exif[IFD.Exif] = writable(camera)
    return exif


def public_xmp(xmp: bytes, path: Path) -> bytes:
    """Orientation goes too: it is written once, in EXIF."""

    def dropped(name: str) -> bool:
        return bool(PRIVATE_NAME.search(name)) or name.endswith("/tiff/1.0/}Orientation")

    try:
        parser = ElementTree.iterparse(io.BytesIO(xmp.strip(b"\0 \r\n")), ["start-ns"])
        for _, (prefix, address) in parser:
            if prefix and not re.fullmatch(r"ns\d+", prefix):
                ElementTree.register_namespace(prefix, address)
    except (ElementTree.ParseError, ValueError, LookupError):
        log.warning("%s: its XMP notes are damaged and are left out", path)
        return b""
    root = parser.root  # type: ignore[attr-defined]
    for element in list(root.iter()):
        element.attrib = {name: value for name, value in element.attrib.items() if not dropped(name)}
        element[:] = [child for child in element if not dropped(child.tag)]
    return ElementTree.tostring(root, encoding="utf-8")


def read_metadata(image: Image.Image, content: bytes, path: Path) -> Metadata:
    info, exif = image.info, image.getexif()
    chunks = png_chunks(content) if image.format == "PNG" else ()
    png_colour = {kind: chunk[8:-4] for kind, chunk in chunks if kind in PNG_COLOUR_CHUNKS}
    offset = code_points_offset(content) if image.format in ("HEIF", "AVIF") else None
    code_points = (content[offset + 1], content[offset + 3]) if offset else tuple(png_colour.get(b"cICP", b"")[:2])
    texts = getattr(image, "text", {})
    xmp = info.get("xmp") or b""
    return Metadata(
        exif=public_exif(exif),
        icc_profile=info.get("icc_profile") or None,
        xmp=public_xmp(xmp.encode() if isinstance(xmp, str) else bytes(xmp), path) if xmp else b"",
        iptc=info.get("photoshop", {}).get(IPTC_RESOURCE, b""),
        dpi=info.get("dpi") if image.format != "TIFF" or Base.XResolution in exif else None,
        texts={key: text for key, text in texts.items() if not PRIVATE_NAME.search(key) and "adobe.xmp" not in key},
        comment=info.get("comment", b"") if image.format in ("JPEG", "MPO", "GIF") else b"",
        png_colour=png_colour,
        code_points=code_points or None,  # type: ignore[arg-type]
    )
