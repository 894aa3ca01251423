"""The parts of a JPEG that Pillow does not handle: long XMP, IPTC, and the pictures that follow the first."""

import copy
import hashlib
import io
import struct
from collections.abc import Callable, Iterator
from typing import Any
from xml.etree.ElementTree import Element, SubElement

import numpy as np
from PIL import Image
from PIL.TiffImagePlugin import ImageFileDirectory_v2

from mien.media.photo.gain_map import APPLE_GAIN_MAP, QUALITY, GainMap, decode_gain, filter_maker_note
from mien.media.photo.metadata import IPTC_RESOURCE, Metadata
from mien.media.photo.xmp import add_property, encode_xmp, is_gain_map_property, qualify, read_xmp

APP1, APP2, APP13, START_OF_SCAN = 0xE1, 0xE2, 0xED, 0xDA
XMP, EXTENDED_XMP = b"http://ns.adobe.com/xap/1.0/\0", b"http://ns.adobe.com/xmp/extension/\0"
ISO_GAIN_MAP, INDEX = b"urn:iso:std:iso:ts:21496:-1\0", b"MPF\0"  # the index is that of CIPA DC-007
VERSION_TAG, COUNT_TAG, ENTRIES_TAG = 0xB000, 0xB001, 0xB002
PRIMARY, THUMBNAIL = 3, 1  # classes of picture in the index
SEGMENT_ROOM = 65_400


def make_segment(marker: int, body: bytes) -> bytes:
    return struct.pack(">BBH", 0xFF, marker, len(body) + 2) + body


def find_segments(content: bytes, prefix: bytes, start: int = 0) -> Iterator[tuple[int, bytes]]:
    """Each one's place and content, after `prefix`, in the header of the picture at `start`."""
    start += 2
    while start + 4 <= len(content) and content[start] == 0xFF and content[start + 1] != START_OF_SCAN:
        end = start + (1 if content[start + 1] == 0xFF else 2 + int.from_bytes(content[start + 2 : start + 4]))
        if content.startswith(prefix, start + 4, end):
            yield start + 4 + len(prefix), content[start + 4 + len(prefix) : end]
        start = end


def read_extended_xmp(content: bytes) -> bytes:
    # Each part follows a digest, the whole length and its own offset.
    return b"".join(part[40:] for part in sorted(part for _, part in find_segments(content, EXTENDED_XMP)))


def find_further_pictures(content: bytes) -> Iterator[bytes]:
    """All that the index lists, but the first and its thumbnails."""
    for place, index in find_segments(content, INDEX):
        tags, file = ImageFileDirectory_v2(index[:8]), io.BytesIO(index)
        file.seek(tags.next)
        tags.load(file)
        entries = struct.iter_unpack(f"{'>' if index[:2] == b'MM' else '<'}III4x", tags.get(ENTRIES_TAG, b""))
        for attributes, size, offset in entries:
            if offset and attributes >> 16 & 0xFF != THUMBNAIL:
                yield content[place + offset : place + offset + size]


def read_extras(content: bytes, exif: Image.Exif, base: np.ndarray) -> tuple[GainMap | None, int]:
    """The gain map, and how many other pictures there are."""
    pictures = list(find_further_pictures(content))
    for picture in pictures:
        xmp = read_xmp(*(packet for _, packet in find_segments(picture, XMP)), rule=is_gain_map_property)
        iso = b"".join(part for _, part in find_segments(picture, ISO_GAIN_MAP))
        described = GainMap(base, base, xmp, iso)
        if iso or described.is_adobe or described.is_apple:
            profile = Image.open(io.BytesIO(picture), formats=["JPEG"]).info.get("icc_profile")
            note = filter_maker_note(exif) if described.is_apple else b""
            return GainMap(decode_gain(picture, base), base.copy(), xmp, iso, note, profile), len(pictures) - 1
    return None, len(pictures)


