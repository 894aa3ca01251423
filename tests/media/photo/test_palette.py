import io
from pathlib import Path

import numpy as np
from PIL import Image

from mien.media.photo.reader import Page, Photo
from mien.media.photo.writer import serialise_photo


def test_a_gif_keeps_the_few_pixels_of_a_blue_iris(astronaut):
    pixels, iris = astronaut.copy(), np.s_[99:103, 138:142]
    pixels[iris] = (90, 125, 150)
    pixels[:, 240:] = np.random.default_rng(0).integers(0, 256, (256, 80, 3))  # which would use up any palette
    outline, face = np.array([[115, 70], [205, 70], [205, 175], [115, 175]]), np.s_[70:175, 115:205]

    def measure_error(page):
        shown = Image.open(io.BytesIO(serialise_photo(Photo([page]), Path("face.gif")))).convert("RGB")
        return np.abs(np.array(shown, int) - pixels)

    favoured, plain = measure_error(Page(pixels, face=outline)), measure_error(Page(pixels))
    assert favoured[iris].max() < 16
    assert favoured[face].mean() < 0.8 * plain[face].mean()
