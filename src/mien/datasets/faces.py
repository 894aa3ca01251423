"""Faces and pictures of anyone, read within a share of a run's time, and holding some out."""

import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.faceset import Sample, gather_tracks
from mien.core.face import Framing
from mien.core.settings import Progress
from mien.datasets.augment import bicubic
from mien.datasets.photos import read_photos
from mien.errors import FileError
from mien.media.sources import list_media

READING_SHARE, MOST_FACES = 0.16, 8000  # over all sources
HOLD_OUT_EVERY, MOST_HELD_OUT = 25, 48
MOST_PHOTOS, SHORTEST, LONGEST = 1500, 128, 480  # the short sides at which photos are kept

Item = TypeVar("Item")


def choose_deadline(minutes: float, sources: int) -> float:
    return time.monotonic() + max(minutes * 60 * READING_SHARE / sources, 2)


def read_faces(
    sources: Sequence[Path],
    framing: Framing,
    minutes: float,
    progress: Progress,
    parts: Sequence[Sequence[Path]] | None = None,
) -> list[list[Sample]]:
    """`parts` narrows each source to some of its files."""
    analyser, count, faces = FaceAnalyser(), MOST_FACES // len(sources), []
    for source, paths in zip(sources, parts or [()] * len(sources), strict=True):
        deadline = choose_deadline(minutes, len(sources))
        tracks = gather_tracks(source, analyser, framing, progress, count, deadline, paths)
        faces.append([sample for track in tracks for sample in track])
    return faces


def read_sharp_pictures(sources: Sequence[Path], minutes: float, progress: Progress) -> list[np.ndarray]:
    """Each at a random size. Shrinking also rids a photo of its own noise and compression."""

    def shrink(image: np.ndarray, choice: tuple[Path, float]) -> np.ndarray:
        if (side := min(image.shape[:2])) < SHORTEST:
            raise FileError(choice[0], f"is under {SHORTEST} px, and too small to learn from")
        scale = SHORTEST * (min(side, LONGEST) / SHORTEST) ** choice[1] / side
        return bicubic(image, (math.ceil(image.shape[1] * scale), math.ceil(len(image) * scale)))

    pictures, rng = list[np.ndarray](), np.random.default_rng(0)
    for source in sources:
        paths, deadline, earlier = list_media(source), choose_deadline(minutes, len(sources)), len(pictures)
        chosen = [(paths[index], (paths[index], rng.random())) for index in rng.permutation(len(paths))[:MOST_PHOTOS]]
        for picture in read_photos(chosen, shrink, progress):
            pictures.append(picture)
            if time.monotonic() > deadline:
                break
        if len(pictures) == earlier:
            raise FileError(source, "holds no usable photo")
    return pictures


def hold_out(items: list[Item], every: int = HOLD_OUT_EVERY, most: int | None = None) -> tuple[list[Item], list[Item]]:
    """Those to train on, and those to score on. A lone item serves as both."""
    spared = range(0, len(items), every)[:most]
    return [item for index, item in enumerate(items) if index not in spared] or items, items[::every][:most]


def hold_out_few(items: list[Item]) -> tuple[list[Item], list[Item]]:
    """For footage, of which a tiny set can spare nothing."""
    rest, held_out = hold_out(items, most=MOST_HELD_OUT)
    return items if len(items) < HOLD_OUT_EVERY else rest, held_out
