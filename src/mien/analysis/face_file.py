"""Faces as lines of JSON, to be printed, corrected and read back."""

import json
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from mien.core.face import Face, estimate_pose, fit_box, measure_span
from mien.core.files import read_lines
from mien.errors import FileError, blame

FACES_FORMAT = 1
FURTHEST = 1e6  # pixels
BAD_FIELDS = (ValueError, TypeError, KeyError, AttributeError, OverflowError)


@dataclass(frozen=True, eq=False)
class FoundFaces:
    """The faces of a photo, or of one frame."""

    file: str
    frame: int
    time: float
    faces: list[Face]
    size_wh: tuple[int, int] | None = None  # of the picture

    def to_dict(self) -> dict[str, Any]:
        faces = [
            {
                "box": face.box.astype(float).round(2).tolist(),
                "score": round(face.score, 3),
                "landmarks": face.landmarks.astype(float).round(2).tolist(),
                "track": face.track,
                "confidence": round(face.confidence, 3),
                "pose": {name: round(angle, 1) for name, angle in estimate_pose(face.landmarks).items()}
                if len(face.landmarks) == 68
                else None,
            }
            for face in self.faces
        ]
        return {
            "file": self.file,
            "frame": self.frame,
            "time": round(self.time, 6),
            **dict(zip(("width", "height"), self.size_wh or (), strict=False)),
            "faces": faces,
            "format": FACES_FORMAT,
        }


def parse_face(fields: dict[str, Any], position: int) -> Face:
    landmarks = np.array(fields["landmarks"], float)
    if landmarks.shape != (68, 2):
        raise ValueError(f"an edit needs 68 pairs of numbers as landmarks, and this face has {len(landmarks)}")
    if not np.abs(landmarks).max() < FURTHEST or measure_span(landmarks) < 0.1:
        raise ValueError("its landmarks are not those of a face")
    track, confidence = int(fields.get("track", position)), float(fields.get("confidence", 1))
    return Face(fit_box(landmarks), float(fields.get("score", 1)), landmarks, track, confidence)


class FaceFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.files: dict[str, dict[int, list[Face]]] = defaultdict(dict)
        self.sizes: dict[str, set[tuple[int, int]]] = defaultdict(set)
        for number, line in enumerate(read_lines(path), 1):
            if line.strip():
                with blame(path, f"line {number} cannot be used", *BAD_FIELDS):
                    self.add(line)

    def add(self, line: str) -> None:
        try:
            fields = json.loads(line)
        except json.JSONDecodeError as error:
            raise ValueError(f"each line must be one whole JSON object; see column {error.colno}") from None
        if int(fields.get("format", FACES_FORMAT)) > FACES_FORMAT:
            raise ValueError("a newer mien wrote it")
        frames, frame = self.files[str(fields["file"])], int(fields.get("frame", 0))
        if frame in frames:
            raise ValueError(f"frame {frame} is given twice")
        frames[frame] = [parse_face(face, position) for position, face in enumerate(fields["faces"])]
        if "width" in fields:
            self.sizes[str(fields["file"])].add((int(fields["width"]), int(fields["height"])))

    def match(self, source: Path) -> str:
        """By path, or else by name alone, as lines are often made in another folder."""
        named = [file for file in self.files if PureWindowsPath(file).name == source.name]
        matches = [file for file in named if Path(file).resolve() == source.resolve()]
        matches = matches or [file for file in named if not Path(file).exists()]
        if len(matches) != 1:
            raise FileError(source, f"{'matches several files' if matches else 'is not'} in {self.path}")
        return matches[0]

    def get_frames(self, source: Path) -> dict[int, list[Face]]:
        return self.files[self.match(source)]

    def check_size(self, source: Path, size_wh: tuple[int, int]) -> None:
        """Refuse faces that were found in another picture of the same name."""
        if sizes := self.sizes[self.match(source)]:
            fits = size_wh in sizes
        else:  # lines with no size can still show that they come from a larger picture
            fits = all((face.box[:2] < size_wh).all() for faces in self.get_frames(source).values() for face in faces)
        if not fits:
            width, height = size_wh
            raise FileError(source, f"is {width}x{height}, and {self.path} was made from a picture of another size")
