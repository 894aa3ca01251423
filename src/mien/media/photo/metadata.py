"""The metadata of a photo that may stay, by the rule in `safe_tags`, and the colour space that it tells."""

import copy
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from xml.etree.ElementTree import Element

from PIL import Image, PngImagePlugin
from PIL.ExifTags import IFD, TAGS, Base

from mien.media.colours import HLG, PQ
from mien.media.photo.profiles import ADOBE_GAMMA, ADOBE_RGB, SRGB, make_coded_profile, make_profile
from mien.media.photo.xmp import add_property, encode_xmp, parse_packet, read_xmp
from mien.media.safe_tags import is_safe_tag

# What the manifest says of every output, and so its XMP too.
ALTERED_BY_MODEL = "http://cv.iptc.org/newscodes/digitalsourcetype/compositeWithTrainedAlgorithmicMedia"
IPTC_RESOURCE = 0x0404
IPTC_NAMES = {
    **{(1, 90): "CodedCharacterSet", (2, 0): "RecordVersion", (2, 55): "DateCreated", (2, 60): "TimeCreated"},
    **{(2, 62): "DigitalCreationDate", (2, 63): "DigitalCreationTime", (2, 80): "Byline", (2, 110): "Credit"},
    (2, 116): "CopyrightNotice",
}
# Few formats hold IPTC or PNG text, so their credits are repeated in XMP.
XMP_CREDITS = {
    **dict.fromkeys(("Byline", "Author"), ("dc:creator", "Seq")),
    **dict.fromkeys(("CopyrightNotice", "Copyright"), ("dc:rights", "Alt")),
    "Credit": ("photoshop:Credit", ""),
}
LONGEST_VALUE = 8192  # of EXIF or IPTC, each of which must fit in one 64 KB segment of a JPEG
PNG_COLOUR_CHUNKS = (b"cICP", b"gAMA", b"cHRM", b"sRGB", b"mDCV", b"cLLI")
EXIF_COLOUR_TAGS = (Base.WhitePoint, Base.PrimaryChromaticities, Base.ColorSpace, Base.Gamma, IFD.Interop)


@dataclass(frozen=True)
class Metadata:
    exif: Image.Exif = field(default_factory=Image.Exif)
    icc_profile: bytes | None = None  # of the RGB that models see; None is sRGB
    profile_is_implied: bool = False  # by other tags: the file holds none
    xmp: Element = field(default_factory=read_xmp)
    xmp_is_damaged: bool = False
    iptc: bytes = b""
    dpi: tuple[float, float] | None = None
    texts: dict[str, str] = field(default_factory=dict)
    png_colour: dict[bytes, bytes] = field(default_factory=dict)
    code_points: tuple[int, int] | None = None  # primaries and transfer, as numbered in ITU-T H.273
    light_levels: dict[bytes, bytes] = field(default_factory=dict)  # the HDR properties of a HEIF or AVIF

    def change_exif(self, changes: Mapping[int, Any], camera_changes: Mapping[int, Any] = {}) -> "Metadata":
        """A copy. A value of None removes its tag. The camera's tags are those of the Exif directory."""
        camera = {**self.exif.get(IFD.Exif, {}), **camera_changes}
        camera = {tag: value for tag, value in camera.items() if value is not None}
        exif, tags = Image.Exif(), {**self.exif, **changes, IFD.Exif: camera or None}
        exif.update({tag: value for tag, value in tags.items() if value is not None})
        return replace(self, exif=exif)

    def drop_colour_space(self) -> "Metadata":
        removed: dict[int, None] = dict.fromkeys(EXIF_COLOUR_TAGS)
        untagged = self.change_exif(removed, removed)
        return replace(untagged, icc_profile=None, png_colour={}, code_points=None, light_levels={})

    def mark_xmp(self) -> Element:
        """A copy of the XMP that says how the picture was made."""
        marked = copy.deepcopy(self.xmp)
        add_property(marked, "Iptc4xmpExt:DigitalSourceType", ALTERED_BY_MODEL)
        return marked

    @property
    def xmp_bytes(self) -> bytes:
        return encode_xmp(self.mark_xmp())

    @property
    def exif_bytes(self) -> bytes:
        if not len(self.exif):
            return b""
        # At the usual offset of 8, ExifTool 12 takes a signed PNG's tags for part of its manifest and skips them.
        block = self.exif.tobytes(offset=10)
        return block[:10] + struct.pack(">IH" if block[6:8] == b"MM" else "<IH", 10, 0) + block[14:]

    @property
    def png_info(self) -> PngImagePlugin.PngInfo:
        info = PngImagePlugin.PngInfo()
        primaries, transfer = self.code_points or (2, 2)
        # cICP overrules a profile, which says as much unless the picture is HDR.
        is_coded = transfer in (PQ, HLG) or not (self.icc_profile or 2 in (primaries, transfer))
        chunks = {b"cICP": bytes([primaries, transfer, 0, 1])} if is_coded else {}
        for kind, content in (chunks | self.png_colour).items():
            info.add(kind, content)
        for key, text in self.texts.items():
            info.add_text(key, text)
        info.add_itxt("XML:com.adobe.xmp", self.xmp_bytes)
        return info


