"""`mien extract`: each person's sharp and distinct faces, as files."""

from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.faceset import Sample, by_person, gather_tracks
from mien.core.face import mean_face_framing
from mien.core.files import whole_folder
from mien.core.settings import Progress
from mien.errors import BatchError, FileError, UsageError
from mien.media.sheet import contact_sheet

MARGIN = 1.7
MEMORY_BYTES = 600 * 2**20  # for the crops of one input; long footage is sampled to fit
BLURRED = 0.5  # of the person's median sharpness
ALIKE = 4.0  # root mean square difference of thumbnails, in levels
SHEET_COLUMNS, TILE = 12, 96


def middle_grey(sample: Sample, side: int) -> np.ndarray:
    edge = len(sample.crop) // 4
    grey = cv2.cvtColor(sample.crop[edge:-edge, edge:-edge], cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)


def worth_keeping(samples: list[Sample]) -> list[Sample]:
    """Without the blurred ones, and with only the sharpest of any that look alike."""
    greys = [middle_grey(sample, 64) for sample in samples]
    sharpness = np.array([cv2.Laplacian(grey, -1).std() / (grey.std() + 1) for grey in greys])
    thumbnails = np.array([middle_grey(sample, 16).ravel() for sample in samples])
    kept: list[int] = []
    for index in np.argsort(-sharpness)[: np.sum(sharpness >= BLURRED * np.median(sharpness))]:
        if (thumbnails[kept] - thumbnails[index]).std(axis=1).min(initial=np.inf) > ALIKE:
            kept.append(index)
    return [samples[index] for index in sorted(kept)]


def write_people(people: list[list[Sample]], folder: Path) -> None:
    rows = []
    for number, samples in enumerate(people, 1):
        (folder / f"person-{number}").mkdir(parents=True)
        for index, sample in enumerate(samples, 1):
            name = f"{index:04d}-{sample.source.stem[:50]}-{sample.frame}.jpg"
            Image.fromarray(sample.crop).save(folder / f"person-{number}" / name, quality=95)
        shown = samples[:: -(-len(samples) // SHEET_COLUMNS)]
        row = contact_sheet(
            [cv2.resize(each.crop, (TILE, TILE), interpolation=cv2.INTER_AREA) for each in shown], SHEET_COLUMNS
        )
        rows.append(cv2.putText(row, str(number), (4, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 255, 90), 2))
    Image.fromarray(np.vstack(rows[:500])).save(folder / "contact-sheet.jpg", quality=90)


def extract_faces(
    inputs: Sequence[Path], folder: Path, size: int, progress: Progress, device: str = "auto"
) -> list[Path]:
    if not 32 <= size <= 1024:
        raise UsageError("size must be from 32 to 1024")
    analyser, framing, tracks, failures = (
        FaceAnalyser(device=device),
        mean_face_framing(size, MARGIN, outline=True),
        [],
        [],
    )
    with whole_folder(folder) as draft:
        for source in inputs:
            try:
                tracks += gather_tracks(source, analyser, framing, progress, MEMORY_BYTES // (4 * size**2))
            except FileError as error:
                failures.append(error)
        if not tracks:
            raise failures[0] if len(inputs) == 1 else BatchError(failures, [])
        people = [worth_keeping(person) for person in by_person(tracks, analyser)]
        write_people(people, draft)
    written = [folder / f"person-{number}" for number in range(1, len(people) + 1)]
    if failures:
        raise BatchError(failures, written, len(inputs))
    return written
