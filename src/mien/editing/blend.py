"""Soft edges, and one patch laid over another.

A crop is (size, size, 3) uint8 RGB. A mask, such as `alpha` or `bare_face`, is (size, size) float32 from 0 to 1.
"""

import math
from dataclasses import replace

import cv2
import numpy as np

from mien.core.face import Change, Patch
from mien.core.geometry import apply_flow, invert_flow, repeat_channels
from mien.editing.colour import match_colour

FEATHER, SWAP_FEATHER = 1 / 42, 1 / 72  # of the crop's side; a wide edge would leave a rim of the old face
WITHIN_RIM = np.pad(np.ones((30, 30), np.float32), 1)
SOFTEST_IN_FOCUS, SOFTNESS_PER_PIXEL = 2.4, 0.55  # of smooth skin, and what each pixel of blur adds
SOFTER_BY_NATURE = 1.3  # two people's faces can differ so much through one lens


def feather_edge(alpha: np.ndarray, feather: float = FEATHER) -> np.ndarray:
    """Fade out inside the mask's edge, so that nothing spills onto what lies beyond it."""
    soft = cv2.GaussianBlur(alpha, (0, 0), len(alpha) * feather, borderType=cv2.BORDER_CONSTANT)
    inside = ((soft - 0.45) * 2).clip(0, 1) * alpha
    inside[[0, -1]] = inside[:, [0, -1]] = 0  # pasting repeats the edge
    return inside


def composite(patch: Patch, pixels: np.ndarray) -> np.ndarray:
    return pixels + (patch.pixels - pixels) * repeat_channels(patch.alpha, pixels)


def movable_area(bare_face: np.ndarray) -> np.ndarray:
    """Where pixels may be moved: the face and a fringe round it, so that a jaw can change but a hand stays put."""
    coarse = cv2.GaussianBlur(cv2.resize(bare_face, (32, 32), interpolation=cv2.INTER_AREA), (0, 0), 1.5)
    return cv2.resize(((coarse - 0.05) * 2).clip(0, 1) * WITHIN_RIM, bare_face.shape)


def confine_patch(patch: Patch, bare_face: np.ndarray | None, feather: float = FEATHER) -> Patch:
    """With soft edges, and kept to the bare face where that is given."""
    if bare_face is None:
        return replace(patch, alpha=feather_edge(patch.alpha, feather))
    flow = None if patch.flow is None else patch.flow * repeat_channels(movable_area(bare_face), patch.flow)
    return replace(patch, alpha=feather_edge(patch.alpha * bare_face, feather), flow=flow)


def measure_softness(rgb: np.ndarray, weight: np.ndarray) -> float:
    """Coarse detail over fine detail, which contrast does not change."""
    grey = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32)
    fine, middle, coarse = (cv2.GaussianBlur(grey, (0, 0), sigma) for sigma in (0.7, 1.4, 3))
    return float((np.vdot(np.abs(middle - coarse), weight) + 1) / (np.vdot(np.abs(fine - middle), weight) + 1))


def match_softness(patch: Patch, crop: np.ndarray) -> Patch:
    """A crisp face on a head that is blurred by movement or focus looks stuck on."""
    if (own := measure_softness(crop, patch.alpha)) <= SOFTEST_IN_FOCUS:
        return patch
    excess = own - max(SOFTEST_IN_FOCUS, SOFTER_BY_NATURE * measure_softness(patch.pixels, patch.alpha))
    if excess <= 0:
        return patch
    blur = min(excess / SOFTNESS_PER_PIXEL, 3)
    pixels = cv2.GaussianBlur(patch.pixels, (0, 0), blur)
    if patch.detail is not None:  # the picture's own eyes and teeth are as soft as it already
        pixels = composite(Patch(patch.pixels, patch.detail.clip(0, 1)), pixels)
    return replace(patch, pixels=pixels, fine=None if patch.fine is None else patch.fine * math.exp(-2 * blur**2))


def fit_patch(
    patch: Patch,
    crop: np.ndarray,
    bare_face: np.ndarray | None,
    colour: str = "light",
    *,
    soften: bool = True,
    feather: float = FEATHER,
) -> Patch:
    """Confined, and given the crop's focus and colour."""
    patch = confine_patch(patch, bare_face, feather)
    if soften:
        patch = match_softness(patch, crop)
    return replace(patch, pixels=match_colour(patch, crop, colour).clip(0, 255))


def apply_swap(patch: Patch, crop: np.ndarray, bare_face: np.ndarray) -> np.ndarray:
    """The uint8 crop as a swap's patch leaves it by default. `bare_face` is float32, from 0 to 1."""
    return apply_patch(crop, fit_patch(patch, crop, bare_face, feather=SWAP_FEATHER)).rounded


def resize_like(layer: np.ndarray, like: np.ndarray) -> np.ndarray:
    return cv2.resize(layer, like.shape[1::-1])


def chain_changes(earlier: Change, later: Change) -> Change:
    """The later painting is carried back to where things lay before the earlier flow, so that all moves at once."""
    back = None if earlier.flow is None else invert_flow(earlier.flow)
    keep = apply_flow(later.keep, back, sharp=True)
    added = apply_flow(later.painted - earlier.pixels * repeat_channels(later.keep, later.painted), back, sharp=True)
    touched = earlier.touched | (apply_flow(later.touched.astype(np.float32), back) > 0)
    flow = later.flow
    if earlier.flow is not None:
        flow = earlier.flow if flow is None else flow + apply_flow(earlier.flow, flow)
    # Earlier fine detail fares as the picture's own does.
    fine = None if earlier.fine is None else earlier.fine * resize_like(keep, earlier.fine)
    if (own := later.fine) is not None:
        own = own if back is None else apply_flow(own, resize_like(back * (len(own) / len(back)), own), sharp=True)
        fine = own if fine is None else own + resize_like(fine, own)
    painted = earlier.painted * repeat_channels(keep, added) + added
    return Change(earlier.crop, painted, earlier.keep * keep, touched, flow, earlier.grain or later.grain, fine)


def apply_patch(earlier: Change | np.ndarray, patch: Patch, strength: float = 1.0, *, grain: bool = False) -> Change:
    """The one change that does what `earlier` and then `patch` would. A bare crop stands for no change so far."""
    if isinstance(earlier, Change):
        return chain_changes(earlier, apply_patch(earlier.pixels, patch, strength, grain=grain))
    alpha, flow = patch.alpha * np.float32(strength), None if patch.flow is None else patch.flow * np.float32(strength)
    painted = composite(Patch(patch.pixels, alpha), earlier.astype(np.float32, copy=False))
    detail = 0 if patch.detail is None else patch.detail
    keep = np.maximum(1 + alpha * (detail - 1), 0)
    fine = None if patch.fine is None else patch.fine * resize_like(alpha, patch.fine)
    return Change(earlier, painted, keep, alpha > 0, flow, grain, fine)
