"""`mien train upscaler`: four times the size, from any sharp photos."""

import logging
import math
import time
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from torch import Tensor
from torch.nn.functional import mse_loss

from mien.core.settings import Progress, TrainSettings
from mien.datasets import augment
from mien.datasets.faces import reading_deadline
from mien.datasets.photos import read_rgb
from mien.editing.upscaler import NETWORK_SCALE
from mien.errors import FileError
from mien.media.sources import media_in
from mien.model_files.card import Card
from mien.training.critics import srgan_critic
from mien.training.recipe import Export
from mien.training.repair.nets import LeanUpscaler, edsr, srresnet
from mien.training.repair.recipe import Pair, RepairRecipe, random_part

log = logging.getLogger(__name__)

NETS = {"": LeanUpscaler, "srresnet": srresnet, "edsr": edsr}
MOST_PHOTOS, SHORTEST, LONGEST = 1500, 128, 480  # the short sides at which photos are kept


def sharp_pictures(source: Path, deadline: float, progress: Progress) -> list[np.ndarray]:
    """Each at a random size. Shrinking also rids a photo of its own noise and compression."""
    paths, pictures, rng = media_in(source), [], np.random.default_rng(0)
    for done, index in enumerate(rng.permutation(len(paths))[:MOST_PHOTOS], 1):
        try:
            image = read_rgb(paths[index])
            if (side := min(image.shape[:2])) < SHORTEST:
                raise FileError(paths[index], f"is under {SHORTEST} px, and too small to learn from")
            scale = math.exp(rng.uniform(math.log(SHORTEST), math.log(min(side, LONGEST)))) / side
            pictures.append(augment.bicubic(image, (math.ceil(image.shape[1] * scale), math.ceil(len(image) * scale))))
        except FileError as error:
            log.warning("%s", error)
        progress(f"Reading {source.name}", done, min(len(paths), MOST_PHOTOS))
        if pictures and time.monotonic() > deadline:
            break
    if not pictures:
        raise FileError(source, "holds no usable photo")
    return pictures


class UpscalerRecipe(RepairRecipe):
    def __init__(self, sources: Sequence[Path], settings: TrainSettings, progress: Progress) -> None:
        self.arch, self.tuning = settings.arch, settings.tuning
        self.side, self.batch_size = (64, 16) if self.arch else (112, 12)
        pictures = [
            picture
            for source in sources
            for picture in sharp_pictures(source, reading_deadline(settings, len(sources)), progress)
        ]
        adversary = (srgan_critic(self.side), weight) if (weight := self.tuning["adversarial"]) else None
        super().__init__(pictures, NETS[self.arch](), 2e-3, self.tuning["perceptual"], adversary)

    def pair(self, picture: np.ndarray, rng: np.random.Generator) -> Pair:
        sound, small = random_part(picture, self.side, rng), self.side // NETWORK_SCALE
        if rng.random() < self.tuning["damaged"]:
            return augment.worn(sound, rng, small, 2.5), sound
        return augment.bicubic(sound, (small, small)), sound

    def difference(self, drawn: Tensor, true: Tensor) -> Tensor:
        return mse_loss(drawn, true) if self.arch else super().difference(drawn, true)

    def exports(self) -> dict[str, Export]:
        card = Card(
            task="upscaler",
            name=self.arch or "upscaler",
            description="Enlarges photos and video two or four times",
            data=f"{len(self.pictures)} photos, such as those of CelebAMask-HQ (Lee et al., 2020) and WIDER FACE "
            "(Yang et al., 2016)",
            licence="That of the photos: CelebAMask-HQ and WIDER FACE are for non-commercial research only",
            defaults={"reach": self.repairer.reach},
        )
        return {"model.onnx": Export(self.repairer, ("enlarged",), card)}
