"""Judging a swap with mien's own models, for `mien evaluate` and for the training report."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from mien.analysis.card_portraits import identity_in
from mien.analysis.finder import Finder
from mien.analysis.landmarks import Square
from mien.compose.blend import swapped
from mien.edits import Edit
from mien.face import Patch, eye_distance
from mien.faceset import Sample, by_person, gather_tracks, identity_of
from mien.media.canvas import Canvas
from mien.model_files.store import load_model
from mien.settings import ModelName, Progress

BATCH, MOST_FRAMES = 16, 600
NEIGHBOURS = 4  # frames at most this far apart show flicker
LEAST_MOVEMENT = 0.004  # of the eyes' span: a spread under this is the landmarks' own noise

Swap = Callable[[np.ndarray, np.ndarray], list[Patch]]  # from crops and their points


def results_of(swap: Swap, samples: Sequence[Sample]) -> list[np.ndarray]:
    results = []
    for start in range(0, len(samples), BATCH):
        batch = samples[start : start + BATCH]
        patches = swap(np.stack([each.crop for each in batch]), np.stack([each.landmarks for each in batch]))
        results += [
            swapped(patch, each.crop, each.mask / np.float32(255)) for each, patch in zip(batch, patches, strict=True)
        ]
    return results


def lip_gaps(points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points[:, 61:64] - points[:, 67:64:-1], axis=2).mean(axis=1) / eye_distance(points)


def lid_gaps(points: np.ndarray) -> np.ndarray:
    gaps = points[:, [37, 38, 43, 44]] - points[:, [41, 40, 47, 46]]
    return np.linalg.norm(gaps, axis=2).mean(axis=1) / eye_distance(points)


def texture_scores(samples: Sequence[Sample], results: list[np.ndarray]) -> dict[str, float]:
    """Each is the swap's over the original's, on the bare face."""
    greys = [
        np.dstack([cv2.cvtColor(each, cv2.COLOR_RGB2GRAY) for each in (sample.crop, result)]).astype(np.float32)
        for sample, result in zip(samples, results, strict=True)
    ]
    fine, coarse = ([cv2.GaussianBlur(grey, (0, 0), sigma) for grey in greys] for sigma in (1, 2))
    bare = [sample.mask // 128 for sample in samples]
    amounts = {
        "sharpness": [cv2.mean(cv2.absdiff(*pair), mask) for *pair, mask in zip(fine, coarse, bare, strict=True)],
        "flicker": [
            cv2.mean(cv2.absdiff(fine[index], fine[index + 1]), bare[index])
            for index, (first, second) in enumerate(pairwise(samples))
            if first.source == second.source and 0 < second.frame - first.frame <= NEIGHBOURS
        ],
    }
    means = {name: np.mean(rows, axis=0) for name, rows in amounts.items() if rows}
    return {name: float(mean[1] / mean[0]) for name, mean in means.items() if mean[0]}


def swap_scores(swap: Swap, samples: Sequence[Sample], target: np.ndarray | None, finder: Finder) -> dict[str, float]:
    """What the footage cannot show, such as flicker in photos, is left out. `target` is the new face's identity."""
    results = results_of(swap, samples)
    before, after = (
        np.array(
            [
                finder.landmarker(Canvas.of(crop), [Square.around(sample.landmarks)])[0].points
                for crop, sample in zip(crops, samples, strict=True)
            ]
        )
        for crops in ([sample.crop for sample in samples], results)
    )
    scores = {}
    if target is not None:
        seen = np.array([finder.embedder(Canvas.of(crop), points) for crop, points in zip(results, after, strict=True)])
        source = identity_of(list(samples))
        rival = 0 if finder.embedder.same_person(source, target) else seen @ source
        scores["likeness"] = float(np.mean(seen @ target > np.maximum(rival, finder.embedder.threshold)))
        scores["similarity"] = float(np.median(seen @ target))
    for name, gaps in (("lip following", lip_gaps), ("eyelid following", lid_gaps)):
        if len(samples) > 2 and gaps(before).std() > LEAST_MOVEMENT:
            scores[name] = float(np.nan_to_num(np.corrcoef(gaps(before), gaps(after))[0, 1]))
    return scores | texture_scores(samples, results)


def score_swap(name: ModelName, data: Sequence[Path], progress: Progress) -> dict[str, float]:
    """On footage to be changed. Footage of the new face may follow it; otherwise the card's portraits stand for that."""
    edit, finder = Edit(model := load_model(name, "swap")), Finder()
    people, *others = (
        by_person(gather_tracks(each, finder, edit.framing, progress, MOST_FRAMES), finder) for each in data
    )
    subject, target = (identity_in(each, model.origin, finder) for each in (model.card.subject, model.card.likeness))
    samples = people[0] if subject is None else max(people, key=lambda person: identity_of(person) @ subject)
    target = identity_of(others[0][0]) if others else target
    return {"faces": len(samples)} | swap_scores(edit, samples, target, finder)
