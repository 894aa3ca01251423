"""`mien train upscaler`: four times the size, from any sharp photos."""

import numpy as np
from torch import Tensor
from torch.nn.functional import mse_loss

from mien.core.settings import Progress
from mien.datasets import augment
from mien.datasets.faces import read_sharp_pictures
from mien.editing.upscaler import NETWORK_SCALE
from mien.training.cards import make_card
from mien.training.critics import srgan_critic
from mien.training.recipe import Export
from mien.training.repair.nets import LeanUpscaler, edsr, srresnet
from mien.training.repair.recipe import Pair, RepairRecipe, crop_randomly
from mien.training.settings import TrainSettings

NETS = {"": LeanUpscaler, "srresnet": srresnet, "edsr": edsr}


class UpscalerRecipe(RepairRecipe):
    def __init__(self, settings: TrainSettings, progress: Progress) -> None:
        self.arch, self.tuning = settings.arch, settings.tuning
        self.side, self.batch_size = (64, 16) if self.arch else (112, 12)
        pictures = read_sharp_pictures(settings.sources, settings.minutes, progress)
        adversary = (srgan_critic(self.side), weight) if (weight := self.tuning["adversarial"]) else None
        super().__init__(pictures, NETS[self.arch](), 2e-3, self.tuning["perceptual"], adversary)

    def make_pair(self, picture: np.ndarray, rng: np.random.Generator) -> Pair:
        sound, small = crop_randomly(picture, self.side, rng), self.side // NETWORK_SCALE
        if rng.random() < self.tuning["damaged"]:
            return augment.simulate_camera(sound, rng, small, 2.5), sound
        return augment.bicubic(sound, (small, small)), sound

    def compare(self, drawn: Tensor, true: Tensor) -> Tensor:
        return mse_loss(drawn, true) if self.arch else super().compare(drawn, true)

    def export(self) -> dict[str, Export]:
        description, data = "Enlarges photos and video two or four times", f"{len(self.pictures)} photos"
        name, defaults = self.arch or "upscaler", {"reach": self.repairer.reach}
        card = make_card("upscaler", description, data, "CelebAMask-HQ", "WIDER FACE", name=name, defaults=defaults)
        return {"model.onnx": Export(self.repairer, ("enlarged",), card)}
