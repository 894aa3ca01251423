"""The verbs as Python programs call them."""

import re
import subprocess
import sys
import textwrap

import numpy as np
import pytest
from PIL import Image
from support import state

import mien


def test_a_list_of_pictures_comes_back_as_a_list_of_the_same_kinds(astronaut, hopper, model):
    given = astronaut.copy()
    array, image = mien.edit([given, Image.fromarray(hopper)], model)
    assert np.array_equal(array, mien.edit(astronaut, model)) and not np.array_equal(array, astronaut)
    assert isinstance(image, Image.Image) and np.array_equal(image, mien.edit(hopper, model))
    assert np.array_equal(given, astronaut)


def test_pictures_among_files_get_signed_files_and_a_bad_one_is_named(astronaut, photo, model, tmp_path):
    with pytest.raises(mien.BatchError) as raised:
        mien.edit([astronaut, photo, np.zeros((64, 64, 3), np.uint8)], model, tmp_path)
    assert [str(each) for each in raised.value.failures] == ["picture 3: shows no face"]
    assert [(path.name, state(path)) for path in raised.value.written] == [
        ("picture-1.png", "Valid"),
        ("astronaut.png", "Valid"),
    ]
    assert state(mien.edit(astronaut, model, tmp_path / "one.jpg")) == "Valid"


@pytest.mark.parametrize("wrap", [np.asarray, Image.fromarray, lambda each: [each]], ids=["array", "image", "list"])
def test_only_takes_pictures(wrap, astronaut, hopper, model):
    pair = np.hstack([astronaut, hopper])
    changed = (mien.edit(pair, model, only=wrap(hopper)) != pair).any(axis=(0, 2))
    assert changed[320:].any() and not changed[:320].any()


def test_the_other_verbs_take_pictures_too(astronaut, hopper, tmp_path):
    both = [astronaut, Image.fromarray(hopper)]
    assert [each.shape for each in mien.upscale([astronaut[:8, :8], hopper[:8, :16]])] == [(16, 16, 3), (16, 32, 3)]
    assert [found.size_wh for found in mien.detect(both) if found.faces] == [(320, 256), (256, 256)]
    assert not any(map(np.array_equal, mien.overlay(both), both))
    assert len(mien.extract(both, tmp_path / "people", size=64)) == 2
    group = np.hstack([astronaut, hopper])
    assert state(mien.morph([group, astronaut], tmp_path / "mean.png", only=hopper, average=True, size=64)) == "Valid"


def test_options_are_checked(astronaut):
    with pytest.raises(TypeError, match="strenght"):
        mien.edit(astronaut, "smile", strenght=1)
    with pytest.raises(mien.UsageError, match="scale must be one of 2, 4"):
        mien.upscale(astronaut, scale=1)
    with pytest.raises(mien.UsageError, match="quality must be from 1 to 100"):
        mien.edit(astronaut, "smile", quality=0)


@pytest.mark.slow
def test_type_checkers_know_the_results_and_the_options(tmp_path):
    pytest.importorskip("mypy")
    program = """\
        from pathlib import Path
        from typing import assert_type
        import mien
        from PIL.Image import Image, new
        assert_type(mien.edit(new("L", (1, 1)), "smile", only=new("L", (1, 1))), Image)
        assert_type(mien.upscale([new("L", (1, 1))]), list[Image])
        assert_type(mien.edit(["a.jpg"], ["smile"], strength=[1.5]), list[Path])
        assert_type(mien.overlay("a.jpg"), Path | list[Path])
        mien.morph("photos", "a.gif", frames="many")
        mien.edit("a.jpg", "smile", strenght=1)
    """
    (path := tmp_path / "program.py").write_text(textwrap.dedent(program))
    checked = subprocess.run([sys.executable, "-m", "mypy", path], capture_output=True, text=True)
    assert set(re.findall(r"program\.py:(\d+): error", checked.stdout)) == {"9", "10"}, checked.stdout
