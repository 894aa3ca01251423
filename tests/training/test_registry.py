"""The table of recipes, and the command line and the verb that are built from it."""

import pkgutil
import subprocess
import sys
from pathlib import Path

import pytest
from typer.testing import CliRunner

import mien
from mien.cli.train import train
from mien.training.recipe import Recipe
from mien.training.registry import RECIPES
from mien.training.start import spell_command


@pytest.fixture(autouse=True)
def started(monkeypatch):
    """The settings of each run, which goes no further."""
    runs = []
    monkeypatch.setattr("mien.training.start.start", lambda settings, progress: runs.append(settings) or [])
    return runs


@pytest.mark.parametrize("name", RECIPES)
def test_every_row_names_a_whole_recipe_and_has_a_command(name):
    for arch in RECIPES[name].archs.values():
        recipe = pkgutil.resolve_name(f"mien.training.{arch.recipe_class}")
        assert issubclass(recipe, Recipe) and not recipe.__abstractmethods__
    assert "--from" in CliRunner().invoke(train, [name, "--help"]).output


@pytest.mark.parametrize(
    "command",
    [
        "swap a b -o run --minutes 3 --size 256 --base none --set cycle=1 --set style=0.5",
        "swap a b -o run --minutes 2 --arch lean --from old.onnx",
        "look a list.csv -o run --minutes 10 --attribute Hat --names hat bare",
        "distill smile a b -o run --minutes 0.5 --set width=1",
        "landmarks a b c -o run --minutes 30 --arch fan",
    ],
)
def test_a_card_spells_the_command_that_was_typed(command, started):
    assert CliRunner().invoke(train, command.split()).exit_code == 0
    assert spell_command(started[0]) == f"mien train {command}"


def test_each_source_gets_its_own_photo(started):
    CliRunner().invoke(train, ["swap", "a", "b", "-o", "run", "--b-is", "bea.jpg"])
    assert (started[0].who, started[0].minutes) == ([None, Path("bea.jpg")], 2)


def test_another_recipes_option_may_be_given_at_its_default(started):
    mien.train("mask", "a", output="run", minutes=None, tuning=None, arch="", size=128, base="base", who=(), names=())
    assert (started[0].minutes, started[0].tuning) == (10, {})


@pytest.mark.parametrize(
    ("arguments", "options", "words"),
    [
        (("paint", "a"), {}, "recipe must be one of"),
        (("swap", "a"), {}, "swap takes A B"),
        (("distill", "smile"), {}, "distill takes TEACHER DATA"),
        (("mask",), {}, "mask takes DATA"),
        (("mask", "a"), {"size": 256}, "no option size"),
        (("mask", "a"), {"folder": "elsewhere"}, "no option folder"),
        (("mask", "a"), {"arch": "fan"}, "no arch 'fan'"),
        (("mask", "a"), {"minutes": 0}, "above 0"),
        (("face", "a"), {"tuning": {"cycle": 1}}, "it has: masked"),
        (("face", "a"), {"tuning": {"masked": 2}}, "from 0 to 1"),
        (("face", "a"), {"who": ["x", "y"]}, "for each person"),
        (("swap", "a", "b"), {"arch": "lean", "size": 256}, "only for the default network"),
        (("look", "a", "b"), {"names": ["x"]}, "names must be two"),
    ],
)
def test_options_that_make_no_sense_are_refused(arguments, options, words):
    with pytest.raises(mien.UsageError, match=words):
        mien.train(*arguments, output="run", **options)


def test_the_commands_load_no_heavy_library():
    code = "import sys, mien.cli.train; print(*{'numpy', 'torch', 'cv2', 'onnxruntime'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code]).strip() == b""
