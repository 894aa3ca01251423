"""A picture in its file's own planes, depth and orientation, seen from outside as upright RGB.

Only crops are ever converted, so the cost follows the face and every other sample stays exact.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from mien.face import Patch
from mien.geometry import Size, footprint, inverse, scaling, translation, warp
from mien.media.colours import Colours, photo_colours

STRIP_ROWS = 512  # bounds the memory that a huge face needs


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

    def paste(self, patch: Patch, matrix: np.ndarray) -> None:
        """Lay `patch` where `crop` with the same matrix would have looked."""
        x, y, width, height = cv2.boundingRect((patch.alpha > 0).view(np.uint8))
        samples = self.colours.from_rgb(patch.pixels, lambda: self.samples(matrix, patch.alpha.shape[::-1]))
        from_patch, first = inverse(matrix), 0
        for plane in self.planes:
            to_plane, channels = plane.from_upright @ from_patch, plane.samples.shape[2]
            new = np.ascontiguousarray(samples[..., first : first + channels])
            x1, y1, x2, y2 = footprint(to_plane @ translation(x, y), (width, height), plane.samples.shape[1::-1])
            for top in range(y1, y2, STRIP_ROWS) if x2 > x1 else ():
                strip = plane.samples[top : min(top + STRIP_ROWS, y2), x1:x2]
                self._blend(strip, new, patch.alpha, translation(-x1, -top) @ to_plane, sharp=not first)
            first += channels

    def _blend(self, strip: np.ndarray, new: np.ndarray, alpha: np.ndarray, matrix: np.ndarray, sharp: bool) -> None:
        size_wh = strip.shape[1::-1]
        mixed = warp(new, matrix, size_wh, sharp=sharp).reshape(strip.shape)
        old = strip.astype(np.float32)
        mixed -= old
        mixed *= warp(alpha, matrix, size_wh)[..., None]
        mixed += old
        strip[:] = np.rint(mixed, out=mixed).clip(0, self.peak, out=mixed)


@dataclass(frozen=True, eq=False)
class Frame:
    """A photo, or one picture of a video or an animation."""

    canvas: Canvas
    index: int = 0
    time: float = 0.0
