"""Aligned faces of anyone, for the recipes that learn about faces in general."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.faceset import Sample, gather_tracks
from mien.core.face import Framing
from mien.core.settings import Progress, TrainSettings

READING_SHARE, MOST_FACES = 0.16, 8000  # over all sources
HOLD_OUT_EVERY, MOST_HELD_OUT = 25, 48

Item = TypeVar("Item")


def reading_deadline(settings: TrainSettings, sources: int) -> float:
    return time.monotonic() + max(settings.minutes * 60 * READING_SHARE / sources, 2)


def faces_by_source(
    sources: Sequence[Path],
    framing: Framing,
    settings: TrainSettings,
    progress: Progress,
    parts: Sequence[Sequence[Path]] | None = None,
) -> list[list[Sample]]:
    """`parts` narrows each source to some of its files."""
    analyser, count, faces = FaceAnalyser(), MOST_FACES // len(sources), []
    for source, paths in zip(sources, parts or [()] * len(sources), strict=True):
        deadline = reading_deadline(settings, len(sources))
        tracks = gather_tracks(source, analyser, framing, progress, count, deadline, paths)
        faces.append([sample for track in tracks for sample in track])
    return faces


def held_apart(items: list[Item]) -> tuple[list[Item], list[Item]]:
    """Those to train on, and a few to score on. A tiny set serves as both."""
    spared = range(0, len(items), HOLD_OUT_EVERY)[:MOST_HELD_OUT]
    rest = [item for index, item in enumerate(items) if index not in spared or len(items) < HOLD_OUT_EVERY]
    return rest, [items[index] for index in spared]
