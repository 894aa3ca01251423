"""Random damage of the kinds that cameras, light and codecs do. All of it takes and gives uint8 RGB."""

import cv2
import numpy as np
from PIL import Image

from mien.core.geometry import apply_flow

LEVELS = np.linspace(0, 1, 256, dtype=np.float32)[:, None, None]
GREY = np.full((3, 3), 1 / 3)


def draw_oval(side: int, across: float, down: float, middle: float) -> np.ndarray:
    """A soft (side, side) window, from 0 to 1. Its radii and the height of its middle are fractions of the side."""
    line = (np.arange(side, dtype=np.float32) + 0.5) / side
    reach = np.abs((line[None] - 0.5) / across) ** 3 + np.abs((line[:, None] - middle) / down) ** 3
    return ((1.1 - reach) * 3).clip(0, 1)


def relight(image: np.ndarray, rng: np.random.Generator, amount: float = 1.0) -> np.ndarray:
    """Change exposure, contrast, white balance and saturation."""
    saturation = 0.0 if rng.random() < 0.1 * amount else 1 + rng.uniform(-0.5, 0.4) * amount
    image = cv2.transform(image, GREY + (np.eye(3) - GREY) * saturation)
    gain = np.exp((rng.uniform(-0.6, 0.35) + rng.normal(0, 0.07, 3)) * amount)
    curve = LEVELS ** np.exp(rng.uniform(-0.5, 0.6) * amount) * gain + rng.normal(0, 0.05) * amount
    return cv2.LUT(image, (curve * 255).clip(0, 255).astype(np.uint8))


def dapple(image: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Patches of sun and shade, and haze."""
    cells = rng.integers(3, 9)
    noise = rng.standard_normal((cells, cells), np.float32)
    field = cv2.resize(noise, image.shape[1::-1], interpolation=cv2.INTER_CUBIC)
    sun = ((field - rng.uniform(-0.3, 0.9)) * rng.uniform(1, 6)).clip(0, 1)[..., None]
    shade, sunlight = rng.uniform(0.55, 1), (rng.uniform(0.2, 1.1) * rng.uniform(0.8, 1.2, 3)).astype(np.float32)
    lit = image * (shade * (1 + sun * sunlight))
    haze = rng.uniform(0, 0.45)
    return cv2.convertScaleAbs(lit, alpha=1 - haze, beta=haze * rng.uniform(80, 200))


def wobble(image: np.ndarray, rng: np.random.Generator, pixels: float) -> np.ndarray:
    """Smoothly bent out of shape, by about so many pixels."""
    field = rng.standard_normal((5, 5, 2), np.float32) * np.float32(pixels)
    return apply_flow(image, cv2.resize(field, image.shape[1::-1], interpolation=cv2.INTER_CUBIC))


def compress(image: np.ndarray, quality: int) -> np.ndarray:
    encoded = cv2.imencode(".jpg", image[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR_RGB))


def bicubic(image: np.ndarray, size_wh: tuple[int, int]) -> np.ndarray:
    """With a low-pass when shrinking, as the papers on upscaling mean it."""
    return np.asarray(Image.fromarray(image).resize(size_wh, Image.Resampling.BICUBIC))


def simulate_camera(image: np.ndarray, rng: np.random.Generator, side: int, most_blur: float) -> np.ndarray:
    """A square picture as a poor camera of `side` pixels would save it."""
    if rng.random() < 0.7:
        image = cv2.GaussianBlur(image, (0, 0), *(rng.uniform(0.1, most_blur) * rng.uniform(0.8, 1.2, 2)))
    image = cv2.resize(image, (side, side), interpolation=int(rng.choice([cv2.INTER_AREA] * 3 + [cv2.INTER_CUBIC])))
    if rng.random() < 0.45:
        noise = rng.standard_normal((side, side, rng.choice([1, 3])), np.float32) * rng.uniform(1, 11)
        image = (image + noise + 0.5).clip(0, 255).astype(np.uint8)
    return compress(image, int(rng.integers(15, 96))) if rng.random() < 0.8 else image


def degrade(image: np.ndarray, rng: np.random.Generator, most_shrink: float) -> np.ndarray:
    """Sometimes lose resolution, gain noise or pass through JPEG."""
    height, width = image.shape[:2]
    shrink = most_shrink ** rng.random() if rng.random() < 0.35 else 1.0
    if shrink > 1:
        image = cv2.resize(cv2.GaussianBlur(image, (0, 0), shrink / 3), (int(width / shrink), int(height / shrink)))
    if rng.random() < 0.2:
        grain = rng.integers(0, 256, image.shape, np.uint8)
        weight = rng.uniform(0.02, 0.12)
        image = cv2.addWeighted(image, 1, grain, weight, -128 * weight)
    if rng.random() < 0.2:
        image = compress(image, int(rng.integers(20, 80)))
    return cv2.resize(image, (width, height)) if shrink > 1 else image


def cover(image: np.ndarray, texture: np.ndarray, rng: np.random.Generator, reach: float) -> np.ndarray:
    """Lay a random oval of `texture` over the image, at most `reach` of its width in radius."""
    side = image.shape[1]
    shape = np.zeros(image.shape[:2], np.uint8)
    centre, radii = rng.uniform(0.1, 0.9, 2) * side, rng.uniform(0.15, 1, 2) * reach * side
    cv2.ellipse(shape, (centre.tolist(), (radii * 2).tolist(), rng.uniform(0, 180)), 1, -1)
    return cv2.copyTo(texture, shape, image.copy())
