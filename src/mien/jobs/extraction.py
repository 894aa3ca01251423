"""`mien extract`: each person's sharp and distinct faces, as files."""

import math
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
from PIL import Image

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.faceset import Sample, gather_tracks, group_by_person
from mien.core.face import frame_mean_face
from mien.core.files import whole_folder
from mien.core.options import ExtractOptions
from mien.core.settings import Progress
from mien.jobs.batch import Batch, Sharing
from mien.jobs.inputs import Source, find_files, open_photo
from mien.media.photo.writer import serialise_photo
from mien.media.sheet import make_contact_sheet

MARGIN = 1.7
MEMORY_BYTES = 600 * 2**20  # for the crops of one input; long footage is sampled to fit
BLURRED = 0.5  # of the person's median sharpness
ALIKE = 4.0  # root mean square difference of thumbnails, in levels
SHEET_COLUMNS, TILE = 12, 96
ONE_AT_A_TIME = Sharing("", 1, lambda source: False)  # the files of each input share the cores


def crop_grey_middle(sample: Sample, side: int) -> np.ndarray:
    edge = len(sample.crop) // 4
    grey = cv2.cvtColor(sample.crop[edge:-edge, edge:-edge], cv2.COLOR_RGB2GRAY)
    return cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA).astype(np.float32)


def keep_best(samples: list[Sample]) -> list[Sample]:
    """Without the blurred ones, and with only the sharpest of any that look alike."""
    greys = [crop_grey_middle(sample, 64) for sample in samples]
    sharpness = np.array([cv2.Laplacian(grey, -1).std() / (grey.std() + 1) for grey in greys])
    thumbnails = np.array([crop_grey_middle(sample, 16).ravel() for sample in samples])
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
        shown = samples[:: math.ceil(len(samples) / SHEET_COLUMNS)]
        tiles = [cv2.resize(each.crop, (TILE, TILE), interpolation=cv2.INTER_AREA) for each in shown]
        row = make_contact_sheet(tiles, SHEET_COLUMNS)
        rows.append(cv2.putText(row, str(number), (4, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 255, 90), 2))
    Image.fromarray(np.vstack(rows[:500])).save(folder / "contact-sheet.jpg", quality=90)


def extract_faces(sources: Sequence[Source], folder: Path, options: ExtractOptions) -> list[Path]:
    analyser, batch, size = FaceAnalyser(device=options["device"]), Batch(options), options["size"]
    framing = frame_mean_face(size, MARGIN, outline=True)
    with whole_folder(folder, find_files(sources)) as draft:

        def gather(source: Source, progress: Progress) -> list[list[Sample]]:
            with TemporaryDirectory() as scratch:
                if not isinstance(source, Path):  # footage is read from files
                    photo, source = open_photo(source)[0], Path(scratch, f"{source}.png")
                    source.write_bytes(serialise_photo(photo, source))
                return gather_tracks(source, analyser, framing, progress, MEMORY_BYTES // (4 * size**2))

        if not (tracks := list(batch.run(gather, sources, ONE_AT_A_TIME))):
            batch.raise_failures([])
        people = [keep_best(person) for person in group_by_person(tracks, analyser)]
        write_people(people, draft)
    written = [folder / f"person-{number}" for number in range(1, len(people) + 1)]
    for path in written:
        batch.announce(path)
    batch.raise_failures(written, len(sources))
    return written
