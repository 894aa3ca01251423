"""A rolling pool of decoded WIDER FACE photos. Decoding costs more than cropping, so each serves several crops."""

import logging
from collections import deque
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from mien.datasets.faces import hold_out
from mien.datasets.photos import read_rgb
from mien.datasets.wider import Scene, read_wider
from mien.errors import FileError

log = logging.getLogger(__name__)

POOL = 64


class ScenePool:
    def __init__(self, roots: Sequence[Path]) -> None:
        scenes = [scene for root in roots for scene in read_wider(root, "train")]
        self.root, self.photo_count, (self.scenes, self.spared) = roots[0], len(scenes), hold_out(scenes)
        self.pool: deque[tuple[Scene, np.ndarray]] = deque(maxlen=POOL)

    def read(self, scene: Scene) -> list[tuple[Scene, np.ndarray]]:
        try:
            return [(scene, read_rgb(scene.path))]
        except FileError as error:
            log.warning("%s", error)
            self.scenes = [other for other in self.scenes if other is not scene]
            if not self.scenes:
                raise
            return []

    def read_held_out(self, count: int) -> list[tuple[Scene, np.ndarray]]:
        if not (photos := [photo for scene in self.spared[:count] for photo in self.read(scene)]):
            raise FileError(self.root, "holds too few readable photos")
        return photos

    def draw(self, rng: np.random.Generator, count: int, fresh: int) -> list[tuple[Scene, np.ndarray]]:
        while fresh > 0 or not self.pool:
            self.pool.extend(self.read(self.scenes[rng.integers(len(self.scenes))]))
            fresh -= 1
        return [self.pool[index] for index in rng.integers(len(self.pool), size=count)]
