"""The container of HEIF and AVIF stills (ISO/IEC 23008-12): items, their properties, and references between them."""

import io
import itertools
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field

ESSENTIAL = (b"hvcC", b"av1C", b"auxC", b"irot", b"imir", b"clap")  # properties that a reader may not ignore


@dataclass(eq=False)
class Item:
    kind: bytes
    data: bytes = b""
    properties: dict[bytes, bytes] = field(default_factory=dict)  # an item has two `colr`, so theirs is in the key
    references: dict[bytes, list["Item"]] = field(default_factory=dict)
    hidden: bool = False
    content_type: bytes = b""

    def list_parts(self) -> list["Item"]:
        """Itself, and its tiles if it is a grid."""
        return [self, *dict.fromkeys(self.references.get(b"dimg", []))]


@dataclass
class Container:
    brands: bytes
    items: list[Item]
    primary: Item
    alternatives: list[Item] = field(default_factory=list)  # of which a reader shows the first that it can

    def find_referring(self, kind: bytes, target: Item) -> list[Item]:
        return [item for item in self.items if target in item.references.get(kind, [])]


def split_boxes(content: bytes) -> Iterator[tuple[bytes, bytes]]:
    start = 0
    while start + 8 <= len(content):
        (size, kind), header = struct.unpack_from(">I4s", content, start), 8
        if size == 1:
            size, header = int.from_bytes(content[start + 8 : start + 16]), 16
        end = start + max(size, header) if size else len(content)
        yield kind, content[start + header : end]
        start = end


class Fields(io.BytesIO):
    """The numbers of a box that begins with a version and flags."""

    def __init__(self, body: bytes) -> None:
        super().__init__(body)
        self.version, self.flags = self.take(1), self.take(3)

    def take(self, size: int) -> int:
        if len(digits := self.read(size)) < size:
            raise ValueError("a box is cut short")
        return int.from_bytes(digits)


def locate_items(iloc: Fields, content: bytes, idat: bytes) -> Iterator[tuple[int, bytes]]:
    (offset_size, length_size), (base_size, index_size) = divmod(iloc.take(1), 16), divmod(iloc.take(1), 16)
    id_size, room = 4 if iloc.version == 2 else 2, 4 * len(content)
    for _ in range(iloc.take(id_size)):
        number, source = iloc.take(id_size), idat if iloc.version and iloc.take(2) else content
        _, base, extents = iloc.take(2), iloc.take(base_size), []
        for _ in range(iloc.take(2)):
            iloc.take(index_size if iloc.version else 0)
            start = base + iloc.take(offset_size)
            extents.append(source[start : start + (iloc.take(length_size) or len(source))])
            if (room := room - len(extents[-1]) - 1) < 0:
                raise ValueError("items overlap")
        yield number, b"".join(extents)


def read_container(content: bytes) -> Container | None:
    """None for an animation that has no still picture."""
    top = dict(split_boxes(content))
    meta = dict(split_boxes(top.get(b"meta", b"")[4:]))
    if b"pitm" not in meta:
        return None
    items = {}
    for _, body in split_boxes(meta[b"iinf"][8 if meta[b"iinf"][0] else 6 :]):
        entry = Fields(body)
        number, _, kind = entry.take(4 if entry.version == 3 else 2), entry.take(2), entry.read(4)
        items[number] = Item(kind, hidden=bool(entry.flags & 1), content_type=entry.read().partition(b"\0")[2])
    for number, data in locate_items(Fields(meta[b"iloc"]), content, meta.get(b"idat", b"")):
        items[number].data = data
    boxes = list(split_boxes(meta[b"iprp"]))
    properties = list(split_boxes(dict(boxes)[b"ipco"]))
    for ipma in (Fields(body) for kind, body in boxes if kind == b"ipma"):
        for _ in range(ipma.take(4)):
            item = items[ipma.take(4 if ipma.version else 2)]
            for _ in range(ipma.take(1)):
                if place := ipma.take(2) & 0x7FFF if ipma.flags & 1 else ipma.take(1) & 0x7F:
                    kind, body = properties[place - 1]
                    item.properties |= {kind + body[:4]: body[4:]} if kind == b"colr" else {kind: body}
    iref = meta.get(b"iref", b"\0")
    for kind, body in split_boxes(iref[4:]):
        reference, size = Fields(bytes(4) + body), 4 if iref[0] else 2
        targets = items[reference.take(size)].references.setdefault(kind, [])
        numbers = [reference.take(size) for _ in range(reference.take(2))]
        targets += [items[number] for number in numbers if number in items]
    return Container(top[b"ftyp"], list(items.values()), items[int.from_bytes(meta[b"pitm"][4:])])


def make_box(kind: bytes, *parts: bytes) -> bytes:
    return struct.pack(">I", 4 + len(kind) + sum(map(len, parts))) + kind + b"".join(parts)


def encode_container(container: Container) -> bytes:
    numbers = {item: number for number, item in enumerate(container.items, 1)}
    places: dict[tuple[bytes, bytes], int] = {}
    entries, references, associations = [], [], []
    for item, number in numbers.items():
        entry = struct.pack(">BxxBHH4sx", 2, item.hidden, number, 0, item.kind)
        entries.append(make_box(b"infe", entry, item.content_type))
        for kind, targets in item.references.items():
            if ids := [numbers[target] for target in targets if target in numbers]:
                references.append(make_box(kind, struct.pack(f">HH{len(ids)}H", number, len(ids), *ids)))
        ids = [
            places.setdefault(each, len(places) + 1) | (each[0] in ESSENTIAL) << 15 for each in item.properties.items()
        ]
        associations += [struct.pack(f">HB{len(ids)}H", number, len(ids), *ids)] if ids else []
    ipma = make_box(b"ipma", struct.pack(">II", 1, len(associations)), *associations)
    group = [len(numbers) + 1, len(container.alternatives), *(numbers[each] for each in container.alternatives)]

    def make_header(data_start: int) -> bytes:
        starts = itertools.accumulate((len(item.data) for item in numbers), initial=data_start)
        extents = [
            struct.pack(">HHHII", numbers[item], 0, 1, at, len(item.data))
            for item, at in zip(numbers, starts, strict=False)
        ]
        return make_box(b"ftyp", container.brands) + make_box(
            b"meta",
            bytes(4),
            make_box(b"hdlr", bytes(8), b"pict", bytes(13)),
            make_box(b"pitm", struct.pack(">4xH", numbers[container.primary])),
            make_box(b"iloc", struct.pack(">4xBxH", 0x44, len(extents)), *extents),
            make_box(b"iinf", struct.pack(">4xH", len(entries)), *entries),
            make_box(b"iref", bytes(4), *references) if references else b"",
            make_box(b"iprp", make_box(b"ipco", *itertools.starmap(make_box, places)), ipma),
            make_box(b"grpl", make_box(b"altr", struct.pack(f">4x{len(group)}I", *group))) if group[1] else b"",
        )

    return make_header(len(make_header(0)) + 8) + make_box(b"mdat", *(item.data for item in numbers))
