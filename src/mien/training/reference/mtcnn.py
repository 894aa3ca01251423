"""`mien train mtcnn`: the reference cascade. Each network learns from the windows that the one before finds hardest."""

from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.detect import Detection
from mien.analysis.landmarks import Square
from mien.analysis.mtcnn import INPUT_SIZES, STEP, WINDOW, square_boxes, square_matrix
from mien.core.face import LEFT_EYE, RIGHT_EYE, SURE
from mien.core.geometry import measure_iou, warp
from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.scenes import ScenePool
from mien.datasets.wider import Scene
from mien.media.canvas import Canvas
from mien.media.sheet import make_contact_sheet
from mien.training.blocks import to_channels_last
from mien.training.cards import make_card
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Export, Losses, Recipe, collate
from mien.training.reference.mtcnn_net import CascadeNet
from mien.training.settings import TrainSettings

NEGATIVE, PARTIAL, POSITIVE = 0.3, 0.4, 0.6  # overlaps with the nearest face
NEAR_FACES, PROPOSED, KEPT_SHARE = 10, 10, 0.6  # windows from each photo, and the share that the last network sees
PHOTOS_PER_STEP, SMALLEST, MINED_SIDE = 6, 16, 128
DEFAULTS = {
    "smallest_face": 16,
    "scale_factor": 0.709,
    "first_threshold": 0.6,
    "second_threshold": 0.6,
    "threshold": 0.9,
}


