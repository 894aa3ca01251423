"""Back to 256 colours, without disturbing the pixels that were not edited."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import GifImagePlugin, Image

from mien.media.photo.reader import Page

FACE_WEIGHT = 16  # how many other pixels one of a face counts for
# To luma and two colour differences. A wrong hue in an eye or a lip shows most.
TO_OPPONENTS = np.array([[0.3, 0.59, 0.11], [1, -1, 0], [0.5, 0.5, -1]], np.float32).T


def pack_colours(page: Page) -> np.ndarray:
    """(H, W) RGBA, one 32-bit number for each pixel."""
    rgb = np.broadcast_to(page.pixels, (*page.pixels.shape[:2], 3))
    alpha = np.full(rgb.shape[:2], 255, np.uint8) if page.alpha is None else page.alpha
    return np.ascontiguousarray(np.dstack([rgb, alpha])).view(np.uint32)[..., 0]


def find_unedited(page: Page) -> np.ndarray:
    return (
        np.zeros(page.pixels.shape[:2], bool) if page.original is None else (page.pixels == page.original).all(axis=2)
    )


def find_nearest(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    lengths, doubled = (centres**2).sum(axis=1), 2 * centres.T
    return np.concatenate(
        [(lengths - part @ doubled).argmin(axis=1) for part in np.array_split(points, len(points) // 2048 + 1)]
    )


def choose_palette(rgb: np.ndarray, weights: np.ndarray, size: int) -> np.ndarray:
    """Up to `size` colours for (N, 3) pixels, by k-means.

    A colour counts by the square root of its pixels' weight, or the few of an iris would get no place of their own.
    """
    cells = (rgb >> 2).astype(np.int32) @ np.array([4096, 64, 1], np.int32)
    totals = np.bincount(cells, weights)
    used = np.flatnonzero(totals)
    means = np.stack([np.bincount(cells, weights * channel)[used] for channel in rgb.T], axis=1) / totals[used, None]
    points, shares = means.astype(np.float32) @ TO_OPPONENTS, np.sqrt(totals[used])
    # Each seed is the colour that those before it serve worst.
    seeds, errors = [], np.full(len(points), 1e9)
    for _ in range(min(size, len(points))):
        seeds.append(seed := (errors * shares).argmax())
        errors = np.minimum(errors, np.einsum("ij,ij->i", *[points - points[seed]] * 2))
    palette = means[seeds]
    for _ in range(3):
        nearest = find_nearest(points, palette.astype(np.float32) @ TO_OPPONENTS)
        sums = np.stack([np.bincount(nearest, shares * each) for each in (*means.T, 1)], axis=1)
        sums = sums[sums[:, 3] > 0]
        palette = sums[:, :3] / sums[:, 3:]
    return np.rint(palette).astype(np.uint8)


def weigh_pixels(page: Page) -> np.ndarray:
    weights = np.ones(page.pixels.shape[:2], np.uint8)
    if page.face is not None:
        cv2.fillConvexPoly(weights, cv2.convexHull(page.face.astype(np.int32)), FACE_WEIGHT)
    return weights


def index_colours(colours: np.ndarray, exact: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices and their (N, 4) palette. Colours under `exact` get their places first; the others share the rest."""
    values, counts = np.unique(colours[exact], return_counts=True)
    palette = values[np.argsort(-counts)[:256]].view(np.uint8).reshape(-1, 4)
    if (room := 256 - len(palette)) and not exact.all():
        others = colours[~exact].view(np.uint8).reshape(-1, 4)
        if others[:, 3].min() == 255:
            extra = np.insert(choose_palette(others[:, :3], weights[~exact].astype(float), room), 3, 255, axis=1)
        else:
            extra = np.array(Image.fromarray(others[None]).quantize(room).getpalette("RGBA"), np.uint8).reshape(-1, 4)
        palette = np.vstack([palette, extra[:room]])
    distinct, places = np.unique(colours, return_inverse=True)
    wanted = distinct.view(np.uint8).reshape(-1, 4)
    # In doubles, so that a colour of the palette finds itself.
    points, centres = (
        np.hstack([each[:, :3] @ TO_OPPONENTS.astype(float), each[:, 3:] * 2.0]) for each in (wanted, palette)
    )
    return find_nearest(points, centres).astype(np.uint8)[places].reshape(colours.shape), palette


def index_page(page: Page) -> tuple[np.ndarray, np.ndarray]:
    return index_colours(pack_colours(page), find_unedited(page), weigh_pixels(page))


def make_palette_image(page: Page) -> Image.Image:
    indices, palette = index_page(page)
    image = Image.fromarray(indices)
    if page.alpha is None:
        image.putpalette(palette[:, :3].tobytes())
    else:
        image.putpalette(palette.tobytes(), "RGBA")
    return image


def write_gif(file: BinaryIO, pages: Sequence[Page], loop: int | None) -> None:
    """Pillow's own writer merges frames that repeat, and chooses every frame's colours afresh."""
    see_through = any(page.alpha is not None and page.alpha.min() < 128 for page in pages)
    shown = np.zeros(pages[0].pixels.shape[:2], np.uint32)
    for page in pages:
        colours = pack_colours(page)
        colours[colours.view(np.uint8)[:, 3::4] < 128] = 0
        colours.view(np.uint8)[:, 3::4][colours != 0] = 255
        # Frames are drawn over each other, each with its own palette, so a picture can hold far more than 256 colours.
        changes, exact = np.where(colours == shown, np.uint32(0), colours), find_unedited(page)
        fits_whole, fits_as_changes = len(np.unique(colours[exact])) <= 256, len(np.unique(changes[exact])) < 256
        if exact.any() and not see_through and (fits_as_changes or not fits_whole):
            colours = changes
        indices, palette = index_colours(colours, exact | (colours == 0), weigh_pixels(page))
        drawn = palette.view(np.uint32)[indices, 0]
        shown = np.where(drawn == 0, shown, drawn)
        image = Image.fromarray(indices)
        image.putpalette(palette[:, :3].tobytes())
        options: dict[str, Any] = {
            "duration": page.milliseconds,
            "disposal": 2 if see_through else 1,
            "include_color_table": True,
        }
        if len(clear := np.flatnonzero(palette[:, 3] == 0)):
            options["transparency"] = int(clear[0])
        if page is pages[0]:
            image.info["version"] = b"89a"
            header = {} if loop is None else {"loop": loop}
            file.writelines(GifImagePlugin.getheader(image.copy(), info=header)[0])
        file.writelines(GifImagePlugin.getdata(image, **options))
    file.write(b";")
