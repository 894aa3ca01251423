"""`mien train blender`: GP-GAN's small network (Wu et al. 2019), which makes a pasted face look natural."""

import cv2
import numpy as np

from mien.core.face import frame_mean_face
from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.faces import read_faces
from mien.training.cards import make_card
from mien.training.critics import patch_critic
from mien.training.recipe import Export
from mien.training.repair.nets import UNet
from mien.training.repair.recipe import Pair, RepairRecipe
from mien.training.settings import TrainSettings

SIZE = 64
FRAMING = frame_mean_face(SIZE, 1.3, outline=True)
ADVERSARIAL = 0.002


class BlenderRecipe(RepairRecipe):
    batch_size = 16

    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        faces = [face for each in read_faces(settings.sources, FRAMING, settings.minutes, progress) for face in each]
        masked = [np.dstack([face.crop, face.mask]) for face in faces]
        super().__init__(masked, UNet(48, 64, 64), 2e-3, adversary=(patch_critic(2, 16), ADVERSARIAL))

    def make_pair(self, picture: np.ndarray, rng: np.random.Generator) -> Pair:
        """As in the paper, what is pasted in is the same scene in another light."""
        picture = np.ascontiguousarray(picture[:, :: rng.choice([-1, 1])])
        sound = augment.relight(np.ascontiguousarray(picture[..., :3]), rng, 0.4)
        light = cv2.resize(np.exp(rng.normal(0, 0.12, (2, 2))).astype(np.float32), (SIZE, SIZE))[..., None]
        light = light * np.exp(rng.normal(0, rng.uniform(0, 0.3), 3)).astype(np.float32)
        other = cv2.convertScaleAbs(augment.relight(sound, rng, rng.uniform(0, 0.8)) * light)
        inside = cv2.erode((picture[..., 3] > 127).astype(np.uint8), np.ones((rng.choice([1, 3, 5]),) * 2))
        return cv2.copyTo(other, inside, sound.copy()), sound

    def export(self) -> dict[str, Export]:
        data = f"{len(self.pictures)} faces"
        card = make_card("blender", "Guides the colours of --blend gp-gan", data, "CelebA", size=SIZE)
        return {"model.onnx": Export(self.repairer, ("guide",), card)}
