"""Learning a look."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from support import landmarks, run_mien

import mien
from mien.training.critics import patch_critic
from mien.training.looks.recipe import LookRecipe
from mien.training.reference.cyclegan_net import generator


@pytest.fixture(scope="module")
def sets(astronaut, hopper, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    for name, picture in (("a", astronaut), ("b", hopper)):
        (folder / name).mkdir()
        Image.fromarray(picture).save(folder / name / f"{name} 1.png")
    return folder


@pytest.mark.parametrize(
    ("method", "preview_wh"),
    [({}, (1280, 512)), ({"arch": "cyclegan", "tuning": {"identity": 0, "pixel-identity": 5}}, (512, 256))],
)
@pytest.mark.slow
def test_a_look_is_written_both_ways_and_resumes(method, preview_wh, sets, astronaut, tmp_path):
    for _ in range(2):
        models = mien.train("look", sets / "a", sets / "b", output=tmp_path, minutes=0.001, names=("x", "y"), **method)
    assert [mien.inspect(each)["name"] for each in models] == ["x", "y"]
    assert all(not np.array_equal(mien.edit(astronaut, each, strength=2), astronaut) for each in models)
    previews = sorted((tmp_path / "previews").iterdir())
    assert len(previews) == 3 and Image.open(previews[-1]).size == preview_wh


def test_an_unknown_setting_is_refused_by_name(sets, tmp_path):
    result = run_mien("train", "look", sets / "a", sets / "b", "-o", tmp_path, "--arch", "cyclegan", "--set", "x=1")
    assert result.returncode == 2 and "cycle, identity" in result.stderr


def test_cyclegans_networks_are_the_papers():
    layers = [(3, 32, 7), (32, 64, 3), (64, 128, 3), *[(128, 128, 3)] * 18, (128, 64, 3), (64, 32, 3), (32, 3, 7)]
    net = generator()
    assert sum(each.numel() for each in net.parameters()) == sum((a * k * k + 1) * b for a, b, k in layers)
    assert net(torch.zeros(1, 3, 32, 32)).shape == (1, 3, 32, 32)
    critic = torch.nn.Sequential(*(each for each in patch_critic() if isinstance(each, torch.nn.Conv2d)))
    critic(picture := torch.zeros(1, 3, 128, 128, requires_grad=True))[0, 0, 7, 7].backward()
    assert picture.grad[0, 0].any(0).sum() == 70


@pytest.mark.slow
def test_a_look_learns_what_sets_two_groups_apart(astronaut, tmp_path, monkeypatch):
    monkeypatch.setattr(LookRecipe, "total_steps", 120)
    monkeypatch.setattr("mien.training.looks.recipe.PER_SET", 2)
    points, spot = landmarks(astronaut), np.zeros(astronaut.shape[:2], np.float32)
    cv2.circle(spot, points[30].astype(int).tolist(), 11, 1, -1)
    shaded = (astronaut * (1 - 0.3 * cv2.GaussianBlur(spot, (0, 0), 2))[..., None]).astype(np.uint8)
    for name, picture in (("plain.png", astronaut), ("shaded.png", shaded)):
        Image.fromarray(picture).save(tmp_path / name)
    add, remove = mien.train("look", tmp_path / "plain.png", tmp_path / "shaded.png", output=tmp_path / "run")
    plain, dark, added, removed = (
        each[spot > 0].mean() for each in (astronaut, shaded, mien.edit(astronaut, add), mien.edit(shaded, remove))
    )
    # Which direction learns first is a matter of chance, so the two are added.
    assert (plain - added) + (removed - dark) > (plain - dark) / 3
