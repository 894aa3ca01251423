"""`mien train detector`: boxes and tilt from WIDER FACE."""

import math

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mien.core.geometry import scaling, square_crop, transform, warp
from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.scenes import ScenePool
from mien.datasets.wider import Scene
from mien.media.sheet import make_contact_sheet
from mien.training.analysis.detector_net import STRIDE, DetectorNet
from mien.training.blocks import to_channels_last
from mien.training.cards import make_card
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Export, Losses, Recipe, collate
from mien.training.settings import TrainSettings

CROP, TILES = 128, 3  # crops are joined into squares of TILES a side
SMALLEST, LARGEST = 11, 120  # faces outside this range are neither asked for nor punished
THRESHOLD = 0.52
_LINE = np.arange(CROP // STRIDE) * STRIDE + (STRIDE - 1) / 2
CELL_CENTRES = np.stack(np.meshgrid(_LINE, _LINE), axis=-1).reshape(-1, 1, 2)


def assign_cells(centres: np.ndarray, sides: np.ndarray, valid: np.ndarray, roll: float) -> np.ndarray:
    """(cells, 8): the shape that each cell should give, its share of its face, and whether it counts at all."""
    targets = np.zeros((len(CELL_CENTRES), 8), np.float32)
    targets[:, 7] = 1
    size = sides.max(axis=1)
    near = (np.abs(centres - CROP / 2).max(axis=1) < CROP / 2 + size / 2) & (size > 5)
    centres, sides, size, valid = centres[near], sides[near], size[near], valid[near]
    if len(size):
        valid = valid & (size >= SMALLEST) & (size <= LARGEST) & (np.abs(centres - CROP / 2).max(axis=1) < CROP / 2)
        offsets = centres - CELL_CENTRES
        reach = np.hypot(offsets[..., 0], offsets[..., 1]) / np.maximum(0.2 * size, 0.8 * STRIDE)
        owner, nearest = reach.argmin(axis=1), reach.min(axis=1)
        positive = (nearest < 1) & valid[owner]
        targets[:, :2], targets[:, 2:4] = offsets[np.arange(len(owner)), owner], sides[owner]
        targets[:, 4:6] = math.cos(roll), math.sin(roll)
        targets[:, 6] = positive / np.sqrt(np.bincount(owner[positive], minlength=len(size)).clip(1))[owner]
        targets[:, 7] = positive | (nearest > 1.5)
    return targets


def sample(scene: Scene, image: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    centres, sides = (scene.boxes[:, :2] + scene.boxes[:, 2:]) / 2, scene.boxes[:, 2:] - scene.boxes[:, :2]
    size = sides.max(axis=1)
    chances = size.clip(0, 64) ** 2 * scene.valid
    if chances.sum() and rng.random() < 0.75:
        chosen = rng.choice(len(size), p=chances / chances.sum())
        wanted = math.exp(rng.uniform(math.log(13), math.log(np.clip(size[chosen] * 1.8, 14, LARGEST))))
        side = CROP * size[chosen] / wanted
        centre = centres[chosen] + rng.uniform(-0.45, 0.45, 2) * side
    else:
        side, centre = CROP * 2 ** rng.uniform(-0.5, 2.3), rng.uniform(0.1, 0.9, 2) * image.shape[1::-1]
    turn = rng.uniform(-math.pi, math.pi) if rng.random() < 0.2 else rng.normal(0, 0.12)
    matrix, roll = square_crop(centre, side, turn, CROP), -turn
    if rng.random() < 0.5:
        matrix, roll = scaling(-1, 1) @ matrix + [[0, 0, CROP], [0, 0, 0], [0, 0, 0]], turn
    crop = augment.degrade(augment.relight(warp(image, matrix, (CROP, CROP)), rng, 0.8), rng, 1.8)
    return crop, assign_cells(transform(matrix, centres), sides * CROP / side, scene.valid, roll)


def join_tiles(tiles: Tensor) -> Tensor:
    """From (N, side, side, values) to mosaics. In a small crop every cell can feel the padding; in a photo few can."""
    _, side, _, values = tiles.shape
    mosaics = tiles.reshape(-1, TILES, TILES, side, side, values).transpose(2, 3)
    return mosaics.reshape(-1, TILES * side, TILES * side, values)


def box_iou(first: Tensor, second: Tensor) -> Tensor:
    """Intersection over union of paired (x, y, width, height) boxes."""
    high = torch.minimum(first[:, :2] + first[:, 2:] / 2, second[:, :2] + second[:, 2:] / 2)
    low = torch.maximum(first[:, :2] - first[:, 2:] / 2, second[:, :2] - second[:, 2:] / 2)
    shared = (high - low).clamp(min=0).prod(1)
    return shared / (first[:, 2:].prod(1) + second[:, 2:].prod(1) - shared)


class DetectorRecipe(Recipe):
    batch_size = 4 * TILES**2
    preview_caption = "Held-out crops, with a box from every cell that sees a face."
    net: DetectorNet

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        self.pool, rng = ScenePool(settings.sources), np.random.default_rng(0)
        held_out = self.pool.read_held_out(64)
        self.held_out = collate(sample(*photo, rng) for _ in range(TILES**2) for photo in held_out)
        self.net = to_channels_last(DetectorNet())
        self.optimiser = Optimiser(self.net, rate=3e-3, weight_decay=0.05)

    def compute_losses(self, crops: Tensor, targets: Tensor) -> dict[str, Tensor]:
        targets = join_tiles(targets.reshape(-1, CROP // STRIDE, CROP // STRIDE, 8)).reshape(-1, 8)
        with autocast():
            logits, shapes = self.net.raw(join_tiles(crops))
        logits, positive = logits.flatten(), targets[:, 6] > 0
        found, true, share = shapes.reshape(-1, 6)[positive], targets[positive], targets[positive, 6]
        total = share.sum().clamp(min=1)
        overlap = box_iou(found[:, :4], true[:, :4])
        drift = ((found[:, :2] - true[:, :2]) / true[:, 2:4]).abs().sum(1)
        tilt = (found[:, 4:] - true[:, 4:6]).square().sum(1)
        # A cell's score learns how well its box fits (Li et al. 2020), so the best box survives suppression.
        quality = torch.zeros_like(logits).masked_scatter(positive, overlap.detach().sqrt())
        focus = (logits.sigmoid() - quality).square() * torch.where(positive, targets[:, 6], targets[:, 7] * 0.5)
        score = (binary_cross_entropy_with_logits(logits, quality, reduction="none") * focus).sum() / total
        return {"score loss": score * 2, "box loss": ((1 - overlap + drift / 2 + tilt / 4) * share).sum() / total}

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        photos = self.pool.draw(rng, self.batch_size, fresh=3)
        losses = self.compute_losses(*collate(sample(*photo, rng) for photo in photos))
        self.optimiser.update(losses, progress)
        return losses

    def validate(self) -> dict[str, float]:
        return {f"held-out {name}": value.item() for name, value in self.compute_losses(*self.held_out).items()}

    def preview(self) -> np.ndarray:
        crops = self.held_out[0][:32]
        tiles = list(crops.numpy(force=True).copy())
        for tile, scores, shapes in zip(tiles, *self.net(crops), strict=True):
            for cell in np.flatnonzero(scores.numpy(force=True) > THRESHOLD):
                x, y, width, height, cos, sin = shapes.reshape(-1, 6)[cell].tolist()
                box = (CELL_CENTRES[cell, 0] + (x, y)).tolist(), (width, height), math.degrees(math.atan2(sin, cos))
                cv2.polylines(tile, [cv2.boxPoints(box).astype(np.int32)], True, (0, 255, 0))
        return make_contact_sheet(tiles, 8)

    def export(self) -> dict[str, Export]:
        data, defaults = f"{self.pool.photo_count} labelled photos", {"threshold": THRESHOLD}
        card = make_card("detector", "Finds faces at any tilt", data, "WIDER FACE", defaults=defaults)
        return {"model.onnx": Export(self.net, ("scores", "shapes"), card)}
