"""A picture in its file's own planes, depth and orientation, seen from outside as upright RGB.

Only crops are ever converted, so the cost follows the face and every other sample stays exact.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property

import cv2
import numpy as np

from mien.core.face import Change, Face
from mien.core.geometry import (
    Size,
    apply_flow,
    find_footprint,
    fit_square,
    invert,
    measure_scale,
    repeat_channels,
    scaling,
    square_crop,
    transform,
    translation,
    warp,
    warp_all,
    warp_layer,
)
from mien.media.colours import Colours, choose_photo_colours

# A large face is worked in strips that stay in the cache. Every factor of `stretched` divides their height.
STRIP_ROWS, STRIP_SAMPLES = 60, 2**18
GRAIN = 4 / 255  # anything stronger is a feature
MOTION_CROP = 128  # px, over twice a face's width


def orient_view(stored_wh: Size, turn: np.ndarray, pixel_aspect: float = 1.0) -> tuple[np.ndarray, Size]:
    """From shown to stored pixels, and the shown size. `turn` is the 2x2 quarter turn or mirror that shows them."""
    size = np.array([round(stored_wh[0] * pixel_aspect), stored_wh[1]])
    shown_size = np.abs(turn) @ size
    showing = np.eye(3)
    showing[:2, :2], showing[:2, 2] = turn, (shown_size - 1) / 2 - turn @ (size - 1) / 2
    return invert(showing @ scaling(size[0] / stored_wh[0], 1)), (int(shown_size[0]), int(shown_size[1]))


@dataclass(frozen=True, eq=False)
class PaintLayer:
    """A change's painting in a file's own samples. Each gains `gain` times itself, and its plane's `added`."""

    change: Change
    gain: np.ndarray
    added: Sequence[np.ndarray]
    light: np.ndarray | None = None  # what a sample gains for each unit of the change's fine detail
    sharp: bool = False  # chroma needs neither sharpness nor grain


@dataclass(frozen=True, eq=False)
class Plane:
    samples: np.ndarray  # (H, W, channels)
    from_upright: np.ndarray

    @cached_property
    def to_upright(self) -> np.ndarray:
        return invert(self.from_upright)


