"""Scoring a model on a labelled set, through the code that editing uses."""

import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TypeVar

import cv2
import numpy as np

from mien.analysis.analyser import FaceAnalyser, choose_search_side
from mien.analysis.identity import Embedder
from mien.analysis.landmarks import Square
from mien.analysis.mask import Masker
from mien.core.face import fit_box, measure_eyes
from mien.core.geometry import measure_iou, warp
from mien.core.settings import ModelName, Progress
from mien.datasets.augment import bicubic
from mien.datasets.parsing import list_label_maps, mask_face, read_labels
from mien.datasets.people import read_pairs
from mien.datasets.photos import find_landmarks, read_rgb
from mien.datasets.portraits import read_portraits
from mien.datasets.wider import read_wider
from mien.editing.upscaler import Upscaler
from mien.errors import FileError, UsageError
from mien.evaluation.swaps import score_swap
from mien.media.canvas import Canvas
from mien.media.sources import list_media
from mien.model_files.store import load_model

SMALLEST_FACE, LEAST_OVERLAP = 32, 0.3
MISS_ERROR = 10.0
FOLDS = 10
STUDIO_LUMA = np.array([0.299, 0.587, 0.114]) * 219 / 255
TRAIT_EDGES = {"lightness": (45, 65), "height": (64, 160)}

Item = TypeVar("Item")
Scores = dict[str, float]


def track(items: Sequence[Item], progress: Progress) -> Iterator[Item]:
    for done, item in enumerate(items, 1):
        yield item
        progress("Scoring", done, len(items))


def measure_traits(image: np.ndarray, box: np.ndarray) -> tuple[float, float]:
    """The lightness (CIE L*) of the middle of a face as photographed, and its height."""
    x1, y1, x2, y2 = (box + np.tile(box[2:] - box[:2], 2) * [0.25, 0.4, -0.25, -0.3]).clip(0).astype(int)
    middle = image[y1 : y2 + 1, x1 : x2 + 1]
    lightness = np.median(cv2.cvtColor(middle, cv2.COLOR_RGB2LAB)[..., 0]) / 2.55 if middle.size else np.nan
    return float(lightness), float(box[3] - box[1])


def break_down(name: str, values: Sequence[float], face_traits: Sequence[tuple[float, float]]) -> Scores:
    scores = {name: float(np.mean(values))}
    for (label, (low, high)), column in zip(TRAIT_EDGES.items(), np.transpose(face_traits), strict=True):
        for band, title in enumerate((f"under {low}", f"{low} to {high}", f"over {high}")):
            if (members := np.digitize(column, (low, high)) == band).any():
                scores[f"{name}, {label} {title} (n={members.sum()})"] = float(np.mean(np.array(values)[members]))
    return scores


def match_boxes(found: np.ndarray, boxes: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, int]:
    """Which labelled faces were found, and how many boxes (surest first) are false. Small faces count neither way."""
    hit, false = np.zeros(len(boxes), bool), 0
    for box, overlap in zip(found, measure_iou(found, boxes), strict=True):
        free = np.where(hit, 0, overlap)
        if free.max(initial=0) >= LEAST_OVERLAP:
            hit[free.argmax()] = True
        elif overlap[~wanted].max(initial=0) < LEAST_OVERLAP and box[3] - box[1] >= SMALLEST_FACE:
            false += 1
    return hit, false


def score_detector(name: ModelName, folder: Path, progress: Progress) -> Scores:
    detector, hits, face_traits, false, seconds = FaceAnalyser(detector_name=name).detector, [], [], 0, []
    for scene in track(read_wider(folder, "val"), progress):
        image = read_rgb(scene.path)
        canvas, began = Canvas.of(image), time.process_time()
        found = np.reshape([each.box for each in detector(canvas, choose_search_side(canvas))], (-1, 4))
        seconds.append(time.process_time() - began)
        wanted = scene.valid & (scene.boxes[:, 3] - scene.boxes[:, 1] >= SMALLEST_FACE)
        hit, wrong = match_boxes(found, scene.boxes, wanted)
        hits.extend(hit[wanted].tolist())
        false += wrong
        face_traits += [measure_traits(image, box) for box in scene.boxes[wanted]]
    scores = {"precision": sum(hits) / max(sum(hits) + false, 1), "ms per photo": float(np.mean(seconds)) * 1000}
    return scores | break_down("recall", hits, face_traits)