def make_xmp_segments(xmp: Element) -> bytes:
    """The longest properties move to extended XMP, until the rest fit in one segment."""
    extension, segments = Element(xmp.tag), b""
    while len(encode_xmp(xmp)) > SEGMENT_ROOM - 200:
        name = max(xmp.attrib, key=lambda each: len(xmp.attrib[each]), default="")
        child = max(xmp, key=lambda each: len("".join(each.itertext())))
        if len(xmp.get(name, "")) > len("".join(child.itertext())):
            extension.set(name, xmp.attrib.pop(name))
        else:
            xmp.remove(child)
            extension.append(child)
    if len(extension) or extension.attrib:
        packet = encode_xmp(extension)
        digest = hashlib.md5(packet, usedforsecurity=False).hexdigest().upper()
        xmp.set(qualify("xmpNote:HasExtendedXMP"), digest)
        for start in range(0, len(packet), SEGMENT_ROOM):
            header = EXTENDED_XMP + digest.encode() + struct.pack(">II", len(packet), start)
            segments += make_segment(APP1, header + packet[start : start + SEGMENT_ROOM])
    return make_segment(APP1, XMP + encode_xmp(xmp)) + segments


def encode_gain_map(gain_map: GainMap) -> bytes:
    xmp, file = copy.deepcopy(gain_map.xmp), io.BytesIO()
    if gain_map.is_apple:
        add_property(xmp, "apdi:AuxiliaryImageType", APPLE_GAIN_MAP)
    segments = make_segment(APP1, XMP + encode_xmp(xmp)) if gain_map.is_apple or gain_map.is_adobe else b""
    segments += make_segment(APP2, ISO_GAIN_MAP + gain_map.iso) if gain_map.iso else b""
    gain_map.image.save(file, "JPEG", quality=QUALITY, subsampling=0, extra=segments, icc_profile=gain_map.icc_profile)
    return file.getvalue()


def list_gain_map(xmp: Element, length: int) -> None:
    """As Ultra HDR asks of the first picture."""
    xmp.set(qualify("hdrgm:Version"), "1.0")
    items = SubElement(SubElement(xmp, qualify("Container:Directory")), qualify("rdf:Seq"))
    for fields in ({"Semantic": "Primary"}, {"Semantic": "GainMap", "Length": str(length)}):
        item = SubElement(items, qualify("rdf:li"), {qualify("rdf:parseType"): "Resource"})
        attributes = {qualify(f"Item:{name}"): value for name, value in (fields | {"Mime": "image/jpeg"}).items()}
        SubElement(item, qualify("Container:Item"), attributes)


def make_index(first_size: int = 0, second_size: int = 0, second_offset: int = 0) -> bytes:
    """The offset counts from this segment, so it stays true when a manifest is put in ahead of it."""
    entries = struct.pack(">III4xIII4x", PRIMARY << 16, first_size, 0, 0, second_size, second_offset)
    tags = struct.pack(">HHI4sHHIIHHII", VERSION_TAG, 7, 4, b"0100", COUNT_TAG, 4, 1, 2, ENTRIES_TAG, 7, 32, 50)
    return make_segment(APP2, INDEX + b"MM\0*\0\0\0\x08\0\x03" + tags + bytes(4) + entries)


def encode_jpeg(image: Image.Image, metadata: Metadata, gain_map: GainMap | None, options: dict[str, Any]) -> bytes:
    xmp, file, second = metadata.mark_xmp(), io.BytesIO(), encode_gain_map(gain_map) if gain_map else b""
    if gain_map and gain_map.is_adobe:
        list_gain_map(xmp, len(second))
    segments = make_xmp_segments(xmp)
    if gain_map:
        segments += (make_segment(APP2, ISO_GAIN_MAP + bytes(4)) if gain_map.iso else b"") + make_index()
    if iptc := metadata.iptc:
        resource = struct.pack(">4sHHI", b"8BIM", IPTC_RESOURCE, 0, len(iptc)) + iptc + bytes(len(iptc) % 2)
        segments += make_segment(APP13, b"Photoshop 3.0\0" + resource)
    image.save(file, "JPEG", **options | {"xmp": None, "extra": segments})
    first = file.getvalue()
    if not gain_map:
        return first
    place = next(find_segments(first, INDEX))[0]
    return first.replace(make_index(), make_index(len(first), len(second), len(first) - place), 1) + second


def allow_for_manifest(content: bytes, measure_signed: Callable[[], int]) -> bytes:
    """The index gives the first picture's length, which signing will add to. Other files come back as they are."""
    if not content.startswith(b"\xff\xd8") or not (found := next(find_segments(content, INDEX), None)):
        return content
    first, second, offset = struct.unpack_from(">4xI12xII", found[1], 50)
    grown = first + measure_signed() - len(content)
    return content.replace(make_index(first, second, offset), make_index(grown, second, offset), 1)
