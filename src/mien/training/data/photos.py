"""Fast reading of a labelled set's photos."""

from pathlib import Path

import numpy as np
from PIL import Image

from mien.errors import blame


def read_rgb(path: Path) -> np.ndarray:
    """Pixels as stored: published labels take no account of EXIF orientation."""
    with blame(path, "cannot be read", ValueError, Image.DecompressionBombError), Image.open(path) as photo:
        return np.asarray(photo if photo.mode == "RGB" else photo.convert("RGB"))
