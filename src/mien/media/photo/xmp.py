"""XMP, held as one `rdf:Description` element and written afresh."""

from collections.abc import Callable
from xml.etree import ElementTree
from xml.etree.ElementTree import Element, SubElement

from mien.media.safe_tags import is_safe_tag

TAG_NAMESPACES = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "xmpRights": "http://ns.adobe.com/xap/1.0/rights/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "aux": "http://ns.adobe.com/exif/1.0/aux/",
    "exifEX": "http://cipa.jp/exif/1.0/",
    "plus": "http://ns.useplus.org/ldf/xmp/1.0/",
    "cc": "http://creativecommons.org/ns#",
    "GPano": "http://ns.google.com/photos/1.0/panorama/",
}
GAIN_MAP_NAMESPACES = {
    "hdrgm": "http://ns.adobe.com/hdr-gain-map/1.0/",
    "HDRGainMap": "http://ns.apple.com/HDRGainMap/1.0/",
    "apdi": "http://ns.apple.com/pixeldatainfo/1.0/",
}
NAMESPACES = {
    **TAG_NAMESPACES,
    **GAIN_MAP_NAMESPACES,
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "xml": "http://www.w3.org/XML/1998/namespace",
    "Iptc4xmpExt": "http://iptc.org/std/Iptc4xmpExt/2008-02-29/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "Container": "http://ns.google.com/photos/1.0/container/",
    "Item": "http://ns.google.com/photos/1.0/container/item/",
}
PREFIXES = {address: prefix for prefix, address in NAMESPACES.items()}
for address, prefix in PREFIXES.items():
    ElementTree.register_namespace(prefix, address)  # some readers of gain maps go by the prefix

Rule = Callable[[str, str], bool]  # whether a property stays, by its prefix and name


def qualify(name: str) -> str:
    """From `dc:rights` to ElementTree's form."""
    prefix, _, local = name.partition(":")
    return f"{{{NAMESPACES[prefix]}}}{local}"


def is_safe_property(prefix: str, name: str) -> bool:
    # Orientation is written once, in EXIF.
    return prefix in TAG_NAMESPACES and is_safe_tag(name) and name != "Orientation"


def is_gain_map_property(prefix: str, name: str) -> bool:
    return prefix in GAIN_MAP_NAMESPACES


def parse_packet(packet: bytes) -> list[Element] | None:
    """Its descriptions, or None if it is damaged."""
    try:
        root = ElementTree.fromstring(packet.strip(b"\0 \r\n") or b"<empty/>")
    except (ElementTree.ParseError, ValueError, LookupError):
        return None
    return [description for rdf in root.iter(qualify("rdf:RDF")) for description in rdf]


def read_xmp(*packets: bytes, rule: Rule = is_safe_property) -> Element:
    """The properties of all `packets` that pass `rule`, at every depth. A damaged packet has none."""

    def stays(qualified: str) -> bool:
        address, _, name = qualified[1:].partition("}")
        prefix = PREFIXES.get(address, "")
        return name != "about" if prefix in ("rdf", "xml") else rule(prefix, name)

    merged = Element(qualify("rdf:Description"))
    for packet in packets:
        for description in parse_packet(packet) or []:
            merged.attrib |= description.attrib
            merged.extend(description)
    for element in list(merged.iter()):
        element.attrib = {name: value for name, value in element.attrib.items() if stays(name)}
        element[:] = [child for child in element if stays(child.tag)]
    return merged


def has_property(xmp: Element, name: str) -> bool:
    return qualify(name) in xmp.attrib or xmp.find(qualify(name)) is not None


def add_property(xmp: Element, name: str, *texts: str, array: str = "") -> None:
    """Unless it is there already. `array` is Seq for an ordered list, or Alt for one text in any language."""
    if has_property(xmp, name):
        return
    element = SubElement(xmp, qualify(name))
    if not array:
        element.text = texts[0]
        return
    items = SubElement(element, qualify(f"rdf:{array}"))
    for text in texts:
        SubElement(items, qualify("rdf:li"), {qualify("xml:lang"): "x-default"} if array == "Alt" else {}).text = text


def encode_xmp(xmp: Element) -> bytes:
    description = Element(xmp.tag, {qualify("rdf:about"): "", **xmp.attrib})
    description.extend(xmp)
    head = f'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}">'
    return f"{head}{ElementTree.tostring(description, 'unicode')}</rdf:RDF></x:xmpmeta>".encode()
