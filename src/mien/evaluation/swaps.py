"""Judging a swap with mien's own models, for `mien evaluate` and for the training report."""

from collections.abc import Callable, Iterable, Sequence
from itertools import pairwise
from pathlib import Path

import cv2
import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.card_portraits import decode_portraits, identify_portraits
from mien.analysis.faceset import Sample, average_identity, gather_tracks, group_by_person
from mien.analysis.identity import normalise
from mien.analysis.landmarks import Square
from mien.core.face import Patch, measure_span
from mien.core.settings import ModelName, Progress
from mien.datasets.augment import draw_oval
from mien.editing.blend import apply_swap
from mien.editing.edits import Edit
from mien.media.canvas import Canvas
from mien.model_files.store import load_model

BATCH, MOST_FRAMES, MOST_VIEWS = 16, 600, 16
SKIN = np.array([170, 130, 110])
SCENE_BIAS = 0.1  # a swap shares its light and camera with the old face, which makes the two seem more alike
LIKE_FEATURES, SAME_FEATURES = 0.75, 0.9
NEIGHBOURS = 4  # frames at most this far apart show flicker
LEAST_MOVEMENT = 0.004  # of the eyes' span: a spread under this is the landmarks' own noise

View = tuple[Canvas, np.ndarray]  # a picture and its points
Swap = Callable[[np.ndarray, np.ndarray], list[Patch]]  # from crops and their points


def run_swap(swap: Swap, samples: Sequence[Sample]) -> list[np.ndarray]:
    results = []
    for start in range(0, len(samples), BATCH):
        batch = samples[start : start + BATCH]
        patches = swap(np.stack([each.crop for each in batch]), np.stack([each.landmarks for each in batch]))
        for each, patch in zip(batch, patches, strict=True):
            results.append(apply_swap(patch, each.crop, each.mask / np.float32(255)))
    return results


def measure_lips(points: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points[:, 61:64] - points[:, 67:64:-1], axis=2).mean(axis=1) / measure_span(points)


def measure_lids(points: np.ndarray) -> np.ndarray:
    gaps = points[:, [37, 38, 43, 44]] - points[:, [41, 40, 47, 46]]
    return np.linalg.norm(gaps, axis=2).mean(axis=1) / measure_span(points)


def score_texture(samples: Sequence[Sample], results: list[np.ndarray]) -> dict[str, float]:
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


def embed_features(views: Iterable[View], analyser: FaceAnalyser) -> np.ndarray:
    """An identity for each, from its features alone: hair and skin tone would sway it, and a swap changes neither."""
    framing, rows = analyser.embedder.framing, []
    window = draw_oval(framing.size, 0.32, 0.36, 0.52)[..., None]
    for canvas, points in views:
        crop = canvas.crop(framing.matrix(points), (framing.size, framing.size)) + np.float32(1)
        relative = crop / np.average(crop, (0, 1), np.broadcast_to(window, crop.shape))
        rows.append(analyser.embedder.model(cv2.convertScaleAbs((1 + (relative - 1) * window) * SKIN)[None])[0][0])
    return normalise(np.array(rows))


def pick_views(samples: Sequence[Sample]) -> list[View]:
    return [(Canvas.of(each.crop), each.landmarks) for each in samples[:: len(samples) // MOST_VIEWS + 1]]


def score_samples(
    swap: Swap, samples: Sequence[Sample], target: list[View], analyser: FaceAnalyser
) -> dict[str, float]:
    """What the footage cannot show, such as flicker in photos, is left out. `target` shows the new face."""

    def find_points(crop: np.ndarray, sample: Sample) -> np.ndarray:
        return analyser.landmarker(Canvas.of(crop), [Square.around(sample.landmarks)])[0].points

    results, scores = run_swap(swap, samples), {}
    before = np.array([find_points(sample.crop, sample) for sample in samples])
    after = np.array(list(map(find_points, results, samples)))
    if target:
        seen = embed_features(zip(map(Canvas.of, results), after, strict=True), analyser)
        old, new = (normalise(embed_features(views, analyser).sum(axis=0)) for views in (pick_views(samples), target))
        rival = 0 if old @ new > SAME_FEATURES else seen @ old - SCENE_BIAS
        scores["likeness"] = float(np.mean(seen @ new > np.maximum(rival, LIKE_FEATURES)))
        scores["similarity"] = float(np.median(seen @ new))
    for name, gaps in (("lip following", measure_lips), ("eyelid following", measure_lids)):
        if len(samples) > 2 and gaps(before).std() > LEAST_MOVEMENT:
            scores[name] = float(np.nan_to_num(np.corrcoef(gaps(before), gaps(after))[0, 1]))
    return scores | score_texture(samples, results)


def score_swap(name: ModelName, data: Sequence[Path], progress: Progress) -> dict[str, float]:
    """On footage to be changed. Footage of the new face may follow, in place of the portraits on the card."""
    edit, analyser = Edit(model := load_model(name, "swap")), FaceAnalyser()
    tracks = (gather_tracks(each, analyser, edit.framing, progress, MOST_FRAMES) for each in data)
    people, *others = (group_by_person(each, analyser) for each in tracks)
    subject = identify_portraits(model.card.subject, model.origin, analyser)
    samples = people[0] if subject is None else max(people, key=lambda person: average_identity(person) @ subject)
    portraits = decode_portraits(model.card.likeness, model.origin)
    views = [(each, face.landmarks) for each in portraits for face in analyser.faces(each)[:1]]
    target = pick_views(others[0][0]) if others else views
    return {"faces": len(samples)} | score_samples(edit, samples, target, analyser)
