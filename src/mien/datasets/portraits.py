"""Photos with labelled points: 300-W's `.pts`, IMM's `.asf` and dlib's XML."""

import logging
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.parsers import expat

import numpy as np
from PIL import Image

from mien.core.files import read_lines
from mien.errors import FileError, blame

log = logging.getLogger(__name__)

PHOTO_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp")


@dataclass(frozen=True, eq=False)
class Portrait:
    path: Path
    landmarks: np.ndarray
    origin: str  # the annotation's file, and its line where the file holds many


def number_lines(path: Path) -> list[tuple[int, str]]:
    lines = read_lines(path)
    return [(number, line.strip()) for number, line in enumerate(lines, 1) if line.strip()[:1] not in ("", "#")]


def parse_point(values: list[str], path: Path, number: int) -> np.ndarray:
    try:
        return np.asarray_chkfinite(values, float).reshape(2)
    except ValueError:
        raise FileError(path, f"line {number}: {' '.join(values)[:40]!r} is not a pair of numbers") from None


def check_count(points: list[np.ndarray], promise: tuple[int, int] | None, path: Path) -> np.ndarray:
    if promise and promise[1] != len(points):
        raise FileError(path, f"line {promise[0]}: promises {promise[1]} points, but {len(points)} follow")
    if not points:
        raise FileError(path, "holds no points")
    return np.array(points)


def read_pts(path: Path) -> np.ndarray:
    points, promise = [], None
    for number, line in number_lines(path):
        if header := re.fullmatch(r"n_points\s*:\s*(\d+)", line, re.IGNORECASE):
            promise = number, int(header[1])
        elif not re.fullmatch(r"[{}]|version\s*:.*", line, re.IGNORECASE):
            points.append(parse_point(line.split(), path, number))
    return check_count(points, promise, path) - 1  # the format counts pixels from 1


def read_asf(path: Path, photo: Path) -> np.ndarray:
    points, promise = [], None
    for number, line in number_lines(path):
        if promise is None and line.isdecimal():
            promise = number, int(line)
        elif not line.lower().endswith(PHOTO_SUFFIXES):
            points.append(parse_point(line.split()[2:4], path, number))
            if not np.all(np.abs(points[-1] - 0.5) < 1):
                raise FileError(path, f"line {number}: the point is not a fraction of the picture")
    with blame(photo, "cannot be read"), Image.open(photo) as image:
        return check_count(points, promise, path) * image.size - 0.5


def read_xml(path: Path) -> Iterator[Portrait]:
    parser, photos = expat.ParserCreate(), []
    boxes: list[tuple[Path, int, dict[str, Any]]] = []

    def open_tag(tag: str, fields: dict[str, str]) -> None:
        if tag == "image":
            photos.append(path.parent / fields.get("file", "").replace("\\", "/"))
        elif tag == "box" and photos:
            boxes.append((photos[-1], parser.CurrentLineNumber, {}))
        elif tag == "part" and boxes:
            values = [fields.get("x", ""), fields.get("y", "")]
            boxes[-1][2][fields.get("name", "").zfill(9)] = values, parser.CurrentLineNumber

    parser.StartElementHandler = open_tag
    with blame(path, "is not well-formed XML", expat.ExpatError, ValueError, LookupError):
        parser.Parse(path.read_bytes(), True)
    for photo, line, parts in boxes:
        try:
            if parts and not photo.is_file():
                raise FileError(path, f"line {line}: its photo, {photo}, is missing")
            if parts:
                points = [parse_point(values, path, number) for _, (values, number) in sorted(parts.items())]
                yield Portrait(photo, np.array(points), f"{path}: line {line}")
        except FileError as error:
            log.warning("%s", error)


def read_annotations(source: Path) -> Iterator[Portrait]:
    """Points beside photos come first: sets that also have XML list the same faces again there."""
    files = sorted(source.rglob("[!.]*")) if source.is_dir() else [source]
    photos = {path.with_suffix(""): path for path in files if path.suffix.lower() in PHOTO_SUFFIXES}
    beside = [path for path in files if path.suffix.lower() in (".pts", ".asf")]
    for path in beside or [path for path in files if path.suffix.lower() == ".xml"]:
        try:
            if not beside:
                yield from read_xml(path)
            elif (photo := photos.get(path.with_suffix(""))) is None:
                raise FileError(path, "has no photo of the same name beside it")
            else:
                points = read_pts(path) if path.suffix.lower() == ".pts" else read_asf(path, photo)
                yield Portrait(photo, points, str(path))
        except FileError as error:
            log.warning("%s", error)


def read_portraits(*sources: Path) -> list[Portrait]:
    """From folders or XML files, all with the same number of points. Bad annotations are named and passed over."""
    portraits = [portrait for source in sources for portrait in read_annotations(source)]
    if not portraits:
        raise FileError(sources[0], "holds no photo with usable .pts, .asf or dlib XML points")
    ((count, _),) = Counter(len(each.landmarks) for each in portraits).most_common(1)
    for odd in (each for each in portraits if len(each.landmarks) != count):
        log.warning("%s: has %d points, where most have %d", odd.origin, len(odd.landmarks), count)
    return [each for each in portraits if len(each.landmarks) == count]
