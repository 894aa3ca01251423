"""Joining a patch to its crop in the gradient domain."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import cv2
import numpy as np

from mien.core.face import Patch
from mien.model_files.session import Model
from mien.model_files.store import load_model

INSIDE = 0.05  # of alpha
GUIDE_WEIGHT, GUIDE_BLUR = 0.05, 1.0

Blender = Callable[[Patch, np.ndarray], Patch]


def keep_patch(patch: Patch, crop: np.ndarray) -> Patch:
    return patch


def blend_poisson(patch: Patch, crop: np.ndarray) -> Patch:
    """The patch's gradients, with the crop's colours at the edge (Perez et al. 2003)."""
    mask = (patch.alpha > INSIDE).astype(np.uint8) * 255
    x, y, width, height = cv2.boundingRect(mask)
    if min(width, height) < 4:
        return patch
    centre = x + width // 2, y + height // 2
    cloned = cv2.seamlessClone(cv2.convertScaleAbs(patch.pixels), crop, mask, centre, cv2.NORMAL_CLONE)
    return replace(patch, pixels=cloned.astype(np.float32))


def solve_gaussian_poisson(across: np.ndarray, down: np.ndarray, guide: np.ndarray, weight: float) -> np.ndarray:
    """The picture that minimises |its gradients - those given|^2 + weight x |blur(it - guide)|^2. Sides are even.

    With mirrored edges, both the Laplacian and the blur are diagonal under the cosine transform.
    """
    pull = -np.diff(across, axis=1, prepend=0, append=0) - np.diff(down, axis=0, prepend=0, append=0)
    waves = np.arange(len(guide)) * np.pi / len(guide)
    laplacian = np.add.outer(2 - 2 * np.cos(waves), 2 - 2 * np.cos(waves))
    held = weight * np.exp(-np.add.outer(waves**2, waves**2) * GUIDE_BLUR**2)
    spectra = (
        (cv2.dct(pull[..., channel].astype(float)) + held * cv2.dct(guide[..., channel].astype(float)))
        / (laplacian + held)
        for channel in range(3)
    )
    return np.dstack([cv2.idct(spectrum) for spectrum in spectra]).astype(np.float32)


def blend_gp_gan(model: Model, patch: Patch, crop: np.ndarray) -> Patch:
    """A network's natural colours under the composite's own gradients, up a pyramid (Wu et al. 2019)."""
    mask, side = (patch.alpha > INSIDE).astype(np.float32), model.card.size

    def shrink_layers(side: int) -> list[np.ndarray]:
        layers = (patch.pixels, crop.astype(np.float32), np.dstack([mask] * 3))
        return [cv2.resize(each, (side, side), interpolation=cv2.INTER_AREA) for each in layers]

    new, old, inside = shrink_layers(side)
    picture = model(cv2.convertScaleAbs(old + (new - old) * inside)[None])[0][0]
    while True:
        across = np.where(inside[:, 1:] > 0.5, np.diff(new, axis=1), np.diff(old, axis=1))
        down = np.where(inside[1:] > 0.5, np.diff(new, axis=0), np.diff(old, axis=0))
        picture = solve_gaussian_poisson(across, down, cv2.resize(picture, (side, side)), GUIDE_WEIGHT)
        if side >= len(crop):
            return replace(patch, pixels=cv2.resize(picture, mask.shape, interpolation=cv2.INTER_AREA).clip(0, 255))
        new, old, inside = shrink_layers(side := side * 2)


def load_blender(name: str, device: str = "auto") -> Blender:
    """Every patch's edge is feathered, so `feather` has nothing more to do."""
    if name == "gp-gan":
        return partial(blend_gp_gan, load_model("blender", device=device))
    return blend_poisson if name == "poisson" else keep_patch
