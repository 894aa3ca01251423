"""What `run.py` asks pip for, on computers that this one is not."""

import runpy
import sys
from pathlib import Path

import pytest


@pytest.fixture
def install(tmp_path, monkeypatch):
    script = runpy.run_path(Path(__file__).parents[1] / "run.py")["Environment"].install.__globals__
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / "pip").touch()

    def install(processor, gpu, reachable):
        asked = []

        def succeeds(*command):
            if "pip" in command and reachable and "--index-url" in command:
                asked.append("CPU torch")
                return True
            return command == ("nvidia-smi",) and gpu

        script.update(succeeds=succeeds, run=lambda *command: asked.append(command[-1]))
        with monkeypatch.context() as patch:
            patch.setattr(sys, "platform", "linux")
            patch.setattr("shutil.which", lambda name: name)
            patch.setattr("sysconfig.get_platform", lambda: processor)
            script["Environment"](tmp_path).install("web", "train")
        return asked

    return install


@pytest.mark.parametrize(
    ("processor", "gpu", "reachable", "expected"),
    [
        ("linux-x86_64", False, True, ["CPU torch", ".[train,web]"]),
        ("linux-x86_64", False, False, [".[web]"]),
        ("linux-x86_64", True, True, [".[train,web]"]),
        ("win-arm64", False, True, [".[web]"]),
    ],
)
def test_cuda_needs_a_gpu_and_a_missing_wheel_costs_only_its_extra(install, processor, gpu, reachable, expected):
    assert install(processor, gpu, reachable) == expected
    assert install(processor, gpu, reachable) == []
