"""Fast reading of a labelled set's photos."""

import logging
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np
from PIL import Image

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.landmarks import Square
from mien.core.failures import attempt
from mien.core.settings import Progress
from mien.core.system import core_count
from mien.core.threads import map_in_order
from mien.datasets.people import read_people
from mien.errors import FileError, blame
from mien.media.canvas import Canvas

log = logging.getLogger(__name__)

PORTRAIT_SIDE = 96

Label = TypeVar("Label")
Result = TypeVar("Result")


def read_rgb(path: Path) -> np.ndarray:
    """Pixels as stored: published labels take no account of EXIF orientation."""
    with blame(path, "cannot be read", ValueError, Image.DecompressionBombError), Image.open(path) as photo:
        return np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB"))


def find_landmarks(image: np.ndarray, analyser: FaceAnalyser, *, settled: bool = True) -> np.ndarray | None:
    """Those of the face that a portrait is centred on. Unless `settled` they cost half, and are a little rough."""
    canvas = Canvas.of(image)
    detections = analyser.detector(canvas, PORTRAIT_SIDE)
    if not detections:
        return None
    centre = np.array(canvas.size_wh) / 2
    middle = min(detections, key=lambda each: np.hypot(*(each.centre - centre)) - each.sides.mean() / 2)
    return (analyser.landmarker.refine if settled else analyser.landmarker)(canvas, [Square.within(middle)])[0].points


def read_photos(
    photos: Sequence[tuple[Path, Label]], prepare: Callable[[np.ndarray, Label], Result | None], progress: Progress
) -> Iterator[Result]:
    """What `prepare` makes of each photo and its label, in order, on every core. A bad one is named and passed over."""

    def read(photo: tuple[Path, Label]) -> Result | FileError | None:
        return attempt(lambda: prepare(read_rgb(photo[0]), photo[1]), photo[0])

    for done, result in enumerate(map_in_order(read, photos, core_count(), 2 * core_count()), 1):
        progress("Reading photos", done, len(photos))
        if isinstance(result, FileError):
            log.warning("%s", result)
        elif result is not None:
            yield result


def read_people_faces(
    sources: Sequence[Path],
    prepare: Callable[[np.ndarray, np.ndarray], Result | None],
    progress: Progress,
    settled: bool = True,
) -> list[tuple[int, Result]]:
    """For each photo labelled by person: that person's number, and what `prepare` makes of it and its points."""
    people, analyser = [person for folder in sources for person in read_people(folder)], FaceAnalyser()

    def prepare_face(image: np.ndarray, person: int) -> tuple[int, Result] | None:
        landmarks = find_landmarks(image, analyser, settled=settled)
        face = None if landmarks is None else prepare(image, landmarks)
        return None if face is None else (person, face)

    photos = [(path, number) for number, person in enumerate(people) for path in person]
    return list(read_photos(photos, prepare_face, progress))
