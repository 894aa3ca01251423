"""Real faces as a model is given them, and variations on them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.card_portraits import decode_portraits
from mien.analysis.faceset import gather_tracks
from mien.core.face import MIRRORED, Framing, frame_mean_face, outline_jaw
from mien.core.geometry import square_crop, transform, warp
from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.photos import read_rgb
from mien.media.canvas import Canvas
from mien.model_files.card import Card
from mien.model_files.session import Model

# Eileen Collins (NASA) and Grace Hopper (US Navy), both in the public domain.
PORTRAITS = Path(__file__).with_name("portraits.jpg")
# For the models whose cards give no framing: the side of a picture, and how many faces wide it is.
VIEWS = {"detector": (192, 3.5), "upscaler": (64, 2.0)}


@dataclass(frozen=True, eq=False)
class Example:
    crop: np.ndarray  # (size, size, 3) uint8 RGB
    points: np.ndarray  # (68, 2), in the crop

    def vary(self, rng: np.random.Generator, amount: float = 1.0) -> "Example":
        """As it might be in another shot: mirrored, a little out of place, in other light and through another lens."""
        size, crop, points = len(self.crop), self.crop, self.points
        if rng.random() < 0.5:
            crop, points = np.ascontiguousarray(crop[:, ::-1]), points[MIRRORED] * (-1, 1) + (size - 1, 0)
        x, y, zoom, roll = rng.normal(0, (0.01, 0.01, 0.025, 0.03)) * amount
        matrix = square_crop((size - 1) / 2 + np.array([x, y]) * size, size * (1 + zoom), roll, size)
        crop = augment.relight(warp(crop, matrix, (size, size), sharp=True), rng, amount)
        if rng.random() < 0.15 * amount:
            crop = augment.dapple(crop, rng)
        return Example(augment.degrade(crop, rng, 3) if rng.random() < amount else crop, transform(matrix, points))


def choose_framing(card: Card) -> Framing:
    if card.anchors:
        return card.framing
    size, margin = VIEWS.get(card.task) or (card.size, card.defaults.get("margin", 1.5))
    return frame_mean_face(size, margin, outline=True)


def read_examples(sources: Sequence[Path], card: Card, count: int, progress: Progress) -> list[list[Example]]:
    """About `count` faces, by track."""
    analyser, share = FaceAnalyser(), math.ceil(count / len(sources))
    return [
        [Example(sample.crop, sample.landmarks) for sample in track]
        for source in sources
        for track in gather_tracks(source, analyser, choose_framing(card), progress, share)
    ]


def crop_example(canvas: Canvas, landmarks: np.ndarray, framing: Framing) -> Example:
    matrix = framing.matrix(landmarks)
    crop = canvas.crop(matrix, (framing.size, framing.size), sharp=True)
    return Example(crop, transform(matrix, outline_jaw(landmarks)))


def read_own_examples(model: Model) -> list[Example]:
    """The two built-in portraits, and those on a swap's card of the person whom it changes."""
    analyser, framing = FaceAnalyser(), choose_framing(model.card)
    return [
        crop_example(canvas, face.landmarks, framing)
        for canvas in (Canvas.of(read_rgb(PORTRAITS)), *decode_portraits(model.card.subject, model.origin))
        for face in analyser.faces(canvas)[:2]
    ]


def make_feed(model: Model, examples: Sequence[Example]) -> dict[str, np.ndarray]:
    """The inputs that `model` takes, by name."""
    known = {
        "pixels": np.stack([each.crop for each in examples]),
        "points": np.stack([each.points for each in examples]).astype(np.float32),
    }
    taken = {each.name for each in model.session.get_inputs()}
    return {name: value for name, value in known.items() if name in taken}


def run_example(model: Model, example: Example) -> dict[str, np.ndarray]:
    """The outputs for one face, by name."""
    outputs = zip(model.session.get_outputs(), model(**make_feed(model, [example])), strict=True)
    return {output.name: value[0] for output, value in outputs}
