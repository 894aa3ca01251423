"""Back to 256 colours, without disturbing the pixels that were not edited."""

from collections.abc import Sequence
from typing import Any, BinaryIO

import cv2
import numpy as np
from PIL import GifImagePlugin, Image

from mien.media.photo.reader import Page


def packed_colours(page: Page) -> np.ndarray:
    """(H, W) RGBA, one 32-bit number for each pixel."""
    rgb = np.broadcast_to(page.pixels, (*page.pixels.shape[:2], 3))
    alpha = np.full(rgb.shape[:2], 255, np.uint8) if page.alpha is None else page.alpha
    return np.ascontiguousarray(np.dstack([rgb, alpha])).view(np.uint32)[..., 0]


def unedited(page: Page) -> np.ndarray:
    return (
        np.zeros(page.pixels.shape[:2], bool) if page.original is None else (page.pixels == page.original).all(axis=2)
    )


def indexed(colours: np.ndarray, exact: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Indices and their (N, 4) palette. Colours under `exact` get their places first; the others share the rest."""
    channels = colours.view(np.uint8).reshape(*colours.shape, 4)
    if not exact.any() and channels[..., 3].min() == 255:
        reduced = Image.fromarray(channels[..., :3]).quantize()
        return np.array(reduced), np.array(reduced.getpalette("RGBA"), np.uint8).reshape(-1, 4)
    values, counts = np.unique(colours[exact], return_counts=True)
    palette = values[np.argsort(-counts)[:256]].view(np.uint8).reshape(-1, 4)
    if len(palette) < 256 and not exact.all():
        others = colours[~exact].view(np.uint8).reshape(1, -1, 4)
        reduced = Image.fromarray(others[..., :3] if others[..., 3].min() == 255 else others).quantize(
            256 - len(palette)
        )
        extra = np.array(reduced.getpalette("RGBA"), np.uint8).reshape(-1, 4)[: 256 - len(palette)]
        palette = np.vstack([palette, extra])
    distinct, places = np.unique(colours, return_inverse=True)
    wanted = distinct.view(np.uint8).reshape(-1, 4)
    matches = cv2.BFMatcher(cv2.NORM_L2SQR).match(wanted.astype(np.float32), palette.astype(np.float32))
    return np.array([match.trainIdx for match in matches], np.uint8)[places].reshape(colours.shape), palette


def palette_image(page: Page) -> Image.Image:
    indices, palette = indexed(packed_colours(page), unedited(page))
    image = Image.fromarray(indices)
    if page.alpha is None:
        image.putpalette(palette[:, :3].tobytes())
    else:
        image.putpalette(palette.tobytes(), "RGBA")
    return image


def write_gif(file: BinaryIO, pages: Sequence[Page], loop: int | None, comment: bytes) -> None:
    """Pillow's own writer merges frames that repeat, and chooses every frame's colours afresh."""
    see_through = any(page.alpha is not None and page.alpha.min() < 128 for page in pages)
    shown = np.zeros(pages[0].pixels.shape[:2], np.uint32)
    for page in pages:
        colours = packed_colours(page)
        colours[colours.view(np.uint8)[:, 3::4] < 128] = 0
        colours.view(np.uint8)[:, 3::4][colours != 0] = 255
        # Frames are drawn over each other, each with its own palette, so a picture can hold far more than 256 colours.
        changes, exact = np.where(colours == shown, np.uint32(0), colours), unedited(page)
        fits_whole, fits_as_changes = len(np.unique(colours[exact])) <= 256, len(np.unique(changes[exact])) < 256
        if exact.any() and not see_through and (fits_as_changes or not fits_whole):
            colours = changes
        indices, palette = indexed(colours, exact | (colours == 0))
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
            header = {"comment": comment} | ({} if loop is None else {"loop": loop})
            file.writelines(GifImagePlugin.getheader(image.copy(), info=header)[0])
        file.writelines(GifImagePlugin.getdata(image, **options))
    file.write(b";")
