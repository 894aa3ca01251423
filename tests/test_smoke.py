"""A little of everything, through each dependency. `python run.py smoke` runs this on an installed wheel."""

import subprocess
import urllib.request
from importlib.metadata import version

import numpy as np
import pytest
from PIL import Image
from support import MIEN, frame_times, run_mien, shown_frames, state, streams

import mien
from mien.core import system

pytestmark = pytest.mark.slow


def test_the_command_gives_its_version_its_help_and_its_models():
    assert version("mien") in run_mien("--version").stdout
    assert "--with" in run_mien("edit", "--help").stdout
    assert "smile" in run_mien("models").stdout


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".avif", ".heic", ".tif", ".bmp"])
def test_a_photo_is_written_signed_and_read_again(suffix, photo, tmp_path):
    output = mien.edit(photo, "smile", tmp_path / f"out{suffix}")
    assert state(output) == "Valid" and len(next(mien.detect(output)).faces) == 1


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_video_takes_a_swap_and_a_look(suffix, clip, model, tmp_path):
    result = run_mien("edit", clip, "--with", model, "--with", "older", "-o", output := tmp_path / f"out{suffix}")
    assert result.returncode == 0, result.stderr
    assert state(output) == "Valid" and streams(output, "a") and len(frame_times(output)) == len(frame_times(clip))
    assert (np.abs(shown_frames(output) - shown_frames(clip)).max(axis=(1, 2)) > 50).all()


def test_a_photo_is_enlarged_and_two_are_morphed(photo, hopper, tmp_path):
    assert mien.upscale(hopper[:32, :48], scale=2).shape == (64, 96, 3)
    Image.fromarray(hopper).save(other := tmp_path / "hopper.png")
    mien.morph([photo, other], tmp_path / "morph.gif", frames=3, size=64)
    assert Image.open(tmp_path / "morph.gif").n_frames >= 3


def test_a_swap_is_trained_exported_and_used(photo, astronaut, tmp_path):
    pytest.importorskip("torch")
    model, _ = mien.train("swap", photo, photo, output=tmp_path / "pair", minutes=0.02)
    assert not np.array_equal(mien.edit(astronaut, model), astronaut)


def test_the_web_app_serves_its_page_and_stops():
    with system.start_child([*MIEN, "serve", "--port", "0"], stdout=subprocess.PIPE) as server:
        address = server.stdout.readline().decode().strip()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), urllib.request.HTTPCookieProcessor())
        with opener.open(address, timeout=120) as page:
            assert b"<html" in page.read()
