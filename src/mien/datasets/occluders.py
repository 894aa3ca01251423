"""Things to hold in front of a face, since labelled portraits hardly show any."""

import math

import cv2
import numpy as np

from mien.core.geometry import square_crop, warp

Layer = tuple[np.ndarray, np.ndarray]  # uint8 RGB, and its uint8 mask


def cut_out(image: np.ndarray, mask: np.ndarray) -> list[Layer]:
    """Each separate object of a mask, in the middle of a square."""
    count, labels, boxes, _ = cv2.connectedComponentsWithStats(mask)
    layers = []
    for label in range(1, count):
        x, y, width, height, area = boxes[label]
        if area > 1000:
            matrix = square_crop(np.array([x + width / 2, y + height / 2]), max(width, height) * 1.1, 0, 128)
            alone = cv2.warpAffine((labels == label).astype(np.uint8) * 255, matrix[:2], (128, 128))
            layers.append((warp(image, matrix, (128, 128)), cv2.erode(alone, np.ones((3, 3)))))
    return layers


def draw_hand(rng: np.random.Generator) -> Layer:
    """A palm, an arm and fingers, each shaded as a cylinder."""
    shade: np.ndarray = np.zeros((128, 128), np.float32)
    mask: np.ndarray = np.zeros((128, 128), np.uint8)
    spread, limbs = rng.uniform(0, 0.22), [((64, 88), (64, 122), 34), ((64, 72), (64, 88), 44)]
    for finger in range(5):
        angle = (finger - 1.5) * spread + rng.normal(0, 0.05) + (rng.uniform(0.2, 0.8) if finger == 4 else 0)
        x, y = 48 + finger * 10, 84 if finger == 4 else 62
        length = rng.uniform(34, 48) if rng.random() < 0.7 else rng.uniform(5, 18)
        tip = int(x + math.sin(angle) * length), int(y - math.cos(angle) * length)
        limbs.append(((x, y), tip, int(rng.integers(9, 13))))
    depth = rng.uniform(0.15, 0.55)
    for start, end, width in limbs:
        limb = cv2.line(np.zeros_like(mask), start, end, 255, width)
        height = np.sqrt((cv2.distanceTransform(limb, cv2.DIST_L2, 3) * 2 / width).clip(0, 1))
        shade, mask = np.maximum(shade, (1 - depth + depth * height) * (limb > 0)), mask | limb
    shade = np.where(mask, shade, 1 - depth) * (1 + cv2.resize(rng.normal(0, 0.06, (12, 12)), (128, 128)))
    return (shade[..., None] * np.array([200, 150, 125])).clip(0, 255).astype(np.uint8), mask


def draw_object(texture: np.ndarray, rng: np.random.Generator) -> Layer:
    mask = np.zeros((128, 128), np.uint8)
    points = rng.integers(6, 122, (rng.integers(3, 8), 2)).astype(np.int32)
    if rng.random() < 0.5:
        cv2.fillConvexPoly(mask, cv2.convexHull(points), 255)
    else:
        cv2.line(mask, (64, 30), (64, 120), 255, int(rng.integers(4, 24)))
        cv2.circle(mask, (64, 30), int(rng.integers(2, 26)), 255, -1)
    tint = rng.uniform(0, 255, 3) * rng.random()
    share = rng.random()
    return (cv2.resize(texture, (128, 128)) * share + tint * (1 - share)).astype(np.uint8), mask


def occlude(face: Layer, thing: Layer, rng: np.random.Generator, *, is_skin: bool) -> Layer:
    (image, mask), size = face, len(face[0])
    middle = np.full(2, 63.5)
    matrix = square_crop(middle, 128 / rng.uniform(0.5, 1.3), rng.normal(0, 1.2), size)
    matrix[:2, 2] += rng.uniform([-0.45, -0.3], [0.45, 0.55]) * size
    pixels: np.ndarray = warp(thing[0], matrix, (size, size)).astype(np.float32)
    cover: np.ndarray = cv2.warpAffine(thing[1], matrix[:2], (size, size)) / np.float32(255)
    if is_skin and mask.any():
        # A hand is usually its owner's, so colour alone must not give it away.
        own, other = (np.array(cv2.mean(*layer)[:3]) + 4 for layer in (face, thing))
        pixels *= own / other * np.exp(rng.normal(0, 0.15) + rng.normal(0, 0.02, 3))
    if rng.random() < 0.3:
        streak = (int(rng.integers(1, 5)), int(rng.integers(1, 5)))
        pixels, cover = cv2.blur(pixels, streak), cv2.blur(cover, streak)
    shadow = 1 - np.roll(cv2.blur(cover, (7, 7)), rng.integers(-3, 4, 2), (0, 1)) * rng.uniform(0, 0.4)
    mixed = image * (shadow * (1 - cover))[..., None] + pixels * cover[..., None]
    return mixed.clip(0, 255).astype(np.uint8), (mask * (1 - cover)).astype(np.uint8)
