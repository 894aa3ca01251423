"""`mien train restore`: sharp faces from soft, noisy and compressed ones."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from mien.core.face import mean_face_framing
from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.faces import read_faces
from mien.model_files.card import Card
from mien.training.blocks import oval
from mien.training.losses import structural_difference
from mien.training.recipe import Export
from mien.training.repair.nets import Repairer, UNet
from mien.training.repair.recipe import Pair, RepairRecipe, random_part
from mien.training.settings import TrainSettings

SIZE, PART = 256, 128
FRAMING = mean_face_framing(SIZE, 1.5, outline=True)
MOST_SHRINK, MOST_BLUR = 4.5, 3.5
UNHARMED = 0.08  # the share of examples that teach it to leave a sharp face alone


class Restoration(nn.Module):
    """What it finds is added to the photo, which keeps any finer detail of its own."""

    def __init__(self, net: Repairer) -> None:
        super().__init__()
        self.net = net

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        face = self.net(pixels)
        everywhere = torch.ones_like(face[..., 0])
        return face, everywhere * oval(SIZE, 0.47, 0.49, 0.5), everywhere


class RestoreRecipe(RepairRecipe):
    batch_size = 8

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        faces = [face for each in read_faces(settings.sources, FRAMING, settings.minutes, progress) for face in each]
        sharp = [face for face in faces if face.side >= SIZE] or faces
        super().__init__([face.crop for face in sharp], UNet(64, 96, 96), 2e-3)

    def pair(self, picture: np.ndarray, rng: np.random.Generator) -> Pair:
        sound = augment.relight(random_part(picture, PART, rng), rng, 0.5)
        if rng.random() < UNHARMED:
            return sound, sound
        small = augment.worn(sound, rng, round(PART / MOST_SHRINK ** rng.random()), MOST_BLUR)
        return cv2.resize(small, (PART, PART), interpolation=cv2.INTER_CUBIC), sound

    def difference(self, drawn: Tensor, true: Tensor) -> Tensor:
        new, old = (each / 2 + 0.5 for each in (drawn, true))
        return super().difference(drawn, true) + structural_difference(new, old, torch.ones_like(new[:, :1])) * 0.1

    def export(self) -> dict[str, Export]:
        card = Card(
            task="restore",
            name="restore",
            description="Sharpens a soft, noisy or compressed face",
            data=f"{len(self.pictures)} sharp faces, such as those of CelebAMask-HQ (Lee et al., 2020)",
            licence="That of the photos: CelebAMask-HQ is for non-commercial research only",
            size=SIZE,
            anchors=FRAMING.anchors,
        )
        return {"model.onnx": Export(Restoration(self.repairer), ("face", "alpha", "detail"), card)}
