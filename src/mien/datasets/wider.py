"""WIDER FACE, as its publisher lays it out."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mien.errors import FileError, blame, needing_extra


@dataclass(frozen=True, eq=False)
class Scene:
    path: Path
    boxes: np.ndarray  # (N, 4): x1, y1, x2, y2
    valid: np.ndarray  # (N,): False where the labellers could not make the face out


def read_wider(root: Path, split: str) -> list[Scene]:
    """The labelled photos of `split` that are present under `root`."""
    with needing_extra("train"):
        from scipy.io.matlab import MatReadError, loadmat

    labels = root / "wider_face_split" / f"wider_face_{split}.mat"
    with blame(labels, "cannot be read", MatReadError, ValueError, KeyError), labels.open("rb") as file:
        table = loadmat(file)
        columns = [table[name][:, 0] for name in ("event_list", "file_list", "face_bbx_list", "invalid_label_list")]
    scenes = []
    for event, names, all_boxes, all_invalid in zip(*columns, strict=True):
        for name, xywh, invalid in zip(names[:, 0], all_boxes[:, 0], all_invalid[:, 0], strict=True):
            path = root / f"WIDER_{split}" / "images" / event[0] / f"{name[0]}.jpg"
            if path.exists():
                corner, sides = xywh[:, :2].astype(float), xywh[:, 2:].astype(float)
                valid = (invalid[:, 0] == 0) & (sides.min(axis=1) > 1)
                scenes.append(Scene(path, np.hstack([corner, corner + sides]) - 0.5, valid))
    if not scenes:
        raise FileError(root, f"holds no labelled photos in WIDER_{split}/images")
    return scenes
