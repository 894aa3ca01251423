import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import flat_model

import mien
from mien.core.face import Patch
from mien.core.geometry import apply_flow
from mien.editing.blend import apply_patch, composite, match_softness
from mien.editing.seamless import solve_gaussian_poisson


@given(st.integers(0, 1000))
def test_a_chain_of_patches_is_each_one_in_turn(seed):
    rng = np.random.default_rng(seed)
    state = rng.integers(0, 256, (16, 16, 3), np.uint8)
    expected = state.astype(np.float32)
    for _ in range(3):
        flow = np.full((16, 16, 2), rng.integers(-1, 2, 2), np.float32) if rng.random() < 0.6 else None
        alpha, detail = rng.random((2, 16, 16), np.float32)
        patch = Patch(rng.random((16, 16, 3), np.float32) * 255, alpha, detail if rng.random() < 0.5 else None, flow)
        state, expected = apply_patch(state, patch), apply_flow(composite(patch, expected), flow)
    assert np.abs(state.pixels - expected)[3:-3, 3:-3].max() < 0.01


def test_the_solve_gaussian_poisson_equation_takes_gradients_from_one_picture_and_colour_from_another(astronaut):
    picture = astronaut[64:192, 96:224].astype(np.float32)
    guide = cv2.GaussianBlur(picture, (0, 0), 0.7) + np.array([30, 0, -20])
    solved = solve_gaussian_poisson(np.diff(picture, axis=1), np.diff(picture, axis=0), guide, 0.01)
    assert np.abs(solved - picture - [30, 0, -20]).mean() < 0.2


@pytest.mark.parametrize(("blend", "left"), [("poisson", 0.15), ("gp-gan", 0.55)])
def test_gradient_blending_takes_out_a_cast_that_feathering_leaves(blend, left, astronaut, tmp_path):
    dim = flat_model(tmp_path / "dim.onnx", gain=1, level=-45)
    errors = [
        np.abs(mien.edit(astronaut, dim, color="none", blend=each).astype(int) - astronaut)[95:155, 135:185].mean()
        for each in ("feather", blend)
    ]
    assert errors[0] > 35 and errors[1] < errors[0] * left


def test_a_new_face_takes_the_photos_grain_but_not_its_features(astronaut, model):
    noisy = (astronaut + np.random.default_rng(0).normal(0, 3, (256, 320, 1))).clip(0, 255).astype(np.uint8)
    middle = mien.edit(noisy, model, color="none")[105:145, 145:175]
    assert 1.5 < middle.std() < 4 and np.quantile(np.abs(middle.astype(int) - 120), 0.95) <= 5


def test_a_new_face_is_softened_only_for_a_soft_photo(astronaut, hopper):
    patch = Patch(hopper[60:188, 64:192].astype(np.float32), np.ones((128, 128), np.float32))
    crop = astronaut[60:188, 96:224]
    assert match_softness(patch, crop) is patch
    softened = match_softness(patch, cv2.GaussianBlur(crop, (0, 0), 2.5)).pixels
    assert cv2.Laplacian(softened, -1).std() < cv2.Laplacian(patch.pixels, -1).std() / 2


def test_softening_spares_the_pictures_own_eyes_and_teeth(astronaut, hopper):
    detail = np.repeat(np.float32([0, 1]), 64)[:, None] * np.ones(128, np.float32)
    patch = Patch(hopper[60:188, 64:192].astype(np.float32), np.ones((128, 128), np.float32), detail)
    changes = np.abs(
        match_softness(patch, cv2.GaussianBlur(astronaut[60:188, 96:224], (0, 0), 2.5)).pixels - patch.pixels
    )
    assert changes[:64].mean() > 3 and changes[64:].max() < 0.01
