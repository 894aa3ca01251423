"""Photos with iBUG `.pts` files beside them, as in 300-W."""

import logging
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mien.errors import FileError, blame

log = logging.getLogger(__name__)


@dataclass(frozen=True, eq=False)
class Portrait:
    path: Path
    landmarks: np.ndarray


def read_pts(path: Path) -> np.ndarray:
    with blame(path, "cannot be read", UnicodeError):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
    points = []
    for number, line in enumerate(lines, 1):
        if re.fullmatch(r"\s*([{}]|(version|n_points)\s*:.*)?\s*", line):
            continue
        try:
            x, y = np.asarray_chkfinite(line.split(), float)
        except ValueError:
            raise FileError(path, f"line {number} is not a pair of numbers: {line[:40]!r}") from None
        points.append((x, y))
    if len(points) != 68:
        raise FileError(path, f"has {len(points)} points, not 68")
    return np.array(points) - 1  # the format counts pixels from 1


def read_portraits(folder: Path) -> list[Portrait]:
    """Every photo under `folder` that has points. Bad annotations are named and passed over."""
    files = sorted(path for path in folder.rglob("*") if not path.name.startswith("."))
    photos = {path.with_suffix(""): path for path in files if path.suffix.lower() in (".jpg", ".jpeg", ".png")}
    portraits = []
    for path in files:
        if path.suffix.lower() == ".pts" and path.with_suffix("") in photos:
            try:
                portraits.append(Portrait(photos[path.with_suffix("")], read_pts(path)))
            except FileError as error:
                log.warning("%s", error)
    if not portraits:
        raise FileError(folder, "holds no photo with a 68-point .pts file beside it")
    return portraits
