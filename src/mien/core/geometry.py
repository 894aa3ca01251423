"""Transforms of the picture plane.

A transform is a 3x3 affine matrix. Points are rows of (x, y), with pixel centres at whole numbers.
"""

import math

import cv2
import numpy as np

Size = tuple[int, int]

AS_COMPLEX = np.array([1, 1j])
LONGEST_WARPED = 32000  # OpenCV's limit
MOST_STRETCH = 6
SHARP_DENSITY = 1.25  # samples to each of a layer's own, between its two resamplings


def translation(x: float, y: float) -> np.ndarray:
    return np.array([[1.0, 0, x], [0, 1, y], [0, 0, 1]])


def scaling(x: float, y: float) -> np.ndarray:
    """Where pixels go when a picture is resized: its outer corner stays put, not its first pixel's centre."""
    return np.array([[x, 0, (x - 1) / 2], [0, y, (y - 1) / 2], [0, 0, 1]])


def transform(matrix: np.ndarray, points: np.ndarray) -> np.ndarray:
    return points @ matrix[:2, :2].T + matrix[:2, 2]


def invert(matrix: np.ndarray) -> np.ndarray:
    """In closed form: NumPy's general solver costs more than the warps that it would serve."""
    (a, b, x), (c, d, y), _ = matrix.tolist()
    area = a * d - b * c
    return np.array([[d, -b, b * y - d * x], [-c, a, c * x - a * y], [0, 0, area]]) / area


def measure_scale(matrix: np.ndarray) -> float:
    return math.sqrt(abs(matrix[0, 0] * matrix[1, 1] - matrix[0, 1] * matrix[1, 0]))


def square_crop(centre: np.ndarray, side: float, roll: float, size: int) -> np.ndarray:
    """From the picture to a `size` px crop of a square that is turned clockwise by `roll` radians."""
    cos, sin = math.cos(roll) * size / side, math.sin(roll) * size / side
    x, y, middle = float(centre[0]), float(centre[1]), (size - 1) / 2
    return np.array([[cos, sin, middle - cos * x - sin * y], [-sin, cos, middle + sin * x - cos * y], [0, 0, 1]])


def fit_square(points: np.ndarray, roll: float) -> tuple[np.ndarray, float]:
    """Centre and side of the smallest square, turned by `roll`, that holds the points."""
    axes = np.array([[math.cos(roll), math.sin(roll)], [-math.sin(roll), math.cos(roll)]])
    turned = points @ axes.T
    low, high = turned.min(axis=0), turned.max(axis=0)
    return (low + high) / 2 @ axes, float((high - low).max())


