"""How far one model's answers are from another's, in the terms of their task."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from mien.analysis.detect import DOUBTFUL
from mien.analysis.identity import normalise
from mien.core.face import measure_span
from mien.core.geometry import apply_flow
from mien.exporting.examples import Example

Answer = dict[str, np.ndarray]  # one face's outputs, by name
PEAK = 255


def resize(image: np.ndarray, side: int) -> np.ndarray:
    return cv2.resize(image, (side, side))


def composite(crop: np.ndarray, answer: Answer) -> np.ndarray:
    """The crop as a model leaves it, at the size of the model's finest output."""
    if "face" not in answer:
        return next(iter(answer.values())).clip(0, PEAK)
    side = len(answer.get("fine", crop))
    face = resize(answer["face"], side) * (1 + answer["fine"][..., None]) if "fine" in answer else answer["face"]
    under = resize(crop, side).astype(np.float32)
    flow = resize(answer["flow"], side) * (side / len(crop)) if "flow" in answer else None
    alpha = resize(answer["alpha"].clip(0, 1), side)[..., None]
    return apply_flow(under + (face.clip(0, PEAK) - under) * alpha, flow, sharp=True)


def compare_pictures(example: Example, old: Answer, new: Answer) -> float:
    """Root mean square, over the part that either model paints."""
    errors = np.square(composite(example.crop, old) - composite(example.crop, new))
    painted = np.maximum(old["alpha"], new["alpha"]).clip(0, 1).mean() if "alpha" in old else 1.0
    return float(np.sqrt(errors.mean() / max(painted, 0.05)))


def compare_points(example: Example, old: Answer, new: Answer) -> float:
    return float(100 * np.linalg.norm(old["points"] - new["points"], axis=1).mean() / measure_span(example.points))


def compare_masks(example: Example, old: Answer, new: Answer) -> float:
    return float(100 * np.abs(old["mask"] - new["mask"]).sum() / max(old["mask"].sum(), 0.05 * old["mask"].size))


def compare_identities(example: Example, old: Answer, new: Answer) -> float:
    return float(np.degrees(np.arccos(min(normalise(old["embedding"]) @ normalise(new["embedding"]), 1))))


def compare_scores(example: Example, old: Answer, new: Answer) -> float:
    noticed = np.maximum(old["scores"], new["scores"]) > DOUBTFUL
    return float(100 * np.abs(old["scores"] - new["scores"])[noticed].sum() / max(noticed.sum(), 1))


def to_decibels(levels: float) -> float:
    return float(20 * np.log10(PEAK / max(levels, 0.01)))


@dataclass(frozen=True)
class Metric:
    unit: str
    apart: Callable[[Example, Answer, Answer], float]
    limit: float  # on the root mean square over faces; any one face may be WORST_FACTOR times as far off
    printed: Callable[[float], float] = float


WORST_FACTOR = 2.5
PICTURES = Metric("dB PSNR", compare_pictures, PEAK / 10 ** (38 / 20), to_decibels)
METRICS = {
    **dict.fromkeys(("look", "swap", "restore", "upscaler", "blender"), PICTURES),
    "landmarks": Metric("% of the eye distance", compare_points, 0.5),
    "mask": Metric("% of the mask's area", compare_masks, 2.0),
    "identity": Metric("degrees between embeddings", compare_identities, 8.0),
    "detector": Metric("points of score in a hundred", compare_scores, 3.0),
}


@dataclass(frozen=True)
class Difference:
    metric: Metric
    overall: float
    worst: float

    @classmethod
    def between(
        cls, metric: Metric, examples: Sequence[Example], old: Sequence[Answer], new: Sequence[Answer]
    ) -> "Difference":
        each = np.array([metric.apart(*face) for face in zip(examples, old, new, strict=True)])
        return cls(metric, float(np.sqrt(np.square(each).mean())), float(each.max()))

    @property
    def share(self) -> float:
        """Of what can pass unseen."""
        return max(self.overall, self.worst / WORST_FACTOR) / self.metric.limit

    def summarise(self) -> dict[str, float | str]:
        values = {"overall": self.overall, "limit": self.metric.limit}
        values |= {"worst_face": self.worst, "worst_limit": self.metric.limit * WORST_FACTOR}
        return {"unit": self.metric.unit} | {name: round(self.metric.printed(each), 2) for name, each in values.items()}

    def __str__(self) -> str:
        text = "{overall} {unit} (the limit is {limit}), and {worst_face} on the worst face ({worst_limit})"
        return text.format(**self.summarise())
