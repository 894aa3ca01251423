"""Photos labelled by person: CelebA's identity lists, FairFace, or a folder for each person as in LFW and CFP."""

from collections import defaultdict
from pathlib import Path

from mien.core.files import read_lines
from mien.errors import FileError, blame

IDENTITY_LISTS = ("identity_CelebA.txt", "CelebA-HQ-identity.txt")
FAIRFACE_LIST = "fairface_label_train.csv"  # it names nobody, but nearly every photo is of another person
CFP_VIEWS = ("frontal", "profile")


def read_rows(path: Path) -> list[list[str]]:
    return [line.split() for line in read_lines(path) if line.strip()]


def read_people(folder: Path) -> list[list[Path]]:
    """Each person's photos."""
    files = sorted(folder.rglob("[!.]*"))
    photos = [path for path in files if path.suffix.lower() in (".jpg", ".jpeg", ".png")]
    people = defaultdict(list)
    if listing := next((path for path in files if path.name in IDENTITY_LISTS), None):
        with blame(listing, "has a line that is not a file and a person", ValueError):
            owners = {Path(name).stem: person for name, person in read_rows(listing)}
        for photo in photos:
            if photo.stem in owners:
                people[owners[photo.stem]].append(photo)
    elif any(path.name == FAIRFACE_LIST for path in files):
        people.update({str(photo): [photo] for photo in photos if photo.parent.name == "train"})
    else:
        for photo in photos:
            people[str(photo.parents[1] if photo.parent.name in CFP_VIEWS else photo.parent)].append(photo)
    if len(people) < 2:
        raise FileError(folder, f"needs photos of several people: in a folder each, or listed in {IDENTITY_LISTS[0]}")
    return list(people.values())


def read_pairs(folder: Path) -> list[tuple[Path, Path, bool]]:
    """LFW's `pairs.txt`, in order: two photos, and whether they show one person."""
    listing = next(folder.rglob("pairs.txt"), None)
    if listing is None:
        raise FileError(folder, "holds no pairs.txt")
    photos, pairs = {path.stem: path for path in folder.rglob("*.jpg")}, []
    with blame(listing, "has a line that names no pair of photos here", ValueError, KeyError):
        for row in read_rows(listing)[1:]:
            first, first_number, second, second_number = [*row[:2], row[0], row[2]] if len(row) == 3 else row
            pairs.append(
                (
                    photos[f"{first}_{int(first_number):04d}"],
                    photos[f"{second}_{int(second_number):04d}"],
                    first == second,
                )
            )
    return pairs