@dataclass(frozen=True, eq=False)
class Region:
    """The same rectangle of one plane, or of several that lie alike, as both of chroma do."""

    parts: list[np.ndarray]
    from_crop: np.ndarray

    @classmethod
    def under(cls, planes: Sequence[Plane], from_crop: np.ndarray, box_xywh: Sequence[int]) -> "Region":
        (x, y, width, height), to_plane, shape = box_xywh, planes[0].from_upright @ from_crop, planes[0].samples.shape
        x1, y1, x2, y2 = find_footprint(to_plane @ translation(x, y), (width, height), shape[1::-1])
        parts = [plane.samples[y1:y2, x1:x2, 0 if shape[2] == 1 else slice(None)] for plane in planes]
        return cls(parts if width and parts[0].size else [], translation(-x1, -y1) @ to_plane)

    def strips(self) -> Iterator[tuple[slice, np.ndarray, Size]]:
        """Each one's rows, the transform from the crop to it, and its size."""
        for part in self.parts[:1]:
            (height, width), step = part.shape[:2], STRIP_ROWS * max(STRIP_SAMPLES // (STRIP_ROWS * part[0].size), 1)
            for top in range(0, height, step):
                yield slice(top, top + step), translation(0, -top) @ self.from_crop, (width, min(step, height - top))

    def paint(self, layer: PaintLayer, peak: int) -> None:
        sharp, detail = layer.sharp, layer.change.fine
        # A median follows edges, so what it leaves out is grain, and no ghost of the old face.
        reach = 3 if measure_scale(self.from_crop) < 2.5 else 5
        medians = [cv2.medianBlur(part, reach) if sharp and layer.change.grain else None for part in self.parts]
        for rows, matrix, size_wh in self.strips():
            gain = warp_layer(layer.gain, matrix, size_wh, sharp=sharp)
            for part, added, median in zip(self.parts, layer.added, medians, strict=True):
                old = part[rows].astype(np.float32)
                new = old + warp_layer(added, matrix, size_wh, sharp=sharp)
                if detail is not None and layer.light is not None:
                    step = len(added) / len(detail)
                    fine = warp_layer(detail, matrix @ scaling(step, step), size_wh, sharp=True)
                    new += warp_layer(layer.light, matrix, size_wh) * repeat_channels(fine, new)
                if median is not None:
                    grain = old - median[rows]
                    old -= grain.clip(-GRAIN * peak, GRAIN * peak, out=grain)
                old *= gain
                new += old
                part[rows] = np.rint(new, out=new).clip(0, peak, out=new)

    def move(self, flow: np.ndarray, sharp: bool) -> None:
        sources = [part.copy() for part in self.parts]
        for rows, matrix, size_wh in self.strips():
            matrix_and_top = np.array([[*matrix[0, :2], 0], [*matrix[1, :2], rows.start]])
            steps = [warp_layer(each, matrix, size_wh) for each in cv2.split(cv2.transform(flow, matrix_and_top))]
            for part, source in zip(self.parts, sources, strict=True):
                part[rows] = apply_flow(source, steps, sharp=sharp)


@dataclass(frozen=True, eq=False)
class Canvas:
    planes: tuple[Plane, ...]
    colours: Colours
    size_wh: Size
    peak: int = 255
    second_field: "Canvas | None" = None  # of an interlaced frame, whose first field is this canvas

    @classmethod
    def of(cls, pixels: np.ndarray, turn: np.ndarray | None = None, transfer: int = 0) -> "Canvas":
        """Over (H, W, channels) grey, RGB or CMYK pixels, which pasting changes in place."""
        from_upright, size_wh = orient_view(pixels.shape[1::-1], np.eye(2) if turn is None else turn)
        peak = np.iinfo(pixels.dtype).max
        return cls((Plane(pixels, from_upright),), choose_photo_colours(pixels.shape[2], peak, transfer), size_wh, peak)

    def samples(self, matrix: np.ndarray, size_wh: Size, sharp: bool = False) -> np.ndarray:
        first, *chroma = self.planes
        crops = [warp(first.samples, matrix @ first.to_upright, size_wh, sharp=sharp)]
        crops += warp_all([each.samples for each in chroma], matrix @ chroma[0].to_upright, size_wh) if chroma else []
        return cv2.merge(crops) if len(crops) > 1 else crops[0]

    def crop(self, matrix: np.ndarray, size_wh: Size, *, sharp: bool = False) -> np.ndarray:
        """uint8 RGB, through `matrix` from the upright picture."""
        return self.colours.to_rgb(self.samples(matrix, size_wh, sharp))

    def crop_fast(self, matrix: np.ndarray, size_wh: Size) -> np.ndarray:
        """Scattered samples of the first plane, as uint8: enough to notice a cut, at almost no cost."""
        plane = self.planes[0]
        to_plane = plane.from_upright @ invert(matrix)
        picked = cv2.warpAffine(plane.samples, to_plane[:2], size_wh, flags=cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP)
        return cv2.convertScaleAbs(picked, alpha=255 / self.peak)

    def prepare_layers(self, change: Change, matrix: np.ndarray) -> list[PaintLayer]:
        """`change`, which was made of the crop through `matrix`, for the first plane and then for any of chroma."""
        under = cache(lambda: self.samples(matrix, change.keep.shape[::-1]))

        def as_samples(rgb: np.ndarray) -> Sequence[np.ndarray]:
            return self.by_plane(self.colours.from_rgb(rgb, under))

        news, olds = as_samples(change.painted), as_samples(change.crop.astype(np.float32))
        keep = repeat_channels(change.keep, news[0])
        gain, added = keep - 1, [new - old * keep for new, old in zip(news, olds, strict=True)]
        light = None if change.fine is None else (news[0] - as_samples(change.painted * 0.9)[0]) * 10
        first = PaintLayer(change, gain, added[:1], light, sharp=True)
        return [first, PaintLayer(change, gain, added[1:])] if added[1:] else [first]

    def apply_layers(self, layers: list[PaintLayer], matrix: np.ndarray) -> None:
        """Where `crop` with the same matrix would have looked. Layers suit any frame of their file."""
        from_crop = invert(matrix)
        for planes, layer in zip((self.planes[:1], self.planes[1:]), layers, strict=False):
            Region.under(planes, from_crop, layer.change.painted_box).paint(layer, self.peak)
            if (flow := layer.change.flow) is not None:
                Region.under(planes, from_crop, layer.change.moved_box).move(flow, layer.sharp)

    def paste(self, change: Change, matrix: np.ndarray) -> None:
        self.apply_layers(self.prepare_layers(change, matrix), matrix)

    def view_field(self, first_row: int) -> "Canvas":
        """Every other row, as the same upright picture."""
        to_field = np.array([[1, 0, 0], [0, 0.5, -first_row / 2], [0, 0, 1]])
        planes = (Plane(plane.samples[first_row::2], to_field @ plane.from_upright) for plane in self.planes)
        return replace(self, planes=tuple(planes))

    def split_fields(self, face: Face) -> list[tuple["Canvas", Face]]:
        """Each picture in which to change `face`, with its place there. A second field shows a later moment."""
        if self.second_field is None:
            return [(self, face)]
        centre, side = fit_square(face.landmarks, 0)
        matrix = square_crop(centre, 2 * max(side, 1), 0, MOTION_CROP)
        first, second = (each.crop(matrix, (MOTION_CROP, MOTION_CROP)) for each in (self, self.second_field))
        points = transform(matrix, face.landmarks).astype(np.float32)
        later, _, _ = cv2.calcOpticalFlowPyrLK(first, second, points, points.copy())
        # The face moves as a whole, since noise in single points would flicker at the rate of the fields.
        motion, _ = cv2.estimateAffinePartial2D(points, later, method=cv2.LMEDS)
        step = np.eye(3) if motion is None else invert(matrix) @ np.vstack([motion, [0, 0, 1]]) @ matrix
        box = transform(step, face.box.reshape(2, 2)).ravel()
        return [(self, face), (self.second_field, replace(face, box=box, landmarks=transform(step, face.landmarks)))]

    def by_plane(self, samples: np.ndarray) -> Sequence[np.ndarray]:
        """A single channel comes without an axis of its own, as in OpenCV."""
        return [samples] if len(self.planes) == 1 and samples.shape[2] > 1 else cv2.split(samples)


# Draws the first picture on the second, which is a whole number of times as large.
Fill = Callable[[Canvas, Canvas], None]


@dataclass(frozen=True, eq=False)
class Frame:
    """A photo, or one picture of a video or an animation."""

    canvas: Canvas
    index: int = 0
    time: float = 0.0
