"""`mien train landmarks`: 68 points from labelled photos."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mien.core.face import JAW, LEFT_EYE, MIRRORED, RIGHT_EYE, estimate_pose, estimate_roll
from mien.core.geometry import fit_square, square_crop, transform, translation, warp
from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.faces import hold_out
from mien.datasets.photos import read_photos
from mien.datasets.portraits import read_portraits
from mien.errors import FileError
from mien.training.analysis.landmarks_net import SIZE, STRIDE, LandmarkNet
from mien.training.analysis.points import Labelled, PointsRecipe
from mien.training.blocks import to_channels_last
from mien.training.cards import make_card
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Export, Losses, collate
from mien.training.settings import TrainSettings

MARGIN = 1.25  # the crop's side over that of the square around the points
KEPT_SIZE, KEPT_MARGIN = 288, 2.5  # each face is held in memory with room to move
NON_FACES = 2  # in each batch, to teach the confidence
TURNED_DEGREES = 42  # beyond this yaw, half of a face is hidden, and its labels are a guess
TURNED_CHANCE, HIDDEN_WEIGHT = 0.6, 0.4  # beside 1 for other faces and points
RIGHT_HALF = np.r_[9:17, 22:27, 34:36, 42:48, 52:57, 63:66]


def crop_upright(image: np.ndarray, points: np.ndarray, size: int = KEPT_SIZE, margin: float = KEPT_MARGIN) -> Labelled:
    roll = estimate_roll(points)
    centre, side = fit_square(points, roll)
    matrix = square_crop(centre, side * margin, roll, size)
    return warp(image, matrix, (size, size), sharp=True), transform(matrix, points)


def find_hidden(points: np.ndarray) -> np.ndarray:
    """The indices of those that are turned away from the viewer."""
    yaw = estimate_pose(points)["yaw"]
    if abs(yaw) < TURNED_DEGREES:
        return RIGHT_HALF[:0]
    return RIGHT_HALF if yaw > 0 else MIRRORED[RIGHT_HALF]


def blink(image: np.ndarray, points: np.ndarray, amount: float) -> Labelled:
    """Draw the upper lids down over an upright face's eyes. Photo sets hold almost no blinks; video is full of them."""
    image, points = image.copy(), points.copy()
    for part in (LEFT_EYE, RIGHT_EYE):
        eye = points[part]
        upper, lower = eye[[0, 1, 2, 3]], eye[[0, 5, 4, 3]]
        width = eye[3, 0] - eye[0, 0]
        for x in range(math.ceil(eye[0, 0]), math.ceil(eye[3, 0])):
            top, bottom = (float(np.interp(x, *lid.T)) for lid in (upper, lower))
            start, lid = top - width * 0.4, top + (bottom - top) * amount
            if bottom > top:
                rows = np.arange(math.ceil(start), math.ceil(bottom))
                source = np.interp(rows, [start, lid, lid + 0.01, bottom], [start, top, lid, bottom])
                image[rows, x] = image[source.round().astype(int), x]
        eye[1:3, 1] += (np.interp(eye[1:3, 0], *lower.T) - eye[1:3, 1]).clip(0) * amount
    return image, points


def jitter_crop(image: np.ndarray, points: np.ndarray, rng: np.random.Generator) -> Labelled:
    """A crop as badly placed as a detector's box, or as nearly right as the last frame's."""
    if rng.random() < 0.12 and not find_hidden(points).size:
        image, points = blink(image, points, min(rng.uniform(0.5, 1.3), 0.95))
    spread = 1.0 if rng.random() < 0.35 else 0.35
    side = KEPT_SIZE / KEPT_MARGIN * MARGIN * math.exp(rng.normal(0, 0.14) * spread)
    centre = (KEPT_SIZE - 1) / 2 + rng.normal(0, 0.07, 2) * side * spread
    stretch = np.eye(3)
    stretch[:2, :2] += rng.normal(0, 0.045, (2, 2))
    if mirror := rng.random() < 0.5:
        stretch[0] *= -1
    middle = translation((SIZE - 1) / 2, (SIZE - 1) / 2)
    matrix = middle @ stretch @ np.linalg.inv(middle) @ square_crop(centre, side, rng.normal(0, 0.3) * spread, SIZE)
    return warp(image, matrix, (SIZE, SIZE)), transform(matrix, points[MIRRORED] if mirror else points)


