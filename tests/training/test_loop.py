import hashlib
import itertools
import json
import math
import os
import socket
import subprocess
import sys

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from training_support import MOMENT, stop_after

import mien
from mien.model_files.run_state import read_state
from mien.training.swap.recipe import SwapRecipe


@pytest.fixture(scope="module")
def stopped(portraits, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with pytest.raises(KeyboardInterrupt, match="resumes"):
        mien.train("swap", *portraits, output=folder, minutes=30, progress=stop_after(20))
    return folder


def test_a_swap_gives_its_own_person_the_others_face(stopped, astronaut, hopper):
    both = np.hstack([astronaut, hopper])
    swapped = mien.edit(both, stopped / "a-to-b.onnx")
    assert np.array_equal(swapped[:, 320:], hopper)
    assert np.abs(swapped.astype(int) - both)[90:160, 130:190].mean() > 8
    assert not np.array_equal(mien.edit(both, stopped / "a-to-b.onnx", all_faces=True)[:, 320:], hopper)
    assert np.array_equal(mien.edit(both, stopped / "b-to-a.onnx")[:, :320], astronaut)


def test_a_run_leaves_a_report_logs_and_cards_without_paths(stopped):
    report = (stopped / "report.html").read_text()
    assert report.count("<img") == 3 and "&lt;b&gt;.png" in report and "<b>" not in report
    assert list((stopped / "logs").glob("events.*"))
    assert str(stopped.parent).encode() not in (stopped / "a-to-b.onnx").read_bytes()


def test_the_same_command_resumes_and_other_data_is_refused(stopped, portraits):
    before = read_state(stopped)
    mien.train("swap", *portraits, output=stopped, minutes=MOMENT)
    after = read_state(stopped)
    assert (before.step, after.progress) == (20, 1) and after.step > 20 and after.history[:-1] == before.history
    assert after.history[-1]["pixel loss"] < before.history[0]["pixel loss"] * 1.5
    with pytest.raises(mien.FileError, match="other data"):
        mien.train("swap", *portraits[::-1], output=stopped, minutes=MOMENT)


def test_other_pictures_of_the_same_size_are_refused(astronaut, tmp_path):
    Image.fromarray(astronaut).save(photo := tmp_path / "person.bmp")
    mien.train("face", photo, output=tmp_path / "run", minutes=MOMENT)
    Image.fromarray(astronaut[:, ::-1]).save(photo)
    with pytest.raises(mien.FileError, match="other data"):
        mien.train("face", photo, output=tmp_path / "run", minutes=MOMENT)


def test_a_truncated_checkpoint_gives_way_to_the_one_before(portraits, tmp_path, caplog):
    for _ in range(2):
        mien.train("face", portraits[0], output=tmp_path, minutes=MOMENT)
    os.truncate(tmp_path / "checkpoint.safetensors", 100_000)
    mien.train("face", portraits[0], output=tmp_path, minutes=MOMENT)
    assert "the one before it is used" in caplog.text and read_state(tmp_path).step == 2
    (tmp_path / "checkpoint.safetensors").unlink()
    assert read_state(tmp_path).step == 1


def poison(monkeypatch, steps):
    """The weights stop being numbers at these steps of the command."""
    step, counter = SwapRecipe.step, itertools.count(1)

    def poisoned(recipe, rng, progress):
        if next(counter) in steps:
            recipe.net.painter.head.weight.data.fill_(math.nan)
        return step(recipe, rng, progress)

    monkeypatch.setattr(SwapRecipe, "step", poisoned)


def test_a_loss_that_is_not_a_number_costs_only_the_steps_since_the_checkpoint(
    portraits, astronaut, tmp_path, monkeypatch, caplog
):
    mien.train("face", portraits[0], output=tmp_path, minutes=MOMENT)
    saved = (tmp_path / "checkpoint.safetensors").read_bytes()
    poison(monkeypatch, [1])
    (model,) = mien.train("face", portraits[0], output=tmp_path, minutes=MOMENT)
    assert "training diverged" in caplog.text and (tmp_path / "checkpoint.safetensors").read_bytes() == saved
    assert np.abs(mien.edit(astronaut, model).astype(int) - astronaut).mean() < 3


def test_a_run_that_diverges_before_any_checkpoint_says_so(portraits, tmp_path, monkeypatch):
    poison(monkeypatch, [1])
    with pytest.raises(mien.FileError, match="diverged"):
        mien.train("face", portraits[0], output=tmp_path, minutes=MOMENT)
    assert not list(tmp_path.glob("*.onnx")) and read_state(tmp_path) is None


def test_a_swap_checkpoint_of_format_1_resumes_by_its_own_command(portraits, tmp_path):
    mien.train("swap", *portraits, output=tmp_path, minutes=MOMENT, arch="lean")
    with safe_open(path := tmp_path / "checkpoint.safetensors", "pt") as file:
        header = json.loads(file.metadata()["mien.checkpoint"]) | {"format": 1, "recipe": "swap"}
    del header["content_digest"]
    tensors = {name: each.clone() for name, each in load_file(path).items()}
    # The names and shapes that format 1 was written with.
    layout = sorted((name, *each.shape) for name, each in tensors.items())
    assert hashlib.sha256(str(layout).encode()).hexdigest()[:12] == "9a2db39f416d"
    save_file(tensors, path, {"mien.checkpoint": json.dumps(header)})
    model, _ = mien.train("swap", *portraits, output=tmp_path, minutes=MOMENT)
    assert read_state(tmp_path).step == 2 and "--arch lean" in mien.inspect(model)["training"]["command"]


def test_two_processes_train_one_model(portraits, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = [sys.executable, "-m", "accelerate.commands.launch", "--multi_gpu", "--num_processes=2"]
    command = ["-m", "mien", "train", "face", portraits[0], "-o", tmp_path, f"--minutes={MOMENT}", "--device=cpu"]
    result = subprocess.run([*launch, f"--main_process_port={port}", *command], capture_output=True, text=True)
    assert (result.returncode, result.stdout.split()) == (0, [str(tmp_path / "model.onnx")]), result.stderr
    assert mien.inspect(tmp_path / "model.onnx")["training"]["samples"] == 32
    # Adam remembers the first gradient, which the second process's batch must have changed.
    mien.train("face", portraits[0], output=tmp_path / "alone", minutes=MOMENT, device="cpu")
    both, alone = (load_file(each / "checkpoint.safetensors") for each in (tmp_path, tmp_path / "alone"))
    first, second = (each["optimiser/1.0.exp_avg"].flatten() for each in (both, alone))
    assert 0.5 < torch.cosine_similarity(first, second, 0) < 0.9999


@pytest.mark.parametrize("device", ["cuda", "coreml"])
def test_a_device_that_cannot_train_is_an_error(device, portraits, tmp_path):
    if device == "cuda" and torch.cuda.is_available():
        pytest.skip("needs a machine without a GPU")
    with pytest.raises(mien.MienError, match=device):
        mien.train("face", portraits[0], output=tmp_path / "run", device=device)
    assert not (tmp_path / "run").exists()


def test_a_damaged_checkpoint_is_named(portraits, tmp_path):
    (tmp_path / "checkpoint.safetensors").write_bytes(b"half")
    with pytest.raises(mien.FileError, match="damaged checkpoint"):
        mien.train("swap", *portraits, output=tmp_path, minutes=MOMENT)


def test_faceless_data_leaves_nothing(portraits, tmp_path):
    Image.linear_gradient("L").save(tmp_path / "sky.png")
    with pytest.raises(mien.NoFaceError, match=r"sky\.png"):
        mien.train("swap", portraits[0], tmp_path / "sky.png", output=tmp_path / "run", minutes=MOMENT)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("choose", [False, True])
def test_the_main_person_is_learned_unless_another_is_named(choose, portraits, astronaut, hopper, tmp_path, caplog):
    (crowd := tmp_path / "crowd").mkdir()
    Image.fromarray(np.hstack([astronaut, hopper])).save(crowd / "both.png")
    Image.fromarray(astronaut).save(crowd / "alone.png")
    (crowd / "broken.jpg").write_text("no")
    who = (portraits[1] if choose else None, None)
    model, _ = mien.train("swap", crowd, portraits[1], output=tmp_path / "run", minutes=MOMENT, who=who)
    assert "broken.jpg" in caplog.text and ("shows 2 people" in caplog.text) != choose
    with pytest.raises(mien.NoFaceError):
        mien.edit(astronaut if choose else hopper, model)


@pytest.mark.parametrize(
    ("recipe", "folder", "score", "low", "high"),
    [
        ("detector", ".", "recall", 1, 1),
        ("mtcnn", ".", "recall", 1, 1),
        ("landmarks", "people", "error %", 0, 1),
        ("identity", "people", "right matches", 1, 1),
        ("mask", "parsed", "overlap", 0.5, 1),
        ("upscaler", "WIDER_val", "gain dB", 1, 5),
    ],
)
def test_each_recipe_gives_a_model_that_can_be_scored(recipe, folder, score, low, high, labelled, tmp_path):
    (model,) = mien.train(recipe, labelled / folder, output=tmp_path, minutes=MOMENT)
    assert mien.inspect(model)["name"] == recipe and score in mien.evaluate(model, labelled / folder)
    assert low <= mien.evaluate(recipe, labelled / folder)[score] <= high


def test_a_base_can_be_trained_and_started_from(labelled, portraits, tmp_path):
    tuning = {"perceptual": 0}
    (base,) = mien.train("base", labelled / "people", output=tmp_path / "base", minutes=MOMENT, tuning=tuning)
    mien.train("base", tmp_path / "base" / "faces.npz", output=tmp_path / "again", minutes=MOMENT, tuning=tuning)
    (model,) = mien.train("face", portraits[0], output=tmp_path / "face", minutes=MOMENT, base=base)
    assert "--base model.onnx" in mien.inspect(model)["training"]["command"]
    with pytest.raises(mien.FileError, match="where a base model is needed"):
        mien.train("face", portraits[0], output=tmp_path / "other", base="smile")


@pytest.mark.parametrize("recipe", ["restore", "blender"])
def test_the_recipes_that_repair_faces_start_by_doing_no_harm(recipe, portraits, tmp_path):
    (model,) = mien.train(recipe, *portraits, output=tmp_path, minutes=MOMENT)
    card = mien.inspect(model)
    assert card["task"] == recipe and abs(card["scores"]["held-out gain, dB"]) < 0.5
