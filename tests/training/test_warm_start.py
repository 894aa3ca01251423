"""`--from MODEL`: a run starts by giving what that model gives."""

import shutil

import numpy as np
import onnx
import pytest
import torch
from support import landmarks, run_mien
from training_support import MOMENT, stop_after

import mien
from mien.exporting.examples import choose_framing, crop_example, make_feed
from mien.exporting.int8 import store_as_half
from mien.media.canvas import Canvas
from mien.model_files.session import Model
from mien.model_files.store import WEIGHTS, load_model
from mien.training.export import export_onnx
from mien.training.loop import Run

pytestmark = pytest.mark.slow


@pytest.fixture
def start(monkeypatch, tmp_path):
    """The recipe, as it stands before its first step."""

    def start(*arguments, **options):
        with monkeypatch.context() as patch:
            patch.setattr(Run, "train", lambda run, progress: run.recipe)
            return mien.train(*arguments, output=tmp_path / "started", minutes=MOMENT, **options)

    return start


def measure_gaps(recipe, reference, picture, file="model.onnx"):
    """The root mean square of each output's error, as a share of the output's own."""
    old, new = load_model(reference), Model("new", export_onnx(recipe.export()[file]))
    if old.card.arch == "mtcnn":
        feed = {each.name: picture[None, 60:180:5, 100:220:5] for each in old.session.get_inputs()}
        feed["crops_48"] = picture[None, 50:194:3, 90:234:3]
    else:
        feed = make_feed(old, [crop_example(Canvas.of(picture), landmarks(picture), choose_framing(old.card))])
    return [np.linalg.norm(a - b) / (np.linalg.norm(a) + 1e-6) for a, b in zip(old(**feed), new(**feed), strict=True)]


@pytest.mark.parametrize(
    ("recipe", "folder"),
    [
        *(("detector", "."), ("mtcnn", "."), ("landmarks", "people"), ("identity", "people"), ("mask", "parsed")),
        *(("upscaler", "WIDER_val"), ("restore", "WIDER_val"), ("blender", "WIDER_val"), ("base", "people")),
    ],
)
def test_step_zero_gives_the_bundled_models_outputs(recipe, folder, start, labelled, hopper):
    tuning = {"perceptual": 0} if recipe == "base" else {}
    started = start(recipe, labelled / folder, start_from=recipe, tuning=tuning)
    # The bundled base was exported with slightly other rims round the eyes and mouth, which are not weights.
    assert max(measure_gaps(started, recipe, hopper)) < (0.01 if recipe == "base" else 1e-3)


def test_unfolded_normalisation_gives_the_same_outputs_in_training_mode(start, labelled):
    recipe = start("mask", labelled / "parsed", start_from="mask")
    images, _ = recipe.make_batch(recipe.faces * 11, np.random.default_rng(1))
    with torch.no_grad():
        settled, training = recipe.net.eval()(images), recipe.net.train()(images)
    assert (settled - training).abs().mean() < 0.03


@pytest.mark.parametrize(
    ("look", "names", "file"),
    [("smile", (), "a-to-b.onnx"), ("neutral", (), "a-to-b.onnx"), ("older", ("younger", "older"), "b-to-a.onnx")],
)
def test_a_look_goes_on_as_the_direction_of_its_name(look, names, file, start, portraits, hopper):
    tuning = {"emphasis": 2.5} if look == "older" else {}  # as on its card
    recipe = start("look", *portraits, start_from=look, names=names, tuning=tuning)
    assert max(measure_gaps(recipe, look, hopper, file)) < 1e-3


@pytest.mark.parametrize(
    ("options", "most"), [({}, 0.02), ({"size": 256}, 0.02), ({"arch": "lean"}, 0.02)], ids=["128", "256", "lean"]
)
def test_a_swap_goes_on_as_the_direction_that_draws_its_person(options, most, start, portraits, astronaut, tmp_path):
    earlier = {"base": "none"} if "arch" not in options else {}  # so that it is unlike a fresh start
    model, _ = mien.train("swap", *portraits, output=tmp_path / "first", minutes=MOMENT, **options, **earlier)
    recipe = start("swap", *portraits[::-1], start_from=model, **options)
    fresh = start("swap", *portraits[::-1], **options)
    gap, fresh_gap = (measure_gaps(each, model, astronaut, "b-to-a.onnx")[0] for each in (recipe, fresh))
    assert gap < min(most, fresh_gap / 3)
    if not options:
        with pytest.raises(mien.FileError, match="draws someone other"):
            start("face", portraits[0], start_from=model)


@pytest.mark.parametrize(
    ("recipe", "folder", "arch"), [("upscaler", "WIDER_val", "srresnet"), ("landmarks", "people", "nose")]
)
def test_a_reference_network_goes_on_from_its_own_kind_only(recipe, folder, arch, start, labelled, hopper, tmp_path):
    options = {"arch": arch, "tuning": {"perceptual": 0} if recipe == "upscaler" else {}}
    (model,) = mien.train(recipe, labelled / folder, output=tmp_path / "first", minutes=MOMENT, **options)
    assert max(measure_gaps(start(recipe, labelled / folder, start_from=model, **options), model, hopper)) < 1e-3
    with pytest.raises(mien.FileError, match="does not fit this recipe"):
        start(recipe, labelled / folder, start_from=model)


def test_a_shrunk_model_or_one_for_another_task_gets_one_line(portraits, tmp_path):
    with pytest.raises(mien.FileError, match="`mien export` has shrunk it"):
        small = tmp_path / "small.onnx"
        onnx.save(store_as_half(onnx.load(WEIGHTS / "restore.onnx")), small)
        mien.train("restore", *portraits, output=tmp_path / "run", start_from=small)
    result = run_mien("train", "restore", *portraits, "-o", tmp_path / "run", "--from", "smile")
    assert (result.returncode, result.stderr) == (
        1,
        "mien: smile: is a 'look' model, where a restore model is needed\n",
    )
    assert not (tmp_path / "run").exists()


def test_training_adds_up_on_the_card_and_resumes_without_the_model(portraits, tmp_path):
    def train(folder, **options):
        (model,) = mien.train("blender", *portraits, output=tmp_path / folder, minutes=MOMENT, **options)
        return model

    bundled, first = mien.inspect("blender"), train("first", start_from=shutil.copy(WEIGHTS / "blender.onnx", tmp_path))
    assert "--from blender.onnx" in mien.inspect(first)["training"]["command"]
    train("second", start_from=first)
    with pytest.raises(mien.FileError, match="other data or settings"):
        train("second", start_from="blender")
    card = mien.inspect(train("second"))
    origin = card["training"]["started from"]["started from"]
    assert origin == {name: bundled[name] for name in ("sha256", "data", "licence")} | bundled["training"]
    assert bundled["licence"] in card["licence"] and str(tmp_path) not in str(card["training"])


@pytest.mark.parametrize("teacher", ["smile", "upscaler", "a swap"])
def test_a_student_goes_on_from_an_earlier_student(teacher, start, face, photo, hopper, tmp_path):
    teacher = face if teacher == "a swap" else teacher
    with pytest.raises(KeyboardInterrupt):
        mien.train("distill", teacher, photo, output=tmp_path / "first", progress=stop_after(3))
    model = tmp_path / "first" / "model.onnx"
    assert max(measure_gaps(start("distill", teacher, photo, start_from=model), model, hopper)) < 1e-5
