"""Comparing what the web app shows with what it then makes."""

import io

import numpy as np
from PIL import Image

from mien.web.preview import encode_jpeg


def measure_difference(shown, result):
    """The most by which a preview differs from the `result`'s pixels, once they have been compressed as it was."""
    first, second = (np.array(Image.open(io.BytesIO(each)), int) for each in (shown, encode_jpeg(result)))
    return np.abs(first - second).max()
