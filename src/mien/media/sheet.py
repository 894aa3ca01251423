"""Contact sheets."""

from collections.abc import Sequence

import numpy as np


def make_contact_sheet(tiles: Sequence[np.ndarray], columns: int) -> np.ndarray:
    """Equal-sized pictures, row by row."""
    padded = [*tiles, *[np.zeros_like(tiles[0])] * (-len(tiles) % columns)]
    return np.vstack([np.hstack(padded[start : start + columns]) for start in range(0, len(padded), columns)])
