"""The parts of a HEIF or AVIF that Pillow does not handle: the primary item's colour tags, and its gain map."""

import io
import struct
from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from mien.media.photo.boxes import Container, Item, encode_container, read_container
from mien.media.photo.gain_map import APPLE_GAIN_MAP, QUALITY, GainMap, decode_gain, filter_maker_note
from mien.media.photo.metadata import Metadata
from mien.media.photo.profiles import make_coded_profile
from mien.media.photo.xmp import add_property, encode_xmp, is_gain_map_property, read_xmp

NCLX, PROFILE, TURNS = b"colrnclx", b"colrprof", (b"irot", b"imir")
USUAL_MATRIX = b"\0\6\x80"  # BT.601 at full range, which an encoder uses where it names none
LIGHT_LEVELS = (b"clli", b"mdcv", b"amve", b"ndwt")
ALPHA = (b"urn:mpeg:mpegB:cicp:systems:auxiliary:alpha", b"urn:mpeg:hevc:2015:auxid:1")
PICTURES = (b"hvc1", b"av01", b"grid")


def get_property(item: Item, kind: bytes) -> bytes:
    """A grid may leave it to its tiles."""
    return next((part.properties[kind] for part in item.list_parts() if kind in part.properties), b"")


def pick_properties(item: Item, *kinds: bytes) -> dict[bytes, bytes]:
    return {kind: body for kind, body in item.properties.items() if kind in kinds}


def get_role(item: Item) -> bytes:
    return item.properties.get(b"auxC", b"")[4:].partition(b"\0")[0]


def read_code_points(nclx: bytes) -> Any:
    return struct.unpack_from(">HH", nclx) if nclx else None


def read_colour_tags(container: Container) -> dict[str, Any]:
    """As fields of `Metadata`."""
    code_points = read_code_points(get_property(container.primary, NCLX))
    return {"code_points": code_points, "light_levels": pick_properties(container.primary, *LIGHT_LEVELS)}


def read_extras(container: Container, exif: Image.Exif, base: np.ndarray) -> tuple[GainMap | None, int]:
    """The gain map, and how many other pictures there are, not counting thumbnails."""
    primary, auxiliaries = container.primary, container.find_referring(b"auxl", container.primary)
    tone_map = next((each for each in container.find_referring(b"dimg", primary) if each.kind == b"tmap"), None)
    apple = next((each for each in auxiliaries if get_role(each) == APPLE_GAIN_MAP.encode()), None)
    item = tone_map.references[b"dimg"][1] if tone_map else apple
    parts = {part for each in container.items for part in each.references.get(b"dimg", [])} | {primary, item}
    pictures = [each for each in container.items if each.kind in PICTURES and each not in parts]
    others = sum(b"thmb" not in each.references and get_role(each) not in ALPHA for each in pictures)
    if item is None:
        return None, others
    # It is decoded as a file of its own, turned as its picture is.
    properties = {kind: body for kind, body in item.properties.items() if kind not in (b"auxC", *TURNS)}
    alone = replace(item, properties=properties | pick_properties(primary, *TURNS), hidden=False)
    brands = container.brands.replace(b"tmap", b"mif1")
    pixels = decode_gain(encode_container(Container(brands, alone.list_parts(), alone)), base)
    packets = [each.data for each in container.find_referring(b"cdsc", item) if item is apple]
    gain_map = GainMap(pixels, base.copy(), read_xmp(*packets, rule=is_gain_map_property))
    if item is apple:
        add_property(gain_map.xmp, "HDRGainMap:HDRGainMapVersion", "65536")
        gain_map = replace(gain_map, maker_note=filter_maker_note(exif))
    if tone_map:
        properties = pick_properties(tone_map, NCLX, PROFILE, b"pixi", *LIGHT_LEVELS)
        profile = properties.get(PROFILE) or make_coded_profile(read_code_points(properties.get(NCLX, b"")) or (1, 13))
        gain_map = replace(gain_map, iso=tone_map.data[1:], icc_profile=profile, heif_properties=properties)
    return gain_map, others


def add_gain_map(container: Container, gain_map: GainMap, kind: str, options: dict[str, Any]) -> None:
    gain_map.image.save(file := io.BytesIO(), kind, **options | {"quality": QUALITY})
    encoded, primary = read_container(file.getvalue()), container.primary
    assert encoded
    item, unspecified = encoded.primary, struct.pack(">HH", 2, 2)
    item.hidden = True
    item.properties[NCLX] = unspecified + (get_property(item, NCLX)[4:] or USUAL_MATRIX)
    container.items += item.list_parts()
    if gain_map.is_apple and kind == "HEIF":
        item.properties = {b"auxC": bytes(4) + APPLE_GAIN_MAP.encode() + b"\0"} | item.properties
        item.references[b"auxl"] = [primary]
        packet = encode_xmp(gain_map.xmp)
        container.items.append(Item(b"mime", packet, {}, {b"cdsc": [item]}, True, b"application/rdf+xml\0"))
    if gain_map.iso:
        colour = {PROFILE: gain_map.icc_profile} if gain_map.icc_profile else {NCLX: unspecified + b"\0\2\x80"}
        properties = pick_properties(primary, b"ispe") | (gain_map.heif_properties or colour)
        tone_map = Item(b"tmap", b"\0" + gain_map.iso, properties, {b"dimg": [primary, item]})
        container.items.append(tone_map)
        container.alternatives = [tone_map, primary]
        container.brands += b"tmap"


def finish_file(
    content: bytes, kind: str, metadata: Metadata, gain_map: GainMap | None, coding: dict[str, Any]
) -> bytes:
    """Add what the encoders leave out. They label every picture as sRGB, or not at all."""
    container = read_container(content)
    assert container
    primary = container.primary
    old = get_property(primary, NCLX)
    new = struct.pack(">HH", *metadata.code_points) + (old[4:] or USUAL_MATRIX) if metadata.code_points else old
    if container.brands.startswith(b"avis"):  # an animation, whose track would not follow its data to a new place
        return content.replace(NCLX + old, NCLX + new)
    # Crops and turns must stay last.
    added = metadata.light_levels | ({NCLX: new} if new else {})
    primary.properties = added | {kind: body for kind, body in primary.properties.items() if kind not in added}
    if gain_map:
        add_gain_map(container, gain_map, kind, coding)
    return encode_container(container)