class MtcnnRecipe(Recipe):
    batch_size = PHOTOS_PER_STEP * (NEAR_FACES + PROPOSED)
    preview_caption = "Held-out windows, from the most face-like to the least, as the last network ranks them."
    net: CascadeNet

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        self.pool, self.landmarker = ScenePool(settings.sources), FaceAnalyser().landmarker
        self.points: dict[tuple[Path, int], np.ndarray] = {}
        self.net = to_channels_last(CascadeNet())
        self.optimiser = Optimiser(self.net, rate=3e-3, weight_decay=0.02)
        self.held_out = self.make_batch(self.pool.read_held_out(24), np.random.default_rng(0))

    def find_five_points(self, scene: Scene, image: np.ndarray, index: int) -> np.ndarray:
        """Model-labelled, by the bundled landmarker; not numbers where it is unsure."""
        if (scene.path, index) not in self.points:
            (fit,) = self.landmarker(Canvas.of(image), [Square.within(Detection.upright(scene.boxes[index], 1))])
            eyes = [fit.points[eye].mean(axis=0) for eye in (LEFT_EYE, RIGHT_EYE)]
            five = np.array([*eyes, *fit.points[[30, 48, 54]]])
            self.points[scene.path, index] = five if fit.confidence > SURE else five * np.nan
        return self.points[scene.path, index]

    def propose(self, image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Squares that the first network likes, and two at random, in some part of the photo."""
        side = min(image.shape[:2]) * rng.uniform(0.25, 1)
        corner = rng.random(2) * (np.array(image.shape[1::-1]) - side)
        part = warp(image, square_matrix(np.concatenate([corner, corner + side]), MINED_SIDE), (MINED_SIDE, MINED_SIDE))
        with torch.no_grad():
            scores = self.net.stages[0](torch.as_tensor(part[None]))[0, ..., 0].numpy(force=True)
        liked = rng.choice(np.argsort(-scores.ravel())[:80], PROPOSED - 2, replace=False)
        cells = [*liked, *rng.integers(scores.size, size=2)]
        corners = np.column_stack(np.unravel_index(cells, scores.shape)[::-1]) * STEP
        return np.hstack([corners, corners + WINDOW]) * side / MINED_SIDE + np.tile(corner, 2)

    def cut_windows(self, scene: Scene, image: np.ndarray, rng: np.random.Generator) -> list[tuple[np.ndarray, ...]]:
        """48 px crops, each with its overlap, four offsets and five points."""
        squares = self.propose(image, rng)
        usable = scene.boxes[scene.valid & ((scene.boxes[:, 2:] - scene.boxes[:, :2]).min(axis=1) > SMALLEST)]
        if len(usable):
            near = square_boxes(usable[rng.integers(len(usable), size=NEAR_FACES)])
            sides, spread = near[:, 2:3] - near[:, :1], rng.choice([0.05, 0.1, 0.2], (NEAR_FACES, 1))
            moves, growth = rng.normal(0, 1, (NEAR_FACES, 2)), rng.normal(0, 1, (NEAR_FACES, 1)) + 0.7
            shifts = np.hstack([moves + growth, moves - growth])
            squares = np.vstack([squares, square_boxes(near + shifts * spread * sides)])
        results: list[tuple[np.ndarray, ...]] = []
        for square, overlap in zip(squares, measure_iou(squares, scene.boxes), strict=True):
            side, target = square[2] - square[0], np.full(15, np.nan, np.float32)
            target[0] = overlap.max(initial=0)
            if target[0] > PARTIAL:
                target[1:5] = (scene.boxes[index := int(overlap.argmax())] - square) / side
                if target[0] > POSITIVE and (side > 64 or (scene.path, index) in self.points):
                    target[5:] = ((self.find_five_points(scene, image, index) - square[:2]) / side).ravel()
            results.append((augment.relight(warp(image, square_matrix(square, 48), (48, 48)), rng, 0.6), target))
        return results

    def make_batch(self, photos: list[tuple[Scene, np.ndarray]], rng: np.random.Generator) -> list[Tensor]:
        return collate(window for photo in photos for window in self.cut_windows(*photo, rng))

    def compute_losses(self, crops: Tensor, targets: Tensor) -> dict[str, Tensor]:
        losses = {}
        for name, stage, size in zip("PRO", self.net.stages, INPUT_SIZES.values(), strict=True):
            with autocast():
                small = functional.avg_pool2d(crops.permute(0, 3, 1, 2).float(), 48 // size).permute(0, 2, 3, 1)
                found = stage.raw(small)[:, 0, 0]  # type: ignore[operator]
            is_face, clear = targets[:, 0] > POSITIVE, (targets[:, 0] > POSITIVE) | (targets[:, 0] < NEGATIVE)
            wrong = functional.binary_cross_entropy_with_logits(found[:, 0], is_face.float(), reduction="none") * clear
            true = targets[:, 1 : found.shape[1]]
            errors = (found[:, 1:] - true.nan_to_num()).abs() * true.isfinite()
            losses[f"{name}-Net loss"] = wrong.mean() + errors.sum(1).mean() * 0.5
            if name == "R":
                kept = found[:, 0].detach().topk(max(int(len(found) * KEPT_SHARE), 1)).indices
                crops, targets = crops[kept], targets[kept]
        return losses

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        losses = self.compute_losses(*self.make_batch(self.pool.draw(rng, PHOTOS_PER_STEP, fresh=2), rng))
        self.optimiser.update(losses, progress)
        return losses

    def validate(self) -> dict[str, float]:
        return {"held-out loss": sum(value.item() for value in self.compute_losses(*self.held_out).values())}

    def preview(self) -> np.ndarray:
        crops = self.held_out[0][:192]
        ranked = crops[self.net.stages[2](crops)[:, 0, 0, 0].argsort(descending=True)]
        return cv2.resize(make_contact_sheet(list(ranked.numpy(force=True)), 16), None, fx=1.25, fy=1.25)

    def export(self) -> dict[str, Export]:
        description = "Finds upright faces by the MTCNN cascade; a reference, slower and weaker than the default"
        data = f"Model-labelled points, and {self.pool.photo_count} labelled photos"
        card = make_card("detector", description, data, "WIDER FACE", name="mtcnn", arch="mtcnn", defaults=DEFAULTS)
        _, *sizes = INPUT_SIZES.items()
        crops = {name: torch.zeros((2, size, size, 3), dtype=torch.uint8) for name, size in sizes}
        return {"model.onnx": Export(self.net, ("cells", "rows_24", "rows_48"), card, crops)}
