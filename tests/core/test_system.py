import os
import shutil
import subprocess
import sys

import pytest
from support import MIEN

from mien.core import system

WAIT_THEN_SAVE = """
import threading
from mien.core import system
stop = threading.Event()
with system.handle_stop_signals(lambda *_: stop.set()):
    system.watch_parent()
    print("working", flush=True)
    while not stop.wait(0.01):
        pass
print("saved")
"""
START_THEN_DIE = """
import os, sys
from mien.core import system
child = system.start_child([sys.executable, "-c", sys.argv[1]], stdout=sys.stdout)
os._exit(1)
"""


def test_a_child_that_is_asked_to_stop_can_save():
    with system.start_child([sys.executable, "-c", WAIT_THEN_SAVE], stdout=subprocess.PIPE) as child:
        assert child.stdout.readline().strip() == b"working" and child.poll() is None
        system.stop_child(child)
        assert child.stdout.read().strip() == b"saved" and child.wait() == 0


def test_a_child_stops_when_its_parent_dies():
    result = subprocess.run([sys.executable, "-c", START_THEN_DIE, WAIT_THEN_SAVE], stdout=subprocess.PIPE, timeout=60)
    assert result.stdout.split() == [b"working", b"saved"]


def test_any_name_is_printed_under_a_windows_code_page(photo, tmp_path):
    shutil.copy(photo, tmp_path / "фото.png")
    environment = os.environ | {"PYTHONIOENCODING": "cp1252"}
    result = subprocess.run([*MIEN, "inspect", "фото.png"], cwd=tmp_path, env=environment, capture_output=True)
    assert result.returncode == 0 and "file: фото.png" in os.fsdecode(result.stdout)


def test_on_windows_only_stars_and_question_marks_are_wildcards(tmp_path, monkeypatch):
    for name in ("f1.jpg", "f[1].jpg", "100%%.png"):
        (tmp_path / name).touch()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "platform", "win32")
    assert system.expand_wildcards(["f[1].jpg", "100%%.png", "%PATH%"]) == ["f[1].jpg", "100%%.png", "%PATH%"]
    assert system.expand_wildcards(["*.jpg", "f[?].jpg", "*.gif"]) == ["f1.jpg", "f[1].jpg", "f[1].jpg", "*.gif"]


@pytest.mark.parametrize("platform", sorted({sys.platform, "win32"}))
def test_a_scratch_file_can_be_opened_again_and_leaves_nothing(platform, monkeypatch):
    monkeypatch.setattr(sys, "platform", platform)
    with system.open_scratch_file() as path:
        path.write_bytes(b"footage")
        assert path.read_bytes() == b"footage"
    assert not path.exists()


def test_a_lock_is_held_until_its_file_is_closed(tmp_path):
    with (tmp_path / "a").open("a+b") as second:
        with (tmp_path / "a").open("a+b") as first:
            assert system.try_lock(first) and not system.try_lock(second)
        assert system.try_lock(second)
