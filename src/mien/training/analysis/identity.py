"""`mien train identity`: an embedding, by the large-margin cosine loss (Wang et al. 2018)."""

import math

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from mien.core.face import mean_face_framing
from mien.core.geometry import square_crop, translation, warp
from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.photos import read_people_faces
from mien.errors import FileError
from mien.media.sheet import contact_sheet
from mien.model_files.card import Card
from mien.training.analysis.identity_net import DIMENSIONS, SIZE, EmbedderNet
from mien.training.blocks import to_channels_last
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Export, Losses, Recipe
from mien.training.settings import TrainSettings

FRAMING = mean_face_framing(SIZE, 1.2, outline=False)
BORDER = 8
KEPT = SIZE + 2 * BORDER
HOLD_OUT_EVERY, MOST_HELD_OUT = 40, 2000  # people, and photos
SHARPNESS, MARGIN = 32.0, 0.3
WRONG_MATCH_RATE = 0.002  # among held-out strangers, at the threshold


class Classifier(nn.Module):
    def __init__(self, people: int) -> None:
        super().__init__()
        self.embedder = EmbedderNet()
        self.centres = nn.Parameter(torch.randn(people, DIMENSIONS) * 0.05)


def keep_crop(image: np.ndarray, landmarks: np.ndarray) -> np.ndarray:
    return warp(image, translation(BORDER, BORDER) @ FRAMING.matrix(landmarks), (KEPT, KEPT))


class IdentityRecipe(Recipe):
    batch_size = 128
    preview_caption = "Each column is a held-out face, with the three nearest to it below."
    net: Classifier

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        found = read_people_faces(settings.sources, keep_crop, progress, settled=False)
        people = max((person for person, _ in found), default=0) + 1
        self.faces = [face for face in found if face[0] % HOLD_OUT_EVERY] or found
        held_out = ([face for face in found if not face[0] % HOLD_OUT_EVERY] if people > 2 * HOLD_OUT_EVERY else found)[
            :MOST_HELD_OUT
        ]
        self.held_out_labels = np.array([label for label, _ in held_out])
        if not 1 < len(set(self.held_out_labels)) < len(held_out):
            raise FileError(settings.sources[0], "needs several people, some with more than one photo of their face")
        self.held_out = torch.as_tensor(np.stack([crop[BORDER:-BORDER, BORDER:-BORDER] for _, crop in held_out]))
        self.net = to_channels_last(Classifier(people))
        self.optimiser = Optimiser(self.net, rate=4e-3, weight_decay=0.15)
        self.threshold = 1.0

    def sample(self, crop: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        centre = (KEPT - 1) / 2 + rng.normal(0, 0.015, 2) * SIZE
        crop = warp(
            crop,
            square_crop(centre, SIZE * math.exp(rng.normal(0, 0.03)), rng.normal(0, 0.04), SIZE),
            (SIZE, SIZE),
            sharp=True,
        )
        if rng.random() < 0.3:
            crop = augment.cover(crop, np.full_like(crop, rng.integers(0, 256, 3)), rng, 0.3)
        return augment.degrade(augment.relight(crop, rng, 0.7), rng, 2.2)[:, :: rng.choice([-1, 1])]

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        chosen = [self.faces[index] for index in rng.integers(len(self.faces), size=self.batch_size)]
        labels = torch.tensor([label for label, _ in chosen])
        with autocast():
            embeddings = self.net.embedder.raw(
                torch.as_tensor(np.stack([self.sample(crop, rng) for _, crop in chosen]))
            )
            cosines = (functional.normalize(embeddings) @ functional.normalize(self.net.centres).T).float()
        cosines[torch.arange(len(labels)), labels] -= MARGIN * min(progress * 4, 1)
        loss = functional.cross_entropy(cosines * SHARPNESS, labels)
        self.optimiser.update(loss, progress)
        return {"loss": loss}

    def held_out_cosines(self, count: int) -> np.ndarray:
        with autocast():
            embeddings = functional.normalize(
                torch.cat([self.net.embedder(part) for part in self.held_out[:count].split(64)])
            )
        return (embeddings @ embeddings.T).numpy(force=True)

    def validate(self) -> dict[str, float]:
        first, second = np.triu_indices(len(self.held_out), 1)
        cosines = self.held_out_cosines(MOST_HELD_OUT)[first, second]
        same = self.held_out_labels[first] == self.held_out_labels[second]
        self.threshold = float(np.quantile(cosines[~same], 1 - WRONG_MATCH_RATE))
        return {"held-out pairs matched": float(np.mean(cosines[same] > self.threshold))}

    def preview(self) -> np.ndarray:
        cosines = self.held_out_cosines(200)
        nearest = np.argsort(-cosines[:: len(cosines) // 16 + 1], axis=1)[:, :4]
        return contact_sheet(list(self.held_out.numpy(force=True)[nearest.T.ravel()]), len(nearest))

    def export(self) -> dict[str, Export]:
        card = Card(
            task="identity",
            name="identity",
            description="Tells whether two faces are the same person's",
            data=f"{len(self.faces)} faces labelled by person, such as those of CelebA (Liu et al., 2015)",
            licence="That of the photos: CelebA is for non-commercial research only",
            size=SIZE,
            anchors=FRAMING.anchors,
            defaults={"threshold": round(self.threshold, 3)},
        )
        return {"model.onnx": Export(self.net.embedder, ("embedding",), card)}
