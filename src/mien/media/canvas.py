"""A picture in its file's own planes, depth and orientation, seen from outside as upright RGB.

Only crops are ever converted, so the cost follows the face and every other sample stays exact.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from mien.face import Change
from mien.geometry import Size, footprint, inverse, moved, scale_of, scaling, translation, warp
from mien.media.colours import Colours, photo_colours

STRIP_ROWS = 512  # bounds the memory that a huge face needs
GRAIN = 4 / 255  # anything stronger is a feature


def upright_view(stored_wh: Size, turn: np.ndarray, pixel_aspect: float = 1.0) -> tuple[np.ndarray, Size]:
    """From shown to stored pixels, and the shown size. `turn` is the 2x2 quarter turn or mirror that shows them."""
    size = np.array([round(stored_wh[0] * pixel_aspect), stored_wh[1]])
    shown_size = np.abs(turn) @ size
    showing = np.eye(3)
    showing[:2, :2], showing[:2, 2] = turn, (shown_size - 1) / 2 - turn @ (size - 1) / 2
    return inverse(showing @ scaling(size[0] / stored_wh[0], 1)), (int(shown_size[0]), int(shown_size[1]))


@dataclass(frozen=True, eq=False)
class Plane:
    samples: np.ndarray  # (H, W, channels)
    from_upright: np.ndarray


@dataclass(frozen=True, eq=False)
class Canvas:
    planes: tuple[Plane, ...]
    colours: Colours
    size_wh: Size
    peak: int = 255

    @classmethod
    def of(cls, pixels: np.ndarray, turn: np.ndarray | None = None, transfer: int = 0) -> "Canvas":
        """Over (H, W, channels) grey, RGB or CMYK pixels, which pasting changes in place."""
        from_upright, size_wh = upright_view(pixels.shape[1::-1], np.eye(2) if turn is None else turn)
        peak = np.iinfo(pixels.dtype).max
        return cls((Plane(pixels, from_upright),), photo_colours(pixels.shape[2], peak, transfer), size_wh, peak)

    def samples(self, matrix: np.ndarray, size_wh: Size, sharp: bool = False) -> np.ndarray:
        crops = [
            warp(plane.samples, matrix @ inverse(plane.from_upright), size_wh, sharp=sharp and not number)
            for number, plane in enumerate(self.planes)
        ]
        return cv2.merge(crops) if len(crops) > 1 else crops[0]

    def crop(self, matrix: np.ndarray, size_wh: Size, *, sharp: bool = False) -> np.ndarray:
        """uint8 RGB, through `matrix` from the upright picture."""
        return self.colours.to_rgb(self.samples(matrix, size_wh, sharp))

    def glimpse(self, matrix: np.ndarray, size_wh: Size) -> np.ndarray:
        """Scattered samples of the first plane, as uint8: enough to notice a cut, at almost no cost."""
        plane = self.planes[0]
        to_plane = plane.from_upright @ inverse(matrix)
        picked = cv2.warpAffine(plane.samples, to_plane[:2], size_wh, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
        return cv2.convertScaleAbs(picked, alpha=255 / self.peak)

    def paste(self, change: Change, matrix: np.ndarray) -> None:
        """Make `change` where `crop` with the same matrix would have looked."""
        under = cache(lambda: self.samples(matrix, change.keep.shape[::-1]))
        new, old = (self.colours.from_rgb(rgb, under) for rgb in (change.pixels, change.base))
        added, gain = new - old * change.keep[..., None], change.keep - 1
        layers = np.dstack([gain, change.added] if change.flow is None else [gain, change.added, change.flow])
        x, y, width, height = cv2.boundingRect(
            (np.abs(layers) @ np.ones(layers.shape[2], np.float32) > 0).view(np.uint8)
        )
        for number, (plane, own) in enumerate(self.by_plane(added)):
            if change.fine is not None and not number:
                light = next(self.by_plane((new - self.colours.from_rgb(change.pixels * 0.9, under)) * 10))[1]
                own, light = (
                    np.atleast_3d(cv2.resize(each, change.fine.shape, interpolation=cv2.INTER_CUBIC))
                    for each in (own, light)
                )
                own += light * change.fine[..., None]
            to_plane = plane.from_upright @ inverse(matrix)
            x1, y1, x2, y2 = footprint(to_plane @ translation(x, y), (width, height), plane.samples.shape[1::-1])
            if width and x2 > x1 and y2 > y1:
                region, to_region = plane.samples[y1:y2, x1:x2], translation(-x1, -y1) @ to_plane
                self._apply(region, change, gain, own, to_region, sharp=not number)

    def by_plane(self, samples: np.ndarray) -> Iterator[tuple[Plane, np.ndarray]]:
        for plane, own in zip(self.planes, np.dsplit(samples, len(self.planes)), strict=True):
            yield plane, np.ascontiguousarray(own)

    def _apply(
        self, region: np.ndarray, change: Change, gain: np.ndarray, added: np.ndarray, matrix: np.ndarray, sharp: bool
    ) -> None:
        flow = None if change.flow is None else cv2.transform(change.flow, matrix[:2, :2])
        source = region if flow is None else region.copy()
        for top in range(0, len(region), STRIP_ROWS):
            strip, to_strip = region[top : top + STRIP_ROWS], translation(0, -top) @ matrix
            size_wh, old = strip.shape[1::-1], strip
            if flow is not None:
                old = moved(source, warp(flow + np.array([0, top], np.float32), to_strip, size_wh), sharp=sharp)
            strip_gain = warp(gain, to_strip, size_wh, sharp=sharp)
            floats = old.astype(np.float32).reshape(strip.shape)
            step = len(gain) / len(added)
            mixed = warp(added, to_strip @ scaling(step, step), size_wh, sharp=sharp).reshape(strip.shape)
            mixed += floats
            if change.grain and sharp:
                # A median follows edges, so what it leaves out is grain, and no ghost of the old face.
                grain = floats - cv2.medianBlur(old, 3 if scale_of(matrix) < 2.5 else 5).reshape(strip.shape)
                floats -= grain.clip(-GRAIN * self.peak, GRAIN * self.peak, out=grain)
            floats *= strip_gain[..., None]
            mixed += floats
            strip[:] = np.rint(mixed, out=mixed).clip(0, self.peak, out=mixed)


# Draws the first picture on the second, which is a whole number of times as large.
Fill = Callable[[Canvas, Canvas], None]


@dataclass(frozen=True, eq=False)
class Frame:
    """A photo, or one picture of a video or an animation."""

    canvas: Canvas
    index: int = 0
    time: float = 0.0
