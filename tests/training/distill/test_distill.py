"""`mien train distill`: students that come to do what their teachers do, with less work."""

import numpy as np
import pytest
from PIL import Image
from training_support import painted_by, pointwise, psnr, trained_face

import mien
from mien.errors import FileError
from mien.model_files.store import load_model
from mien.training.distill.recipe import DistillRecipe

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def fixed_steps(monkeypatch):
    """So that a slow machine learns as much as a quick one."""
    monkeypatch.setattr(DistillRecipe, "total_steps", 60)


def distilled(teacher, data, folder, **options):
    (path,) = mien.train("distill", teacher, data, output=folder, **options)
    return path, mien.inspect(path)["scores"]


def test_a_student_of_a_swap_learns_its_colours_and_resumes_under_no_other(photo, astronaut, tmp_path):
    widen = np.eye(48)[:, :3]
    teacher = painted_by(tmp_path / "blue.onnx", *map(pointwise, (widen, np.eye(48), widen.T[::-1])))
    student, scores = distilled(teacher, photo, tmp_path / "run")
    assert scores["times fewer multiply-adds"] > 3
    wanted, drawn = (mien.edit(astronaut, model, color="none") for model in (teacher, student))
    assert psnr(wanted, drawn) > psnr(wanted, astronaut) + 10
    samples = mien.inspect(student)["training"]["samples"]

    other = painted_by(tmp_path / "blue.onnx", *map(pointwise, (widen, np.eye(48), widen.T)))
    with pytest.raises(FileError, match="another teacher"):
        distilled(other, photo, tmp_path / "run")
    assert mien.inspect(student)["training"]["samples"] == samples


def test_a_student_of_a_look_moves_the_face_as_its_teacher_does(photo, astronaut, tmp_path):
    student, scores = distilled("smile", photo, tmp_path)
    assert scores["times fewer multiply-adds"] > 3
    wanted = mien.edit(astronaut, "smile")
    assert psnr(wanted, mien.edit(astronaut, student)) > psnr(wanted, astronaut) + 2
    card, own = mien.inspect(student), mien.inspect("smile")
    assert card["defaults"] == own["defaults"] and own["licence"] in card["licence"] and own["sha256"] in card["data"]
    assert mien.export(student)["export"]["bytes"] < student.stat().st_size


def test_a_student_of_a_swap_that_takes_landmarks_draws_its_face(photo, astronaut, tmp_path, tmp_path_factory):
    teacher = trained_face(tmp_path_factory.getbasetemp())
    student, _ = distilled(teacher, photo, tmp_path)
    wanted = mien.edit(astronaut, teacher)
    assert psnr(wanted, mien.edit(astronaut, student)) > psnr(wanted, astronaut) + 4
    assert "fine" in [each.name for each in load_model(student).session.get_outputs()]


def test_a_student_of_an_upscaler_is_nearer_to_it_than_bicubic_is(photo, astronaut, tmp_path):
    student, scores = distilled("upscaler", photo, tmp_path)
    assert scores["times fewer multiply-adds"] > 3
    small = Image.fromarray(astronaut).resize((80, 64))
    wanted, drawn = (np.asarray(mien.upscale(small, scale=4, model=model)) for model in ("upscaler", student))
    assert psnr(wanted, drawn) > psnr(wanted, np.asarray(small.resize((320, 256)))) + 0.5


@pytest.mark.parametrize(
    ("teacher", "tuning", "words"),
    [("mask", {}, "'mask' model"), ("smile", {"width": 2}, "nothing to gain"), ("smile", {"width": 9}, "from 0 to 4")],
)
def test_unfit_teachers_and_widths_are_refused(teacher, tuning, words, photo, tmp_path):
    with pytest.raises(mien.MienError, match=words):
        distilled(teacher, photo, tmp_path / "run", tuning=tuning)
    assert not (tmp_path / "run").exists()
