"""Choosing what runs the models and what encodes the video."""

import os
import re
import subprocess
import sys

import av
import numpy as np
import pytest
from support import frame_times, run_mien, state, streams

import mien
from mien.media.video import encoders
from mien.model_files import session
from mien.model_files.session import PROVIDERS, Model, onnxruntime

BLACK = np.zeros((1, 64, 64, 3), np.uint8)
VERBS = {
    "edit": lambda photo, output, device: mien.edit(photo, "smile", output / "a.png", device=device),
    "upscale": lambda photo, output, device: mien.upscale(photo, output / "a.png", device=device),
    "detect": lambda photo, output, device: list(mien.detect(photo, device=device)),
    "overlay": lambda photo, output, device: mien.overlay(photo, output / "a.png", device=device),
    "morph": lambda photo, output, device: mien.morph([photo, photo], output / "a.gif", device=device),
    "extract": lambda photo, output, device: mien.extract(photo, output / "faces", device=device),
}


@pytest.fixture
def only_cpu(monkeypatch):
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])


@pytest.mark.parametrize("verb", VERBS)
def test_an_absent_device_is_an_error(only_cpu, photo, tmp_path, verb):
    with pytest.raises(mien.MienError, match="the device directml is absent"):
        VERBS[verb](photo, tmp_path, "directml")
    assert not any(tmp_path.iterdir())


def test_an_unknown_device_is_wrong_usage(photo, tmp_path):
    result = run_mien("edit", photo, "--with", "smile", "-o", tmp_path, "--device", "abacus")
    assert result.returncode == 2 and "device must be one of" in result.stderr


@pytest.fixture
def pretend(monkeypatch):
    """Have a build with a device that "works", is "left out" as when its libraries do not load, or "fails"."""
    calls = []

    def install(device, behaviour):
        class Session(onnxruntime.InferenceSession):
            def __init__(self, content, options, providers, **more):
                calls.append(providers[0])
                if behaviour == "fails" and len(providers) > 1:
                    raise RuntimeError("no such card")
                super().__init__(content, options, providers[-1:], **more)
                self.get_providers = lambda: providers if behaviour == "works" else providers[-1:]

            def run(self, *inputs):
                calls.append(session.DIRECTML_LOCK.locked())
                return super().run(*inputs)

        monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: [PROVIDERS[device][0], PROVIDERS["cpu"][0]])
        monkeypatch.setattr(onnxruntime, "preload_dlls", lambda: calls.append("preload"))
        monkeypatch.setattr(onnxruntime, "InferenceSession", Session)
        session.load_cuda_libraries.cache_clear()
        session.warn_once.cache_clear()
        return calls

    return install


@pytest.mark.parametrize("behaviour", ["left out", "fails"])
def test_a_device_that_does_not_start_is_an_error_if_named_and_one_warning_if_not(behaviour, pretend, model, caplog):
    calls = pretend("cuda", behaviour)
    with pytest.raises(mien.MienError, match="cuda is installed but did not start"):
        Model("flat", model.read_bytes(), "cuda")
    assert calls[:2] == ["preload", "CUDAExecutionProvider"]
    for _ in range(2):
        assert Model("flat", model.read_bytes())(BLACK)[0].min() == 120
    (message,) = caplog.messages
    assert "cuda is installed but did not start" in message and "using the CPU" in message


def test_all_directml_sessions_run_under_one_lock(pretend, model):
    calls = pretend("directml", "works")
    for _ in range(2):
        Model("flat", model.read_bytes())(BLACK)
    assert calls == ["DmlExecutionProvider", True] * 2


def test_every_model_of_an_edit_gets_the_device(astronaut, model, monkeypatch):
    devices, run = set(), Model.__call__
    monkeypatch.setattr(
        Model, "__call__", lambda self, *inputs, **more: devices.add(self.device) or run(self, *inputs, **more)
    )
    edited = mien.edit(astronaut, [model, "smile"], blend="gp-gan", scale=2, device="cpu")
    assert devices == {"cpu"} and edited.shape[0] == 2 * len(astronaut)


def test_a_named_encoder_is_used(clip, model, tmp_path):
    output = mien.edit(clip, model, tmp_path / "a.mp4", encoder="libvpx-vp9", end=0.5)
    assert streams(output, "v")[0]["codec_name"] == "vp9" and state(output) == "Valid"
    assert frame_times(output).tolist() == frame_times(clip)[:6].tolist()


@pytest.mark.parametrize(
    ("encoder", "name", "message"),
    [("pencil", "a.mp4", "must be one of"), ("libx264", "a.webm", "cannot hold what the encoder")],
)
def test_an_encoder_that_cannot_serve_is_refused(clip, model, tmp_path, encoder, name, message):
    with pytest.raises(mien.MienError, match=message):
        mien.edit(clip, model, tmp_path / name, encoder=encoder)
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("encoder", encoders.HARDWARE)
def test_a_hardware_encoder_is_used_or_named_as_missing(clip, model, tmp_path, encoder):
    try:
        output = mien.edit(clip, model, tmp_path / "a.mp4", encoder=encoder)
    except mien.MienError as error:
        assert re.search(f"{encoder} (is absent|did not start)", str(error)) and not any(tmp_path.iterdir())
    else:
        assert streams(output, "v")[0]["codec_name"] == av.Codec(encoder, "w").canonical_name
        assert b"x264" not in output.read_bytes() and b"x265" not in output.read_bytes()


def test_drawing_and_listing_find_faces_once(clip, tmp_path, monkeypatch):
    runs, run, listed = [], Model.__call__, []
    monkeypatch.setattr(Model, "__call__", lambda self, *inputs: runs.append(self.origin) or run(self, *inputs))
    expected = [found.to_dict() for found in mien.detect(clip)]
    once = len(runs)
    mien.overlay(clip, tmp_path / "a.mp4", on_faces=listed.append)
    assert [found.to_dict() for found in listed] == expected and len(runs) == 2 * once


@pytest.mark.slow
def test_telemetry_is_turned_off_by_the_call_that_windows_builds_need():
    script = "import onnxruntime as o; o.disable_telemetry_events = lambda: print('off'); import mien.model_files.store"
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "1"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment).split() == [b"off"]
