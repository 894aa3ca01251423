"""`mien train landmarks --arch NAME`: the reference networks, on any number of points."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from safetensors.torch import load_file
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from mien.analysis.analyser import FaceAnalyser
from mien.analysis.box_points import BOX_ARCH, BoxFraming, crop_zero_filled
from mien.core.face import MIRRORED, fit_box, measure_eyes
from mien.core.geometry import scaling, square_crop, transform, translation, warp
from mien.core.settings import Progress
from mien.datasets.faces import hold_out
from mien.datasets.photos import read_photos
from mien.datasets.portraits import Portrait, read_portraits
from mien.errors import FileError, NoFaceError
from mien.media.canvas import Canvas
from mien.model_files.card import Card
from mien.model_files.store import download
from mien.training.analysis.points import Labelled, PointsRecipe
from mien.training.blocks import to_channels_last
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Export, Losses, collate
from mien.training.reference.fan_net import Fan
from mien.training.reference.keypoints_net import PointNet, ResNet18, imm_net, nose_net
from mien.training.settings import TrainSettings

IMAGENET_WEIGHTS = "hf://timm/resnet18.a1_in1k/model.safetensors"
NOSE_TIPS = {1: 0, 58: 52, 68: 30}  # by the number of points
WHOLE_PHOTO_TRAINING_SHARE = 0.8


@dataclass(frozen=True)
class Method:
    net: Callable[[int], PointNet]
    framing: BoxFraming | None  # None for the whole photo
    epochs: int
    rate: float
    batch_size: int
    degrees: float = 0.0
    brightness: float = 0.0
    flips: bool = False


METHODS = {
    "nose": Method(nose_net, None, 25, 1e-3, 4),
    "imm58": Method(imm_net, None, 50, 1e-3, 4, degrees=8, brightness=0.25),
    "resnet18": Method(ResNet18, BoxFraming(0.6, 0, 0.06), 65, 1e-4, 8, degrees=15, brightness=0.3, flips=True),
    "fan": Method(Fan, BoxFraming(), 40, 1e-3, 4, degrees=30, brightness=0.3, flips=True),
    "fan4": Method(partial(Fan, stacks=4), BoxFraming(), 40, 1e-3, 4, degrees=30, brightness=0.3, flips=True),
}


class Example(NamedTuple):
    crop: np.ndarray
    points: np.ndarray
    box: np.ndarray  # of the face, in the crop


def find_mirror_order(mean_shape: np.ndarray) -> np.ndarray:
    """Which point each becomes on a flip: for an unknown scheme, the one nearest its reflection."""
    if len(mean_shape) == 68:
        return MIRRORED
    centred = mean_shape - mean_shape.mean(axis=0)
    return linear_sum_assignment(np.square(centred[:, None] - centred * [-1, 1]).sum(axis=2))[1]


def augment_example(example: Example, method: Method, order: np.ndarray, rng: np.random.Generator) -> Labelled:
    size, points = len(example.crop), example.points
    # Boxes found in use are not quite where the labels put them.
    jitter = rng.normal(0, 0.015, 3) * size if method.framing else np.zeros(3)
    roll = math.radians(rng.uniform(-1, 1) * method.degrees)
    matrix = square_crop((size - 1) / 2 + jitter[:2], size + jitter[2] * 2, roll, size)
    if method.flips and rng.random() < 0.5:
        matrix, points = translation(size, 0) @ scaling(-1, 1) @ matrix, points[order]
    crop = warp(example.crop, matrix, (size, size)) * np.float32(1 + rng.uniform(-1, 1) * method.brightness)
    return crop.clip(0, 255).astype(np.uint8), transform(matrix, points)


def find_box(canvas: Canvas, portrait: Portrait, analyser: FaceAnalyser) -> np.ndarray:
    if len(portrait.landmarks) == 68:
        return fit_box(portrait.landmarks)
    if not (faces := analyser.faces(canvas)):
        raise NoFaceError(portrait.path, "shows no face that mien can find")
    middle = portrait.landmarks.mean(axis=0)
    return fit_box(min(faces, key=lambda face: np.hypot(*(face.landmarks.mean(axis=0) - middle))).landmarks)


class KeypointsRecipe(PointsRecipe):
    held_out: list[Example]
    net: PointNet

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        self.arch, self.method, source = settings.arch, METHODS[settings.arch], settings.sources[0]
        portraits, self.analyser = read_portraits(*settings.sources), FaceAnalyser()
        count = len(portraits[0].landmarks)
        if self.arch == "nose" and count not in NOSE_TIPS:
            raise FileError(source, f"has {count} points to a face, and which is the nose tip is not known")
        self.chosen = [NOSE_TIPS[count]] if self.arch == "nose" else list(range(count))
        self.net = self.method.net(len(self.chosen))
        if isinstance(self.net, ResNet18) and not settings.start_from:
            self.net.start_from(load_file(download(IMAGENET_WEIGHTS)))
        examples = list(read_photos([(each.path, each) for each in portraits], self.crop, progress))
        self.examples, self.held_out = self.split(examples, source)
        self.mean_shape = np.mean([each.points for each in self.examples], axis=0)
        self.order, self.batch_size = find_mirror_order(self.mean_shape), self.method.batch_size
        if not isinstance(self.net, Fan):
            with torch.no_grad():  # starting from the mean shape saves the first epochs
                self.net.head.weight.mul_(0.1)  # type: ignore[union-attr,operator]
                self.net.head.bias.copy_(torch.as_tensor((self.mean_shape / self.net.size - 0.5) * 4).flatten())  # type: ignore
        to_channels_last(self.net)
        self.optimiser = Optimiser(self.net, self.method.rate, adam_only=True)
        self.total_steps = self.method.epochs * math.ceil(len(self.examples) / self.batch_size)
        if len(self.chosen) != 68:
            self.unit = "% of face width"
        self.unseen: list[int] = []  # in this epoch

    def crop(self, image: np.ndarray, portrait: Portrait) -> Example:
        canvas, size = Canvas.of(image), self.net.size
        box, (width, height) = find_box(canvas, portrait, self.analyser), canvas.size_wh
        whole = square_crop((np.array([width, height]) - 1) / 2, max(width, height * 4 / 3), 0, size)
        matrix = self.method.framing.matrix(box, size) if self.method.framing else whole
        points = transform(matrix, portrait.landmarks[self.chosen])
        return Example(crop_zero_filled(canvas, matrix, size), points, transform(matrix, box.reshape(2, 2)).ravel())

    def split(self, examples: list[Example], source: Path) -> tuple[list[Example], list[Example]]:
        if len(examples) < 2:
            raise FileError(source, "needs at least two usable photos")
        if self.method.framing is None:  # IMM's photos are in order of person, so the last are strangers
            first = int(len(examples) * WHOLE_PHOTO_TRAINING_SHARE)
            return examples[:first], examples[first:]
        return hold_out(examples)

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        self.unseen = self.unseen or rng.permutation(len(self.examples)).tolist()
        batch, self.unseen = self.unseen[: self.batch_size], self.unseen[self.batch_size :]
        crops, points = collate(augment_example(self.examples[index], self.method, self.order, rng) for index in batch)
        with autocast(self.method.framing is not None):
            loss = self.net.loss(crops, points.float())
        self.optimiser.update(loss, progress)
        return {"training loss": loss}

    def sample(self, rng: np.random.Generator) -> Labelled:
        return augment_example(self.examples[rng.integers(len(self.examples))], self.method, self.order, rng)

    def predict(self, crops: Tensor) -> Tensor:
        with autocast(isinstance(self.net, Fan)):
            return self.net(crops)

    def measure_units(self, true: np.ndarray) -> np.ndarray:
        widths = np.array([each.box[2] - each.box[0] for each in self.held_out])
        return measure_eyes(true) if len(self.chosen) == 68 else widths

    def validate(self) -> dict[str, float]:
        return super().validate() | {"the same for the mean shape": float(self.measure_errors(self.mean_shape).mean())}

    def fit_framing(self) -> BoxFraming:
        """For a network that saw whole photos: the crop that puts any face where its faces were."""
        boxes = np.array([each.box for each in self.examples])
        sides = boxes[:, 2:] - boxes[:, :2]
        right, down = np.median(((self.net.size - 1) / 2 - (boxes[:, :2] + boxes[:, 2:]) / 2) / sides, axis=0)
        return BoxFraming(float(np.median(self.net.size / sides.sum(axis=1))), float(right), float(down))

    def export(self) -> dict[str, Export]:
        card = Card(
            task="landmarks",
            name=self.arch,
            description=f"Places {len(self.chosen)} points on a face, by the {self.arch} network",
            data=f"{len(self.examples)} faces with labelled points",
            licence="That of the photos and points" + (", and of ImageNet" if self.arch == "resnet18" else ""),
            arch=BOX_ARCH,
            size=self.net.size,
            defaults=asdict(self.method.framing or self.fit_framing()),
        )
        return {"model.onnx": Export(self.net, ("points",), card)}
