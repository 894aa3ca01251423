"""`mien train identity`: an embedding, by the large-margin cosine loss (Wang et al. 2018), and from a teacher."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.core.face import frame_mean_face
from mien.core.geometry import square_crop, translation, warp
from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.photos import read_people_faces
from mien.errors import FileError
from mien.media.sheet import make_contact_sheet
from mien.training.analysis.dlib_teacher import DlibTeacher
from mien.training.analysis.identity_net import DIMENSIONS, SIZE, IdentityNet
from mien.training.blocks import to_channels_last
from mien.training.cards import make_card
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Export, Losses, Recipe
from mien.training.settings import TrainSettings

FRAMING = frame_mean_face(SIZE, 1.2, outline=False)
BORDER = 8
KEPT = SIZE + 2 * BORDER
HOLD_OUT_EVERY, MOST_HELD_OUT = 40, 3200  # people, and photos
SHARPNESS, MARGIN = 32.0, 0.3
STRANGERS = 8192  # other people whom each batch is told apart from
TEACHER_WEIGHT = 16.0
TAUGHT_MATCH = 0.6  # the cosine above which the teacher plainly sees one person
WRONG_MATCH_RATE = 0.0005  # at the threshold, among held-out strangers of like lightness


class Classifier(nn.Module):
    def __init__(self, people: int) -> None:
        super().__init__()
        self.embedder = IdentityNet()
        self.centres = nn.Parameter(torch.randn(people, DIMENSIONS) * 0.05)


def whiten(embeddings: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
    """From the teacher's (N, 128) to unit vectors for each photo and each person, spread evenly over the sphere.

    The teacher crowds together whoever it saw few of, and so takes dark-skinned strangers for one person more often.
    """
    counts = labels.bincount()[:, None]
    centres = torch.zeros(len(counts), DIMENSIONS).index_add_(0, labels, embeddings) / counts
    variances, axes = torch.linalg.eigh(centres.T.cov().double())
    matrix = (axes * (variances + 0.15 * variances.mean()).rsqrt() @ axes.T).float()
    photos, people = (functional.normalize((each - centres.mean(0)) @ matrix) for each in (embeddings, centres))
    return photos, people


def read_crops(settings: TrainSettings, progress: Progress) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each photo: its person, counted from 0; its (80, 80, 3) crop; and the teacher's embedding, if any."""
    teacher = DlibTeacher() if settings.tuning["teacher"] else None

    def prepare(image: np.ndarray, landmarks: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        crop = warp(image, translation(BORDER, BORDER) @ FRAMING.matrix(landmarks), (KEPT, KEPT))
        return crop, teacher.embed(image, landmarks) if teacher else np.empty(0)

    found = read_people_faces(settings.sources, prepare, progress, settled=False)
    people, labels = np.unique([person for person, _ in found], return_inverse=True)
    if not 1 < len(people) < len(labels):
        raise FileError(settings.sources[0], "needs several people, some with more than one photo of their face")
    crops, embeddings = zip(*(face for _, face in found), strict=True)
    return labels, np.stack(crops), np.stack(embeddings)


class IdentityRecipe(Recipe):
    batch_size = 128
    preview_caption = "Each column is a held-out face, with the three nearest to it below."
    net: Classifier

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        self.labels, self.crops, taught = read_crops(settings, progress)
        people = int(self.labels.max()) + 1
        spared = (self.labels % HOLD_OUT_EVERY == 0) & (people > 2 * HOLD_OUT_EVERY)
        self.trained = np.flatnonzero(~spared)
        held_out = (np.flatnonzero(spared) if spared.any() else self.trained)[:MOST_HELD_OUT]
        self.held_out_labels = self.labels[held_out]
        self.held_out = torch.as_tensor(self.crops[held_out, BORDER:-BORDER, BORDER:-BORDER])
        self.net, self.targets = to_channels_last(Classifier(people)), None
        if taught.size:
            self.targets, centres = whiten(torch.as_tensor(taught), torch.as_tensor(self.labels))
            self.net.centres.requires_grad_(False).copy_(centres)
        self.optimiser = Optimiser(self.net, rate=3e-3, weight_decay=0.1)
        self.threshold = 1.0

    def sample(self, crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        centre = (KEPT - 1) / 2 + rng.normal(0, 0.015, 2) * SIZE
        crop = warp(
            crop,
            square_crop(centre, SIZE * math.exp(rng.normal(0, 0.03)), rng.normal(0, 0.04), SIZE),
            (SIZE, SIZE),
            sharp=True,
        )
        if rng.random() < 0.25:
            crop = augment.cover(crop, np.full_like(crop, rng.integers(0, 256, 3)), rng, 0.3)
        return augment.degrade(augment.relight(crop, rng, 0.7), rng, 2.2)[:, :: rng.choice([-1, 1])]

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        chosen, people = rng.choice(self.trained, self.batch_size), len(self.net.centres)
        crops = torch.as_tensor(np.stack([self.sample(self.crops[index], rng) for index in chosen]))
        with autocast():
            embeddings = functional.normalize(self.net.embedder.raw(crops))
        labels, strangers = self.labels[chosen], rng.choice(people, min(STRANGERS, people), replace=False)
        own, others = (functional.normalize(self.net.centres[each]) for each in (labels, strangers))
        same, losses = torch.as_tensor(labels[:, None] == strangers), {}
        if self.targets is not None:
            same |= own @ others.T > TAUGHT_MATCH  # one person may be in two sets
            targets = self.targets[chosen]
            trusted = (targets * own).sum(1) > TAUGHT_MATCH  # the teacher fails on profiles, for one
            losses["teacher loss"] = ((1 - (embeddings * targets).sum(1)) * trusted).mean() * TEACHER_WEIGHT
        right = (embeddings * own).sum(1, keepdim=True) - MARGIN * min(progress * 4, 1)
        cosines = torch.cat([right, (embeddings @ others.T).masked_fill(same, -1)], 1)
        losses["loss"] = -(cosines * SHARPNESS).log_softmax(1)[:, 0].mean()
        self.optimiser.update(losses, progress)
        return losses

    def compare_held_out(self, count: int) -> np.ndarray:
        with autocast():
            embeddings = functional.normalize(
                torch.cat([self.net.embedder(part) for part in self.held_out[:count].split(64)])
            )
        return (embeddings @ embeddings.T).numpy(force=True)

    def validate(self) -> dict[str, float]:
        cosines = self.compare_held_out(MOST_HELD_OUT)
        pairs, same = np.triu(np.ones_like(cosines, bool), 1), self.held_out_labels[:, None] == self.held_out_labels
        lightness = self.held_out[:, 24:40, 16:48].float().mean((1, 2, 3)).numpy(force=True)
        thirds = lightness.argsort().argsort() * 3 // len(lightness)
        groups = [pairs, *(pairs & np.outer(thirds == third, thirds == third) for third in range(3))]
        strangers = [cosines[group & ~same] for group in groups]
        self.threshold = max(float(np.quantile(each, 1 - WRONG_MATCH_RATE)) for each in strangers if each.size)
        matched = cosines[pairs & same] > self.threshold
        return {"held-out pairs matched": float(matched.sum() / max(matched.size, 1))}

    def preview(self) -> np.ndarray:
        cosines = self.compare_held_out(200)
        nearest = np.argsort(-cosines[:: len(cosines) // 16 + 1], axis=1)[:, :4]
        return make_contact_sheet(list(self.held_out.numpy(force=True)[nearest.T.ravel()]), len(nearest))

    def export(self) -> dict[str, Export]:
        description, sets = "Tells whether two faces are the same person's", ("CelebA", "CelebA-HQ", "CFP")
        defaults = {"threshold": round(self.threshold, 3)}
        card = make_card(
            "identity", description, f"{len(self.trained)} faces", *sets, framing=FRAMING, defaults=defaults
        )
        teacher = "" if self.targets is None else "; model-labelled by dlib's recogniser (King, 2017; CC0)"
        card = replace(card, data=f"{card.data} and FairFace (Kärkkäinen and Joo, 2021; CC BY 4.0){teacher}")
        return {"model.onnx": Export(self.net.embedder, ("embedding",), card)}
