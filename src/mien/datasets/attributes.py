"""Splitting a folder in two by a table of attributes: CelebA's `list_attr_celeba.txt`, or a CSV file."""

import csv
import re
from collections import defaultdict
from pathlib import Path

from mien.core.files import read_lines
from mien.errors import FileError, blame
from mien.media.sources import media_in

YES = re.compile(r"\+?0*1([.,]0*)?|true|t|yes|y", re.IGNORECASE)
NO = re.compile(r"([-\N{MINUS SIGN}]0*1|-?0+)([.,]0*)?|false|f|no|n", re.IGNORECASE)
# The two sides get equal numbers of these, or a look would learn whatever goes with its attribute.
HELD_EQUAL = ("Male", "Young", "Smiling", "Mouth_Slightly_Open", "Eyeglasses")


def read_table(table: Path) -> list[tuple[int, list[str]]]:
    """Each row with its line number. The header has a name for the column of files."""
    lines = read_lines(table)
    if table.suffix.lower() in (".csv", ".tsv"):
        if lines[0].strip('"').lower().startswith("sep="):  # Excel's way to name the delimiter
            lines[0] = ""
        with blame(table, "cannot be read as a table", csv.Error):
            cells = csv.reader(lines, delimiter=max(",;\t|", key="".join(lines[:20]).count), skipinitialspace=True)
            rows = [(cells.line_num, [cell.strip() for cell in row]) for row in cells]
        return [(at, row) for at, row in rows if any(row)]
    rows = [(at, line.split()) for at, line in enumerate(lines, 1) if line.strip()]
    return [(at, ["file", *row]) for at, row in rows[1:2]] + rows[2:]


def split_by(folder: Path, table: Path, attribute: str) -> tuple[list[Path], list[Path]]:
    """Photos without the attribute and photos with it. Those at one place in the two lists are otherwise alike."""
    rows = read_table(table) or [(0, [])]
    # A spreadsheet may have a title above its header.
    start = next((at for at, (_, row) in enumerate(rows[:20]) if attribute.casefold() in map(str.casefold, row[1:])), 0)
    (_, header), *rows = rows[start:]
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
            if len(row) != len(header) or not all(YES.fullmatch(row[at]) or NO.fullmatch(row[at]) for at in columns):
                raise FileError(table, f"line {number}: needs {len(header)} cells, with 1 for yes and -1 or 0 for no")
            has, *others = (bool(YES.fullmatch(row[at])) for at in columns)
            kinds[tuple(others)][has].extend(named)
    if not kinds:
        raise FileError(table, f"names none of the photos in {folder} in its first column")
    pairs = [pair for without, having in kinds.values() for pair in zip(without, having, strict=False)]
    if not pairs:
        raise FileError(table, f"does not list photos in {folder} that are alike but for {attribute}")
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
