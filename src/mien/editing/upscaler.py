"""Enlarging a picture with a network, in tiles that overlap by all that the network can see."""

import itertools

import cv2
import numpy as np

from mien.core.geometry import translation, warp
from mien.core.settings import ModelName
from mien.core.system import core_count
from mien.core.threads import map_in_order
from mien.errors import FileError
from mien.media.canvas import Canvas
from mien.model_files.store import load_model

NETWORK_SCALE = 4
TILE, LONGEST_REACH = 192, 128


class Upscaler:
    def __init__(self, name: ModelName, scale: int, tile: int = TILE, device: str = "auto") -> None:
        self.model, self.scale, self.tile = load_model(name, "upscaler", device=device), int(scale), tile
        reach = self.model.card.defaults.get("reach", 0)
        trial = [output.shape for output in self.model(np.zeros((1, 2, 3, 3), np.uint8))]
        if not 0 < reach <= LONGEST_REACH or trial != [(1, 2 * NETWORK_SCALE, 3 * NETWORK_SCALE, 3)]:
            raise FileError(self.model.origin, "does not enlarge four times, or does not say how far it sees")
        self.margin = int(reach) + 2
        self.alterations = [f"Enlarged {self.scale} times by {self.model.citation}"]

    def resize(self, image: np.ndarray) -> np.ndarray:
        larger = cv2.resize(image, None, fx=self.scale, fy=self.scale, interpolation=cv2.INTER_LINEAR)
        return larger.reshape(*larger.shape[:2], -1)

    def enlarge_tile(self, source: Canvas, x1: int, y1: int, x2: int, y2: int) -> np.ndarray:
        """(H, W, channels) float32 samples, on the file's own scale, for one rectangle of the source."""
        colours, samples = source.colours, source.samples(translation(-x1, -y1), (x2 - x1, y2 - y1))
        samples = samples.reshape(y2 - y1, x2 - x1, -1)
        rgb = colours.to_rgb(samples)
        large = self.model(np.ascontiguousarray(rgb[None]))[0][0].astype(np.float32, copy=False)
        if self.scale != NETWORK_SCALE:
            large = cv2.resize(large, None, fx=self.scale / NETWORK_SCALE, fy=self.scale / NETWORK_SCALE)
        if colours.is_rgb and samples.shape[2] == 3:
            return large
        # Only what the network adds is converted, so depth, highlights and inks that RGB cannot hold are kept.
        plain = self.resize(samples.astype(np.float32))
        new, old = (colours.from_rgb(each, lambda: plain) for each in (large, self.resize(rgb.astype(np.float32))))
        return plain + new - old

    def fill(self, source: Canvas, target: Canvas) -> None:
        (width, height), scale = source.size_wh, self.scale

        def draw(corner: tuple[int, int]) -> None:
            x, y = corner
            x1, y1 = max(x - self.margin, 0), max(y - self.margin, 0)
            x2, y2 = min(x + self.tile + self.margin, width), min(y + self.tile + self.margin, height)
            tile = self.enlarge_tile(source, x1, y1, x2, y2)
            for plane, samples in zip(target.planes, target.by_plane(tile), strict=True):
                across, down = (np.diag(plane.from_upright)[:2] * scale).astype(int).tolist()
                region = plane.samples[y * down : (y + self.tile) * down, x * across : (x + self.tile) * across]
                matrix = translation(-x * across, -y * down) @ plane.from_upright @ translation(x1 * scale, y1 * scale)
                drawn = warp(samples, matrix, region.shape[1::-1]).reshape(region.shape)
                region[:] = np.rint(drawn, out=drawn).clip(0, target.peak, out=drawn)

        corners = itertools.product(range(0, width, self.tile), range(0, height, self.tile))
        for _ in map_in_order(draw, corners, core_count(), 2 * core_count()):
            pass
