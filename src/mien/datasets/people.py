"""Photos labelled by person: CelebA's identity list, or a folder for each person as in LFW."""

from collections import defaultdict
from pathlib import Path

from mien.core.files import read_lines
from mien.errors import FileError, blame

CELEBA_LIST = "identity_CelebA.txt"


def table_rows(path: Path) -> list[list[str]]:
    return [line.split() for line in read_lines(path) if line.strip()]


def read_people(folder: Path) -> list[list[Path]]:
    """Each person's photos."""
    photos = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in (".jpg", ".jpeg", ".png"))
    people = defaultdict(list)
    if listing := next(folder.rglob(CELEBA_LIST), None):
        with blame(listing, "has a line that is not a file and a person", ValueError):
            owners = {Path(name).stem: person for name, person in table_rows(listing)}
        for photo in photos:
            if photo.stem in owners:
                people[owners[photo.stem]].append(photo)
    else:
        for photo in photos:
            people[str(photo.parent)].append(photo)
    if len(people) < 2:
        raise FileError(folder, f"needs photos of several people: in a folder each, or listed in {CELEBA_LIST}")
    return list(people.values())


def read_pairs(folder: Path) -> list[tuple[Path, Path, bool]]:
    """LFW's `pairs.txt`, in order: two photos, and whether they show one person."""
    listing = next(folder.rglob("pairs.txt"), None)
    if listing is None:
        raise FileError(folder, "holds no pairs.txt")
    photos, pairs = {path.stem: path for path in folder.rglob("*.jpg")}, []
    with blame(listing, "has a line that names no pair of photos here", ValueError, KeyError):
        for row in table_rows(listing)[1:]:
            first, first_number, second, second_number = [*row[:2], row[0], row[2]] if len(row) == 3 else row
            pairs.append(
                (
                    photos[f"{first}_{int(first_number):04d}"],
                    photos[f"{second}_{int(second_number):04d}"],
                    first == second,
                )
            )
    return pairs