def split_png(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    """Each chunk's kind, and all of its bytes."""
    start = 8
    while start + 12 <= len(content):
        length, kind = struct.unpack_from(">I4s", content, start)
        yield kind, content[start : start + length + 12]
        start += length + 12


def filter_tags(tags: Mapping[int, Any]) -> dict[int, Any]:
    """Cameras and editors leave values of the wrong type, any one of which would stop the whole block being written."""
    kept = {}
    for tag in tags:
        if is_safe_tag(TAGS.get(tag, "InteropVersion" if tag == 2 else "")):
            value, trial = tags[tag], Image.Exif()
            # Pillow reads text as Latin-1 but writes it as ASCII; as bytes it passes unchanged.
            trial[tag] = value.encode("latin-1", "replace") if isinstance(value, str) and not value.isascii() else value
            with suppress(struct.error, TypeError, ValueError, AttributeError):
                if len(trial.tobytes()) <= LONGEST_VALUE:
                    kept[tag] = trial[tag]
    return kept


def filter_exif(source: Image.Exif) -> Image.Exif:
    exif, camera = Image.Exif(), filter_tags(source.get_ifd(IFD.Exif))
    exif.update(filter_tags(source))
    if IFD.Interop in source.get_ifd(IFD.Exif) and (interop := filter_tags(source.get_ifd(IFD.Interop))):
        camera[IFD.Interop] = interop
    if camera:
        exif[IFD.Exif] = camera
    return exif


def filter_iptc(iptc: bytes) -> Iterator[tuple[str, bytes]]:
    """The name of each dataset that may stay, and all of its bytes, of which the first five are its header."""
    start = 0
    while iptc[start : start + 1] == b"\x1c" and start + 5 <= len(iptc):
        record, number, length = struct.unpack_from(">BBH", iptc, start + 1)
        if length & 0x8000:  # the length of the length
            length = (digits := length & 0x7FFF) + int.from_bytes(iptc[start + 5 : start + 5 + digits])
        if is_safe_tag(name := IPTC_NAMES.get((record, number), "")) and length <= LONGEST_VALUE:
            yield name, iptc[start : start + 5 + length]
        start += 5 + length


def imply_profile(metadata: Metadata, grey: bool) -> bytes | None:
    """From the first that is there of code points, PNG's chunks and EXIF's tags."""
    chunks, tags = metadata.png_colour, {**metadata.exif, **metadata.exif.get(IFD.Exif, {})}
    if metadata.code_points and metadata.code_points != (2, 2):  # 2 is "unspecified"
        return make_coded_profile(metadata.code_points, grey)
    if b"sRGB" in chunks:
        return None
    if b"gAMA" in chunks or b"cHRM" in chunks:
        points = [each / 1e5 for (each,) in struct.iter_unpack(">I", chunks.get(b"cHRM", b""))] or SRGB
        power = int.from_bytes(chunks.get(b"gAMA", b""))
        return make_profile(points, 1e5 / power if power else None, grey)
    if tags.get(Base.ColorSpace) == 1:
        return None
    if tags.get(Base.ColorSpace) == 2 or tags.get(IFD.Interop, {}).get(Base.InteropIndex) == "R03":
        return make_profile(ADOBE_RGB, ADOBE_GAMMA, grey)
    with suppress(KeyError, TypeError, ValueError):
        points = [float(each) for each in (*tags[Base.WhitePoint], *tags[Base.PrimaryChromaticities])]
        return make_profile(points, float(tags.get(Base.Gamma, 0)) or None, grey)
    return None


def read_metadata(image: Image.Image, content: bytes = b"", more_xmp: bytes = b"", **known: Any) -> Metadata:
    """Of a loaded image and its file's `content`. `known` are fields that Pillow does not read."""
    info, exif = image.info, image.getexif()
    if content and image.format == "PNG":
        known["png_colour"] = {kind: chunk[8:-4] for kind, chunk in split_png(content) if kind in PNG_COLOUR_CHUNKS}
        known["code_points"] = tuple(known["png_colour"].get(b"cICP", b"")[:2]) or None
    if content[:2] == b"BM" and content[14] == 124 and content[70:74] == b"DEBM":  # a version 5 header, and a profile
        start, length = struct.unpack_from("<II", content, 126)
        info["icc_profile"] = content[14 + start : 14 + start + length]
    packet = info.get("xmp") or b""
    packet = packet.encode() if isinstance(packet, str) else bytes(packet)
    xmp = read_xmp(packet, more_xmp)
    datasets = list(filter_iptc(known.pop("iptc", None) or info.get("photoshop", {}).get(IPTC_RESOURCE, b"")))
    texts = {key: text for key, text in getattr(image, "text", {}).items() if is_safe_tag(key)}
    encoding = "utf-8" if "CodedCharacterSet" in dict(datasets) else "cp1252"
    notes = [*texts.items(), *((name, dataset[5:].decode(encoding, "replace")) for name, dataset in datasets)]
    for name, (target, array) in XMP_CREDITS.items():
        if found := ["".join(filter(str.isprintable, text.replace("\n", " "))) for key, text in notes if key == name]:
            add_property(xmp, target, *found, array=array)
    metadata = Metadata(
        exif=filter_exif(exif),
        icc_profile=info.get("icc_profile") or None,
        xmp=xmp,
        xmp_is_damaged=parse_packet(packet) is None,
        iptc=b"".join(dataset for _, dataset in datasets),
        dpi=info.get("dpi") if image.format != "TIFF" or Base.XResolution in exif else None,
        texts=texts,
        **known,
    )
    if metadata.icc_profile or image.mode == "CMYK":
        return metadata
    grey = image.mode != "P" and Image.getmodebase(image.mode) == "L"
    return replace(metadata, icc_profile=imply_profile(metadata, grey), profile_is_implied=True)