def crop_background(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A crop that misses the face: hair, clothes, background or a fragment."""
    angle, side = rng.uniform(0, 2 * math.pi), KEPT_SIZE * rng.uniform(0.15, 0.45)
    centre = KEPT_SIZE * (0.5 + rng.uniform(0.28, 0.42) * np.array([math.cos(angle), math.sin(angle)]))
    return warp(image, square_crop(centre, side, rng.normal(0, 1), SIZE), (SIZE, SIZE))


def damage(crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return augment.degrade(augment.relight(crop, rng), rng, 4.0)


class LandmarksRecipe(PointsRecipe):
    batch_size = 32
    net: LandmarkNet

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        portraits, source = read_portraits(*settings.sources), settings.sources[0]
        if (count := len(portraits[0].landmarks)) != 68:
            raise FileError(source, f"has {count} points to a face; the default network needs 68, and --arch takes any")
        photos = [(each.path, each.landmarks) for each in portraits]
        if not (faces := list(read_photos(photos, crop_upright, progress))):
            raise FileError(source, "holds no readable photo")
        self.face_count, (self.faces, held_out) = len(faces), hold_out(faces)
        self.held_out = [crop_upright(*face, SIZE, MARGIN) for face in held_out]
        self.net = to_channels_last(LandmarkNet())
        self.optimiser = Optimiser(self.net, rate=settings.tuning["rate"], weight_decay=0.1)
        chances = np.array([TURNED_CHANCE if find_hidden(points).size else 1 for _, points in self.faces])
        self.chances = chances / chances.sum()
        self.point_weights = torch.ones(68)
        self.point_weights[JAW] = 0.7  # labellers agree least on where along the jaw a point lies

    def sample_non_face(self, rng: np.random.Generator) -> np.ndarray:
        return crop_background(self.faces[rng.integers(len(self.faces))][0], rng)

    def sample(self, rng: np.random.Generator) -> Labelled:
        crop, points = jitter_crop(*self.faces[rng.choice(len(self.faces), p=self.chances)], rng)
        if rng.random() < 0.4:
            crop = augment.cover(crop, self.sample_non_face(rng), rng, 0.33)
        return damage(crop, rng), points.astype(np.float32)

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        non_faces = np.stack([damage(self.sample_non_face(rng), rng) for _ in range(NON_FACES)])
        faces, true = collate(self.sample(rng) for _ in range(self.batch_size - NON_FACES))
        with autocast():
            points, votes, is_face = self.net.raw(torch.cat([torch.as_tensor(non_faces), faces]))
        weights = self.point_weights.repeat(len(true), 1)
        for row, labels in zip(weights, true.numpy(force=True), strict=True):
            row[find_hidden(labels)] *= HIDDEN_WEIGHT
        error = (points[NON_FACES:] - true).norm(dim=-1)
        # Votes are drawn to the cells around each true point: a far richer signal than the point alone.
        line = self.net.centres[: SIZE // STRIDE, 0]
        across, down = (
            (line[:, None] - true[:, None, :, axis]).square().div(-((0.8 * STRIDE) ** 2)).softmax(1) for axis in (0, 1)
        )
        wanted = (down[:, :, None] * across[:, None]).flatten(1, 2)
        found = torch.cat([torch.zeros(NON_FACES), (error.mean(1) < SIZE * 0.08).float()])
        losses = {
            "point loss": (torch.log1p(error / 2) * weights).mean() * 2,
            "vote loss": -((wanted * votes[NON_FACES:]).sum(1) * weights).mean() * 0.5,
            "confidence loss": binary_cross_entropy_with_logits(is_face, found) * 0.3,
        }
        self.optimiser.update(losses, progress)
        return losses

    def predict(self, crops: Tensor) -> Tensor:
        return self.net(crops)[0]

    def validate(self) -> dict[str, float]:
        errors = self.measure_errors(self.find_points())
        turned = np.array([find_hidden(points).size > 0 for _, points in self.held_out])
        groups = {"held-out error": errors[~turned], "held-out error on turned heads": errors[turned]}
        return {f"{name}, {self.unit}": float(each.mean()) for name, each in groups.items() if each.size}

    def export(self) -> dict[str, Export]:
        description = "Places the 68 iBUG points on a face, and says how sure it is that a face is there"
        data = f"{self.face_count} faces with iBUG points"
        card = make_card(
            "landmarks", description, data, "300-W", "CFP", "AFLW2000", size=SIZE, defaults={"margin": MARGIN}
        )
        return {"model.onnx": Export(self.net, ("points", "confidence"), card)}
