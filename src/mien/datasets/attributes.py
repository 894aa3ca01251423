"""Splitting a folder in two by a table of attributes: CelebA's `list_attr_celeba.txt`, or a CSV file."""

import csv
from collections import defaultdict
from pathlib import Path

from mien.errors import FileError, blame
from mien.media.sources import media_in

ANSWERS = {"1": True, "true": True, "yes": True, "-1": False, "0": False, "false": False, "no": False}
# The two sides get equal numbers of these, or a look would learn whatever goes with its attribute.
HELD_EQUAL = ("Male", "Young", "Smiling", "Mouth_Slightly_Open", "Eyeglasses")


def numbered_rows(table: Path) -> list[tuple[int, list[str]]]:
    """The first is the header, with a name for the column of files."""
    with blame(table, "cannot be read as UTF-8 text", UnicodeError, csv.Error):
        lines = table.read_text(encoding="utf-8-sig").splitlines()
        if table.suffix.lower() == ".csv":
            cells = csv.reader(lines, delimiter=max(",;\t", key="".join(lines[:20]).count))
            return [(at, [cell.strip() for cell in row]) for at, row in enumerate(cells, 1) if any(row)]
    rows = [(at, line.split()) for at, line in enumerate(lines, 1) if line.strip()]
    return [(at, ["file", *row]) for at, row in rows[1:2]] + rows[2:]


def split_by(folder: Path, table: Path, attribute: str) -> tuple[list[Path], list[Path]]:
    """Photos without the attribute and photos with it. Those at one place in the two lists are otherwise alike."""
    (_, header), *rows = numbered_rows(table) or [(0, [])]
    places = {name.casefold(): at for at, name in enumerate(header)}
    if attribute.casefold() not in places:
        raise FileError(table, f"has no column {attribute!r}; its header is: {', '.join(header)[:600]}")
    columns = [places[name] for name in dict.fromkeys(map(str.casefold, (attribute, *HELD_EQUAL))) if name in places]
    photos = defaultdict(list)
    for path in media_in(folder):
        photos[path.stem].append(path)
    kinds: dict[tuple[bool, ...], tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for number, row in rows:
        if len(named := photos.get(row[0].rpartition(".")[0] or row[0], [])) > 1:
            raise FileError(table, f"line {number}: {row[0]} could be any of several photos in {folder}")
        if named:
            if len(row) != len(header) or not all(row[at].lower() in ANSWERS for at in columns):
                raise FileError(table, f"line {number}: needs {len(header)} cells, with 1 for yes and -1 or 0 for no")
            has, *others = (ANSWERS[row[at].lower()] for at in columns)
            kinds[tuple(others)][has].extend(named)
    if not kinds:
        raise FileError(table, f"names none of the photos in {folder} in its first column")
    pairs = [pair for without, having in kinds.values() for pair in zip(without, having, strict=False)]
    if not pairs:
        raise FileError(table, f"does not list photos in {folder} that are alike but for {attribute}")
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
