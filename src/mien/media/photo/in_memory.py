"""Photos that a Python program holds as arrays or PIL images."""

from dataclasses import replace

import numpy as np
from PIL import Image, ImageOps

from mien.errors import UsageError
from mien.media.photo.metadata import Metadata, read_metadata
from mien.media.photo.reader import MOST_PIXELS, Photo, convert_array, convert_image
from mien.media.photo.writer import make_image

Picture = np.ndarray | Image.Image


def wrap_picture(picture: Picture) -> Photo:
    """A copy, upright."""
    if isinstance(picture, Image.Image):
        if picture.mode in ("I", "F", "LAB") or not 0 < picture.width * picture.height <= MOST_PIXELS:
            raise UsageError(f"a {picture.mode} image of {picture.width} x {picture.height} pixels cannot be used")
        image = ImageOps.exif_transpose(picture)
        page, metadata = convert_image(image), replace(read_metadata(image), profile_is_implied=False)
    else:
        shaped = picture.ndim == 2 or (picture.ndim == 3 and picture.shape[2] in (1, 3, 4))
        if (
            picture.dtype not in (np.uint8, np.uint16)
            or not shaped
            or not 0 < np.prod(picture.shape[:2]) <= MOST_PIXELS
        ):
            raise UsageError(f"an array must be uint8 or uint16 grey, RGB or RGBA, not {picture.dtype} {picture.shape}")
        page, metadata = convert_array(picture.copy(), has_alpha=picture.shape[2:] == (4,)), Metadata()
    return Photo([page], metadata=metadata, bits=page.pixels.itemsize * 8)


def unwrap_picture(given: Picture, photo: Photo) -> Picture:
    if isinstance(given, np.ndarray):
        samples = photo.pages[0].samples
        return samples.reshape(*samples.shape[:2], *given.shape[2:])
    image = make_image(photo.pages[0])
    if photo.metadata.icc_profile:
        image.info["icc_profile"] = photo.metadata.icc_profile
    return image
