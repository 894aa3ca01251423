"""`mien train restore`: sharp faces from soft, noisy and compressed ones."""

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from mien.core.face import frame_mean_face
from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.faces import read_faces
from mien.training.blocks import make_oval
from mien.training.cards import make_card
from mien.training.losses import ssim_loss
from mien.training.recipe import Export
from mien.training.repair.nets import Repairer, UNet
from mien.training.repair.recipe import Pair, RepairRecipe, crop_randomly
from mien.training.settings import TrainSettings

SIZE, PART = 256, 128
FRAMING = frame_mean_face(SIZE, 1.5, outline=True)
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
        return face, everywhere * make_oval(SIZE, 0.47, 0.49, 0.5), everywhere


class RestoreRecipe(RepairRecipe):
    batch_size = 8

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        faces = [face for each in read_faces(settings.sources, FRAMING, settings.minutes, progress) for face in each]
        sharp = [face for face in faces if face.side >= SIZE] or faces
        super().__init__([face.crop for face in sharp], UNet(64, 96, 96), 2e-3)

    def make_pair(self, picture: np.ndarray, rng: np.random.Generator) -> Pair:
        sound = augment.relight(crop_randomly(picture, PART, rng), rng, 0.5)
        if rng.random() < UNHARMED:
            return sound, sound
        small = augment.simulate_camera(sound, rng, round(PART / MOST_SHRINK ** rng.random()), MOST_BLUR)
        return cv2.resize(small, (PART, PART), interpolation=cv2.INTER_CUBIC), sound

    def compare(self, drawn: Tensor, true: Tensor) -> Tensor:
        new, old = (each / 2 + 0.5 for each in (drawn, true))
        return super().compare(drawn, true) + ssim_loss(new, old, torch.ones_like(new[:, :1])) * 0.1

    def export(self) -> dict[str, Export]:
        data = f"{len(self.pictures)} sharp faces"
        card = make_card("restore", "Sharpens a soft, noisy or compressed face", data, "CelebAMask-HQ", framing=FRAMING)
        return {"model.onnx": Export(Restoration(self.repairer), ("face", "alpha", "detail"), card)}
