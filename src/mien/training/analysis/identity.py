"""`mien train identity`: an embedding, by the large-margin cosine loss (Wang et al. 2018)."""

import logging
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.analysis.analyser import FaceAnalyser
from mien.core.face import mean_face_framing
from mien.core.geometry import square_crop, translation, warp
from mien.core.settings import Progress, TrainSettings
from mien.core.threads import in_order
from mien.datasets import augment
from mien.datasets.people import read_people
from mien.datasets.photos import main_landmarks, read_rgb
from mien.errors import FileError
from mien.media.sheet import contact_sheet
from mien.model_files.card import Card
from mien.training.analysis.identity_net import DIMENSIONS, SIZE, EmbedderNet
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Export, Recipe

log = logging.getLogger(__name__)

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


def kept_crop(path: Path, analyser: FaceAnalyser) -> np.ndarray | None:
    try:
        image = read_rgb(path)
    except FileError as error:
        log.warning("%s", error)
        return None
    landmarks = main_landmarks(image, analyser, settled=False)
    return (
        None
        if landmarks is None
        else warp(image, translation(BORDER, BORDER) @ FRAMING.matrix(landmarks), (KEPT, KEPT))
    )


class IdentityRecipe(Recipe):
    batch_size = 128
    preview_caption = "Each column is a held-out face, with the three nearest to it below."
    net: Classifier

    def __init__(self, sources: Sequence[Path], settings: TrainSettings, progress: Progress) -> None:
        people, analyser = [person for folder in sources for person in read_people(folder)], FaceAnalyser()
        photos = [(label, path) for label, person in enumerate(people) for path in person]
        found = []
        crops = in_order(lambda photo: kept_crop(photo[1], analyser), photos, torch.get_num_threads(), 32)
        for done, ((label, _), crop) in enumerate(zip(photos, crops, strict=True), 1):
            if crop is not None:
                found.append((label, crop))
            progress("Reading photos", done, len(photos))
        self.faces = [face for face in found if face[0] % HOLD_OUT_EVERY] or found
        held_out = (
            [face for face in found if not face[0] % HOLD_OUT_EVERY] if len(people) > 2 * HOLD_OUT_EVERY else found
        )[:MOST_HELD_OUT]
        self.held_out_labels = np.array([label for label, _ in held_out])
        if not 1 < len(set(self.held_out_labels)) < len(held_out):
            raise FileError(sources[0], "needs several people, some with more than one photo of their face")
        self.held_out = torch.as_tensor(np.stack([crop[BORDER:-BORDER, BORDER:-BORDER] for _, crop in held_out]))
        self.net = Classifier(len(people)).to(memory_format=torch.channels_last)  # type: ignore[call-overload]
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

    def step(self, rng: np.random.Generator, progress: float) -> dict[str, Tensor]:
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

    def exports(self) -> dict[str, Export]:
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
