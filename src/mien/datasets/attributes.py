"""Splitting a folder in two by a table of attributes: CelebA's `list_attr_celeba.txt`, or a CSV file."""

import csv
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from mien.core.files import read_lines
from mien.errors import FileError, blame
from mien.media.sources import list_media

YES, NO = ("true", "t", "yes", "y"), ("false", "f", "no", "n")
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


def parse_answer(cell: str) -> bool:
    if cell.lower() in (*YES, *NO):
        return cell.lower() in YES
    with suppress(ValueError):
        if (number := float(cell.replace(",", ".").replace("\N{MINUS SIGN}", "-"))) in (1, 0, -1):
            return number == 1
    raise ValueError(f"{cell!r} must be 1 for yes, or -1 or 0 for no")


def split_by(folder: Path, table: Path, attribute: str) -> tuple[list[Path], list[Path]]:
    """Photos without the attribute and photos with it. Those at one place in the two lists are otherwise alike."""
    if not (rows := read_table(table)):
        raise FileError(table, "is empty")
    # A spreadsheet may have a title above its header.
    top = [[cell.casefold() for cell in row if cell] for _, row in rows[:20]]
    start = next((at for at, row in enumerate(top) if attribute.casefold() in row and len(row) > 1), 0)
    (_, header), *rows = rows[start:]
    places = {name.casefold(): at for at, name in enumerate(header)}
    if attribute.casefold() not in places:
        raise FileError(table, f"has no column {attribute!r}; its header is: {', '.join(header)[:600]}")
    columns = [places[name] for name in dict.fromkeys(map(str.casefold, (attribute, *HELD_EQUAL))) if name in places]
    photos = defaultdict(list)
    for path in list_media(folder):
        photos[path.stem].append(path)
    kinds: dict[tuple[bool, ...], tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    # The files are in the first column, unless another has their whole names, as when pandas has added its index.
    names = {path.name for paths in photos.values() for path in paths}
    file_column = next((at for _, row in rows for at, cell in enumerate(row) if cell in names), 0)
    for number, row in rows:
        name = row[file_column] if file_column < len(row) else ""
        if named := photos.get(name.rpartition(".")[0] or name):
            with blame(table, f"line {number} cannot be used", ValueError):
                if len(named) > 1:
                    raise ValueError(f"{name} could be any of several photos in {folder}")
                if len(row) != len(header):
                    raise ValueError(f"it has {len(row)} cells, and the header {len(header)}")
                has, *others = (parse_answer(row[at]) for at in columns)
            kinds[tuple(others)][has].extend(named)
    if not kinds:
        raise FileError(table, f"names none of the photos in {folder}")
    pairs = [pair for without, having in kinds.values() for pair in zip(without, having, strict=False)]
    if not pairs:
        raise FileError(table, f"does not list photos in {folder} that are alike but for {attribute}")
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]