def score_landmarks(name: ModelName, folder: Path, progress: Progress) -> Scores:
    analyser, errors, face_traits, misses, seconds = FaceAnalyser(landmarker_name=name), [], [], 0, []
    for portrait in track(read_portraits(folder), progress):
        if len(true := portrait.landmarks) != 68:
            raise FileError(folder, f"has {len(true)} points to a face, and scoring needs 68")
        image, box = read_rgb(portrait.path), fit_box(true)
        canvas = Canvas.of(image)
        face = max(analyser.faces(canvas), key=lambda each: measure_iou(each.box, box)[0, 0], default=None)
        face_traits.append(measure_traits(image, box))
        if face is None or measure_iou(face.box, box)[0, 0] < LEAST_OVERLAP:
            errors.append(MISS_ERROR)
            misses += 1
            continue
        began = time.process_time()
        points = analyser.report(canvas, [face])[0].landmarks
        if not analyser.box_landmarker:
            analyser.landmarker(canvas, [Square.around(points)])  # the one pass that following a face takes
        seconds.append(time.process_time() - began)
        if len(points) != 68:
            raise FileError(name, f"gives {len(points)} points, and scoring needs 68")
        errors.append(np.linalg.norm(points - true, axis=1).mean() / measure_eyes(true) * 100)
    timing = {"misses": misses, "ms per pass": float(np.median(seconds or [0])) * 1000}
    return timing | break_down("error %", errors, face_traits)


def score_identity(name: ModelName, folder: Path, progress: Progress) -> Scores:
    embedder, analyser, pairs = Embedder(load_model(name)), FaceAnalyser(), read_pairs(folder)
    embeddings, photo_traits = {}, {}
    for path in track(sorted({path for pair in pairs for path in pair[:2]}), progress):
        image = read_rgb(path)
        if (landmarks := find_landmarks(image, analyser)) is not None:
            embeddings[path] = embedder(Canvas.of(image), landmarks)
            photo_traits[path] = measure_traits(image, fit_box(landmarks))
    cosines = np.array([embeddings[a] @ embeddings[b] if {a, b} <= embeddings.keys() else 0 for a, b, _ in pairs])
    same, fold = np.array([pair[2] for pair in pairs]), np.arange(len(pairs)) * FOLDS // len(pairs)
    # LFW's protocol: each fold is judged at the threshold that suits the other nine.
    right = (cosines > np.linspace(-1, 1, 401)[:, None]) == same
    accuracy = np.mean([right[right[:, fold != each].sum(axis=1).argmax(), fold == each].mean() for each in set(fold)])
    scores, matched = {"accuracy": float(accuracy)}, cosines > embedder.threshold
    for title, kind in (("right matches", same), ("wrong matches", ~same)):
        known = [index for index in np.flatnonzero(kind) if pairs[index][0] in photo_traits]
        scores |= break_down(title, matched[known].tolist(), [photo_traits[pairs[index][0]] for index in known])
    return scores


def score_mask(name: ModelName, folder: Path, progress: Progress) -> Scores:
    masker, analyser, scores, face_traits = Masker(load_model(name)), FaceAnalyser(), [], []
    for photo, label_map in track(list_label_maps(folder), progress):
        image = read_rgb(photo)
        if (landmarks := find_landmarks(image, analyser)) is not None:
            found = masker(Canvas.of(image), landmarks, masker.framing) > 0.5
            labelled = mask_face(read_labels(label_map, image.shape[1::-1]))
            true = warp(labelled, masker.framing.matrix(landmarks), found.shape) > 127
            scores.append((found & true).sum() / max((found | true).sum(), 1))
            face_traits.append(measure_traits(image, fit_box(landmarks)))
    if not scores:
        raise FileError(folder, "shows no face")
    return break_down("overlap", scores, face_traits)


def score_upscaler(name: ModelName, folder: Path, progress: Progress) -> Scores:
    """As in the papers: shrunk four times with bicubic, and compared on luma, less a border."""
    upscaler, rows, seconds, pixels = Upscaler(name, 4), [], 0.0, 0
    for path in track(list_media(folder), progress):
        image = read_rgb(path)
        if min(image.shape[:2]) < 16:
            raise FileError(path, "is too small to score on")
        true = image[: len(image) // 4 * 4, : image.shape[1] // 4 * 4]
        height, width = true.shape[:2]
        small, found, began = bicubic(true, (width // 4, height // 4)), np.empty_like(true), time.process_time()
        upscaler.fill(Canvas.of(small), Canvas.of(found))
        seconds, pixels = seconds + time.process_time() - began, pixels + width * height // 16
        results = found, bicubic(small, (width, height))
        errors = [(each.astype(float) - true)[4:-4, 4:-4] @ STUDIO_LUMA for each in results]
        rows.append([10 * np.log10(255**2 / max(np.mean(error**2), 1e-4)) for error in errors])
    own, plain = np.mean(rows, axis=0).tolist()
    return {"luma dB": own, "bicubic dB": plain, "gain dB": own - plain, "s per megapixel": seconds / pixels * 1e6}


SCORERS: dict[str, Callable[[ModelName, Path, Progress], Scores]] = {
    "detector": score_detector,
    "landmarks": score_landmarks,
    "identity": score_identity,
    "mask": score_mask,
    "upscaler": score_upscaler,
}


def evaluate(name: ModelName, data: Sequence[Path], progress: Progress) -> Scores:
    task = "detector" if name == "hog" else load_model(name, "swap", *SCORERS).card.task
    if len(data) > (2 if task == "swap" else 1):
        raise UsageError("a swap is scored on one or two sources, and any other model on one labelled set")
    scores = score_swap(name, data, progress) if task == "swap" else SCORERS[task](name, data[0], progress)
    return {title: round(value, 4) for title, value in scores.items()}
