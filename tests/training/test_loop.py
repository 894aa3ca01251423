import math
import os
import socket
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from support import landmarks, posix_only
from training_support import MOMENT, stop_after

import mien
from mien.analysis.analyser import FaceAnalyser
from mien.evaluation.swaps import embed_features
from mien.media.canvas import Canvas
from mien.model_files.run_state import read_state
from mien.training.repair.recipe import RepairRecipe

pytestmark = pytest.mark.slow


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
    own_face = mien.edit(astronaut, stopped / "b-to-a.onnx", all_faces=True)  # the same work, with the wrong face
    result, control, her, other = (
        embed_features([(Canvas.of(each), landmarks(each))], FaceAnalyser())[0]
        for each in (np.ascontiguousarray(swapped[:, :320]), own_face, astronaut, hopper)
    )
    assert result @ other > control @ other + 0.1 and result @ her < control @ her - 0.05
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


def poison(monkeypatch, spoil, *, after_step=False):
    """`spoil` changes every weight, in each step from now on."""
    step = RepairRecipe.step

    def poisoned(recipe, rng, progress):
        losses = step(recipe, rng, progress) if after_step else None
        for weight in recipe.repairer.parameters():
            spoil(weight.data)
        return losses or step(recipe, rng, progress)

    monkeypatch.setattr(RepairRecipe, "step", poisoned)


@pytest.mark.parametrize(
    ("spoil", "after_step"),
    [
        (lambda weight: weight.fill_(math.nan), False),
        (lambda weight: weight.mul_(1e20), True),
        (lambda weight: weight.mul_(1000), True),
        (lambda weight: weight.mul_(8), False),
    ],
    ids=["not numbers", "huge", "large", "only the loss is huge"],
)
def test_divergence_costs_only_the_steps_since_the_checkpoint(spoil, after_step, photo, tmp_path, monkeypatch, caplog):
    (model,) = mien.train("upscaler", photo, output=tmp_path, minutes=MOMENT)
    saved, graph = (tmp_path / "checkpoint.safetensors").read_bytes(), onnx.load(model).graph
    poison(monkeypatch, spoil, after_step=after_step)
    mien.train("upscaler", photo, output=tmp_path, minutes=MOMENT)
    assert "training diverged" in caplog.text and (tmp_path / "checkpoint.safetensors").read_bytes() == saved
    assert onnx.load(model).graph.initializer == graph.initializer


def test_a_diverged_checkpoint_from_an_earlier_mien_gives_way_to_the_one_before(photo, tmp_path, caplog):
    for _ in range(2):
        mien.train("upscaler", photo, output=tmp_path, minutes=MOMENT)
    with safe_open(path := tmp_path / "checkpoint.safetensors", "pt") as file:
        metadata = file.metadata()
    save_file({name: each * 1e12 for name, each in load_file(path).items()}, path, metadata)
    (model,) = mien.train("upscaler", photo, output=tmp_path, minutes=MOMENT)
    assert "the one before it is used" in caplog.text and read_state(tmp_path).step == 2
    assert abs(mien.inspect(model)["scores"]["held-out gain, dB"]) < 0.5


def test_a_run_that_diverges_before_any_checkpoint_says_so(photo, tmp_path, monkeypatch):
    poison(monkeypatch, lambda weight: weight.mul_(1e6), after_step=True)
    with pytest.raises(mien.FileError, match="diverged"):
        mien.train("upscaler", photo, output=tmp_path, minutes=MOMENT)
    assert not list(tmp_path.glob("*.onnx")) and read_state(tmp_path) is None


@posix_only
def test_a_run_is_as_private_as_its_data(photo, tmp_path):
    (private := tmp_path / "private.png").write_bytes(photo.read_bytes())
    private.chmod(0o600)
    (model,) = mien.train("upscaler", private, output=tmp_path / "run", minutes=MOMENT)
    assert [each.stat().st_mode & 0o077 for each in (model.parent, model, model.with_name("report.html"))] == [0, 0, 0]


def test_two_runs_cannot_share_a_folder(photo, tmp_path):
    def start_another(label, done, total):
        if label == "Training":
            mien.train("upscaler", photo, output=tmp_path, minutes=MOMENT)

    with pytest.raises(mien.FileError, match="another mien"):
        mien.train("upscaler", photo, output=tmp_path, minutes=MOMENT, progress=start_another)