def fit_similarity(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The least-squares turn, scale and shift from `source` to `target`. It never mirrors."""
    start, end = source @ AS_COMPLEX, target @ AS_COMPLEX
    middle = start.sum() / len(start)
    centred = start - middle
    factor = np.vdot(centred, end) / np.vdot(centred, centred)
    shift = end.sum() / len(end) - factor * middle
    return np.array([[factor.real, -factor.imag, shift.real], [factor.imag, factor.real, shift.imag], [0, 0, 1]])


def find_footprint(matrix: np.ndarray, size_wh: Size, within_wh: Size, margin: int = 0) -> tuple[int, int, int, int]:
    """The whole-pixel rectangle (x1, y1, x2, y2; ends excluded) that a picture covers once transformed."""
    right, bottom = size_wh[0] - 0.5, size_wh[1] - 0.5
    corners = (-0.5, -0.5), (right, -0.5), (-0.5, bottom), (right, bottom)
    xs, ys = ([a * x + b * y + shift for x, y in corners] for a, b, shift in matrix[:2].tolist())
    width, height = within_wh
    return (
        min(max(math.floor(min(xs)) - margin, 0), width),
        min(max(math.floor(min(ys)) - margin, 0), height),
        min(max(math.ceil(max(xs)) + 1 + margin, 0), width),
        min(max(math.ceil(max(ys)) + 1 + margin, 0), height),
    )


def average_blocks(image: np.ndarray, step: int) -> np.ndarray:
    """The mean of each `step` x `step` block. OpenCV halves five times as fast as it shrinks by any other factor."""
    while step > 1:
        part = step if step % 2 else 2
        image = cv2.resize(image, (image.shape[1] // part, image.shape[0] // part), interpolation=cv2.INTER_AREA)
        step //= part
    return image


def warp_all(images: list[np.ndarray], matrix: np.ndarray, size_wh: Size, *, sharp: bool = False) -> list[np.ndarray]:
    """Resample `images` of one size through `matrix`, repeating edges. Shrinking averages first, so nothing aliases."""
    height, width = images[0].shape[:2]
    step = min(max(1, int(1 / measure_scale(matrix) + 0.35)), height, width)
    # Only the pixels under the result are touched, which also keeps huge pictures within OpenCV's limits.
    if step > 1 or max(height, width) > LONGEST_WARPED:
        x1, y1, x2, y2 = find_footprint(invert(matrix), size_wh, (width, height), margin=2 * step + 1)
        # Blocks are counted from the picture's corner, so that a moving crop does not shimmer.
        x1, y1 = min(x1 // step, width // step - 1), min(y1 // step, height // step - 1)
        x2, y2 = max(x2 // step, x1 + 1), max(y2 // step, y1 + 1)
        images = [average_blocks(image[y1 * step : y2 * step, x1 * step : x2 * step], step) for image in images]
        matrix = matrix @ scaling(step, step) @ translation(x1, y1)
    flags = cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR
    return [cv2.warpAffine(each, matrix[:2], size_wh, flags=flags, borderMode=cv2.BORDER_REPLICATE) for each in images]


def warp(image: np.ndarray, matrix: np.ndarray, size_wh: Size, *, sharp: bool = False) -> np.ndarray:
    return warp_all([image], matrix, size_wh, sharp=sharp)[0]


def warp_layer(layer: np.ndarray, matrix: np.ndarray, size_wh: Size, *, sharp: bool = False) -> np.ndarray:
    """As `warp`, but a layer that grows is turned while it is small, since resizing is ten times as fast."""
    times = min(int(measure_scale(matrix) / (SHARP_DENSITY if sharp else 1)), MOST_STRETCH)
    if times < 2:
        return warp(layer, matrix, size_wh, sharp=sharp)
    (width, height), rim = size_wh, 2 * times
    to_small = scaling(1 / times, 1 / times) @ translation(rim, rim) @ matrix
    small = warp(layer, to_small, (width // times + 5, height // times + 5), sharp=sharp)
    large = cv2.resize(small, None, fx=times, fy=times, interpolation=cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR)
    return large[rim : rim + height, rim : rim + width]


def apply_flow(image: np.ndarray, flow: np.ndarray | list[np.ndarray] | None, *, sharp: bool = False) -> np.ndarray:
    """Fetch each pixel from its own place plus its (x, y) in `flow`, whose size the result takes.

    `flow` has two channels, or is a list of two planes, which OpenCV resizes faster.
    """
    if flow is None:
        return image
    flags = (cv2.INTER_CUBIC if sharp else cv2.INTER_LINEAR) | cv2.WARP_RELATIVE_MAP
    across, down = flow if isinstance(flow, list) else (flow, None)
    return cv2.remap(image, across, down, flags, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def invert_flow(flow: np.ndarray) -> np.ndarray:
    """The flow that puts back what `flow` moves. Each round is nearer, as long as `flow` does not fold."""
    back = -flow
    for _ in range(4):
        back = -apply_flow(flow, back)
    return back


def repeat_channels(layer: np.ndarray, like: np.ndarray) -> np.ndarray:
    """With as many channels as `like`. NumPy broadcasts over so short an axis several times slower."""
    return layer if like.ndim == 2 else cv2.merge([layer] * like.shape[2])


def measure_iou(first_xyxy: np.ndarray, second_xyxy: np.ndarray, *, of_smaller: bool = False) -> np.ndarray:
    """(N, M) intersection over union of two sets of boxes, or over the smaller box's area."""
    first, second = first_xyxy.reshape(-1, 1, 4), second_xyxy.reshape(1, -1, 4)
    sides = np.minimum(first[..., 2:], second[..., 2:]) - np.maximum(first[..., :2], second[..., :2])
    shared = sides.clip(0).prod(axis=-1)
    areas = [(boxes[..., 2:] - boxes[..., :2]).prod(axis=-1) for boxes in (first, second)]
    whole = np.minimum(areas[0], areas[1]) if of_smaller else areas[0] + areas[1] - shared
    return shared / np.maximum(whole, 1e-9)
