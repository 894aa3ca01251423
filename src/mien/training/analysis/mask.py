"""`mien train mask`: bare face against everything else, from face-parsing labels."""

import math
from functools import partial
from pathlib import Path

import cv2
import numpy as np
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mien.analysis.analyser import FaceAnalyser
from mien.core.face import frame_mean_face
from mien.core.geometry import square_crop, translation, warp
from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.faces import hold_out
from mien.datasets.occluders import Layer, cut_out, draw_hand, draw_object, occlude
from mien.datasets.parsing import list_label_maps, mask_face, read_labels
from mien.datasets.photos import find_landmarks, read_photos
from mien.errors import FileError
from mien.media.sheet import make_contact_sheet
from mien.training.analysis.mask_net import SIZE, MaskNet
from mien.training.blocks import to_channels_last
from mien.training.cards import make_card
from mien.training.optimiser import Optimiser
from mien.training.processor import autocast
from mien.training.recipe import Export, Losses, Recipe, collate
from mien.training.settings import TrainSettings

FRAMING = frame_mean_face(SIZE, 1.4, outline=True)
BORDER = 32  # kept round each face, as room to move
KEPT = SIZE + 2 * BORDER


def cut_layers(analyser: FaceAnalyser, image: np.ndarray, label_map: Path) -> tuple[list[Layer], list[Layer]]:
    """The face that a photo shows, or, if its map is black and white, the hands."""
    labels = read_labels(label_map, image.shape[1::-1])
    if labels.max() == 255:
        return [], cut_out(image, (labels > 127).astype(np.uint8))
    if (landmarks := find_landmarks(image, analyser)) is None:
        return [], []
    matrix = translation(BORDER, BORDER) @ FRAMING.matrix(landmarks)
    return [(warp(image, matrix, (KEPT, KEPT)), warp(mask_face(labels), matrix, (KEPT, KEPT)))], []


class MaskRecipe(Recipe):
    batch_size = 32
    preview_caption = "Held-out faces, most with something put in front. What the network keeps from an edit is blue."
    net: MaskNet

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        pairs = [pair for folder in settings.sources for pair in list_label_maps(folder)]
        found = list(read_photos(pairs, partial(cut_layers, FaceAnalyser()), progress))
        faces, self.hands = [one for own, _ in found for one in own], [one for _, own in found for one in own]
        if not faces:
            raise FileError(settings.sources[0], "holds no face with its parts labelled")
        rng = np.random.default_rng(0)
        self.drawn_hands = [draw_hand(rng) for _ in range(len(faces) // 2 + 1)]
        self.faces, held_out = hold_out(faces)
        self.held_out = self.make_batch(held_out * 3, rng)
        self.net = to_channels_last(MaskNet())
        self.optimiser = Optimiser(self.net, rate=4e-3, weight_decay=0.1)

    def sample(self, face: Layer, rng: np.random.Generator) -> Layer:
        centre = (KEPT - 1) / 2 + rng.normal(0, 0.03, 2) * SIZE
        matrix = square_crop(centre, SIZE * math.exp(rng.normal(0, 0.07)), rng.normal(0, 0.08), SIZE)
        face = warp(face[0], matrix, (SIZE, SIZE)), warp(face[1], matrix, (SIZE, SIZE))
        if (chance := rng.random()) < 0.5:
            hands = self.hands if self.hands and chance < 0.28 else self.drawn_hands
            face = occlude(face, hands[rng.integers(len(hands))], rng, is_skin=rng.random() < 0.85)
        elif chance < 0.7:
            corner = self.faces[rng.integers(len(self.faces))][0][:, :: rng.choice([-1, 1])][-48:, :40]
            face = occlude(face, draw_object(np.ascontiguousarray(corner), rng), rng, is_skin=False)
        image = augment.dapple(face[0], rng) if rng.random() < 0.35 else face[0]
        image, step = augment.degrade(augment.relight(image, rng), rng, 3.0), rng.choice([-1, 1])
        return image[:, ::step], face[1][:, ::step]

    def make_batch(self, faces: list[Layer], rng: np.random.Generator) -> tuple[Tensor, Tensor]:
        images, masks = collate(self.sample(face, rng) for face in faces)
        return images, masks / 255

    def step(self, rng: np.random.Generator, progress: float) -> Losses:
        chosen = rng.integers(len(self.faces), size=self.batch_size)
        images, masks = self.make_batch([self.faces[index] for index in chosen], rng)
        with autocast():
            loss = binary_cross_entropy_with_logits(self.net.raw(images), masks)
        self.optimiser.update(loss, progress)
        return {"loss": loss}

    def validate(self) -> dict[str, float]:
        found, true = self.net(self.held_out[0]) > 0.5, self.held_out[1] > 0.5
        return {"held-out overlap": ((found & true).sum() / (found | true).sum().clamp(min=1)).item()}

    def preview(self) -> np.ndarray:
        images = self.held_out[0][:32]
        kept = (1 - self.net(images).numpy(force=True)[..., None]) * 0.5
        tiles = (images.numpy(force=True) * (1 - kept) + kept * [0, 60, 255]).astype(np.uint8)
        return cv2.resize(make_contact_sheet(list(tiles), 8), None, fx=1.5, fy=1.5)

    def export(self) -> dict[str, Export]:
        description = "Tells bare face from hair, hands, glasses and whatever else is in front of it"
        hands = f"{len(self.hands)} cut-out hands (bundled: the benchmark set of github.com/aleLotta/CVProject)"
        data = f"{hands}, and {len(self.faces)} parsed faces"
        card = make_card("mask", description, data, "CelebAMask-HQ", framing=FRAMING)
        return {"model.onnx": Export(self.net, ("mask",), card)}
