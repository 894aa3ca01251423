import subprocess
import sys
from importlib.metadata import version

from support import run_mien

from mien.cli.reporting import pace_progress
from mien.core.events import Message, Progressed


def test_the_version_is_printed():
    result = run_mien("--version")
    assert (result.returncode, result.stdout) == (0, f"mien {version('mien')}\n")


def test_help_lists_the_options_and_loads_no_heavy_library():
    heavy = ["numpy", "cv2", "PIL", "av", "onnxruntime", "c2pa", "torch", "ray", "gradio"]
    script = f"import sys; sys.modules.update(dict.fromkeys({heavy})); import mien.__main__"
    result = subprocess.run([sys.executable, "-c", script, "edit", "--help"], capture_output=True, text=True)
    assert result.returncode == 0 and all(each in result.stdout for each in ("--all ", "poisson", "MIEN_KEY"))


def test_progress_is_thinned_and_gains_the_time_left(monkeypatch):
    clock, events = iter([0, 0, 5, 20]), []
    monkeypatch.setattr("mien.cli.reporting.time", type("Time", (), {"monotonic": clock.__next__}))
    listen = pace_progress(events.append, 10)
    for event in (Progressed("a", 0, 100), Progressed("a", 10, 100), Message("b"), Progressed("a", 40, 100)):
        listen(event)
    assert events == [Message("b"), Progressed("a", 40, 100, 30)]
