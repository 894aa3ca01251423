"""Photos with a PNG label map of the same name: CelebAMask-HQ's face parts, or a plain mask of hands and objects."""

from pathlib import Path

import numpy as np
from PIL import Image

from mien.errors import FileError, blame

FACE_LABELS = (1, 2, 4, 5, 6, 7, 10, 11, 12)  # skin, nose, eyes, brows, mouth and lips


def list_label_maps(folder: Path) -> list[tuple[Path, Path]]:
    files = sorted(folder.rglob("[!.]*"))
    maps = {path.stem: path for path in files if path.suffix.lower() == ".png"}
    photos = (path for path in files if path.suffix.lower() in (".jpg", ".jpeg"))
    if not (pairs := [(path, maps[path.stem]) for path in photos if path.stem in maps]):
        raise FileError(folder, "holds no JPEG photo with a PNG label map of the same name")
    return pairs


def read_labels(path: Path, size_wh: tuple[int, int]) -> np.ndarray:
    with blame(path, "cannot be read", ValueError), Image.open(path) as image:
        plain = image if image.mode == "P" else image.convert("L")
        return np.asarray(plain.resize(size_wh, Image.Resampling.NEAREST))


def mask_face(labels: np.ndarray) -> np.ndarray:
    return np.isin(labels, FACE_LABELS).astype(np.uint8) * 255
