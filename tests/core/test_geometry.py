import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from mien.core.face import MIRRORED, Patch
from mien.core.geometry import fit_similarity, square_crop, transform, warp
from mien.editing.blend import apply_patch
from mien.media.canvas import Canvas
from mien.media.colours import BT601, BT709, BT2020, HLG, PQ, choose_video_colours
from mien.media.photo.reader import TURNS

angles, places, sides = st.floats(-math.pi, math.pi), st.floats(90, 110), st.floats(20, 110)


@given(places, places, sides, angles)
def test_a_similarity_is_recovered_from_its_points(x, y, side, roll):
    matrix, points = square_crop(np.array([x, y]), side, roll, 64), np.random.default_rng(0).random((9, 2)) * 200
    assert np.allclose(fit_similarity(points, transform(matrix, points)), matrix, atol=1e-6)


@given(places, places, sides, angles, st.sampled_from([16, 48, 128]))
def test_a_crop_shows_what_its_matrix_says(x, y, side, roll, size):
    places = np.indices((200, 200), np.float32)[::-1].transpose(1, 2, 0).copy()
    matrix = square_crop(np.array([x, y]), side, roll, size)
    seen = transform(matrix, warp(places, matrix, (size, size)))
    assert np.abs(seen - np.indices((size, size))[::-1].transpose(1, 2, 0)).max() < 0.25


@given(st.floats(-50, 250), st.floats(-50, 200), sides, angles, st.sampled_from([None, *TURNS]))
def test_pasting_a_crop_back_changes_almost_nothing_wherever_it_lies(x, y, side, roll, orientation):
    rows, columns = np.indices((150, 200))
    pixels = np.dstack([rows, columns, rows + columns // 2]).astype(np.uint8)
    before = pixels.copy()
    canvas = Canvas.of(pixels, orientation and np.array(TURNS[orientation]))
    matrix = square_crop(np.array([x, y]), side, roll, 64)
    crop = canvas.crop(matrix, (64, 64))
    canvas.paste(apply_patch(crop, Patch(crop.astype(np.float32), np.pad(np.ones((56, 56), np.float32), 4))), matrix)
    assert np.abs(pixels.astype(int) - before).max() <= 2


@given(
    st.sampled_from([8, 10, 12]), st.sampled_from([BT601, BT709, BT2020]), st.booleans(), st.sampled_from([1, PQ, HLG])
)
def test_colours_survive_the_trip_through_any_video_coding(bits, shares, full_range, transfer):
    bits = max(bits, 10) if transfer != 1 else bits
    colours, kind = choose_video_colours(3, bits, shares, full_range, transfer), np.uint8 if bits == 8 else np.uint16
    rgb = np.random.default_rng(0).uniform(30, 230, (8, 8, 3)).astype(np.float32)
    white = np.full((1, 1, 3), [2**bits - 1, 2 ** (bits - 1), 2 ** (bits - 1)], kind)
    assert np.abs(colours.to_rgb(np.rint(colours.from_rgb(rgb, lambda: white)).astype(kind)) - rgb).max() < 3


def test_mirroring_twice_gives_the_points_back():
    assert MIRRORED[MIRRORED].tolist() == list(range(68))
