import os
import signal

import cv2
import numpy as np
import pytest
from PIL import Image
from scipy.io import savemat
from support import landmarks

import mien
from mien.training.checkpoint import read_state

MOMENT = 0.001  # minutes: one step


def stop_after(steps):
    """Ctrl-C after so many steps, which makes a run's length the same on any machine."""
    counter = iter(range(1, 10**9))

    def progress(label, done, total):
        if label == "Training" and next(counter) == steps:
            os.kill(os.getpid(), signal.SIGINT)

    return progress


@pytest.fixture(scope="module")
def portraits(astronaut, hopper, tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    for name, picture in (("a", astronaut), ("<b>", hopper)):
        Image.fromarray(picture).save(folder / f"{name}.png")
    return folder / "a.png", folder / "<b>.png"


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
    assert np.abs(swapped.astype(int) - both)[90:160, 130:190].mean() > 8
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


def test_a_damaged_checkpoint_is_named(portraits, tmp_path):
    (tmp_path / "checkpoint.safetensors").write_bytes(b"half")
    with pytest.raises(mien.FileError, match="damaged checkpoint"):
        mien.train("swap", *portraits, output=tmp_path, minutes=MOMENT)


def test_faceless_data_leaves_nothing(portraits, tmp_path):
    Image.linear_gradient("L").save(tmp_path / "sky.png")
    with pytest.raises(mien.NoFaceError, match=r"sky\.png"):
        mien.train("swap", portraits[0], tmp_path / "sky.png", output=tmp_path / "run", minutes=MOMENT)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("choose", [False, True])
def test_the_main_person_is_learned_unless_another_is_named(choose, portraits, astronaut, hopper, tmp_path, caplog):
    (crowd := tmp_path / "crowd").mkdir()
    Image.fromarray(np.hstack([astronaut, hopper])).save(crowd / "both.png")
    Image.fromarray(astronaut).save(crowd / "alone.png")
    (crowd / "broken.jpg").write_text("no")
    who = (portraits[1] if choose else None, None)
    model, _ = mien.train("swap", crowd, portraits[1], output=tmp_path / "run", minutes=MOMENT, who=who)
    assert "broken.jpg" in caplog.text and ("shows 2 people" in caplog.text) != choose
    with pytest.raises(mien.NoFaceError):
        mien.edit(astronaut if choose else hopper, model)


def column(*items):
    cells = np.empty((len(items), 1), object)
    for row, item in enumerate(items):
        cells[row, 0] = item
    return cells


@pytest.fixture(scope="module")
def labelled(astronaut, hopper, tmp_path_factory):
    """One small set in every layout, labelled by the bundled models."""
    root = tmp_path_factory.mktemp("labelled")
    for name, picture in (("A", astronaut), ("B", hopper)):
        (root / "people" / name).mkdir(parents=True)
        for number, view in enumerate((picture, np.ascontiguousarray(picture[:, ::-1])), 1):
            path, points = root / "people" / name / f"{name}_{number:04d}.jpg", landmarks(view)
            Image.fromarray(view).save(path, quality=95)
            path.with_suffix(".pts").write_text(
                "version: 1\nn_points: 68\n{\n" + "".join(f"{x + 1} {y + 1}\n" for x, y in points) + "}\n"
            )
            labels = cv2.fillConvexPoly(np.zeros(view.shape[:2], np.uint8), cv2.convexHull(points.astype(np.int32)), 1)
            (root / "parsed").mkdir(exist_ok=True)
            Image.fromarray(view).save(root / "parsed" / path.name)
            Image.fromarray(labels).save(root / "parsed" / f"{path.stem}.png")
    (root / "people" / "pairs.txt").write_text("1 2\nA 1 2\nA 1 B 1\nB 1 2\nB 2 A 2\n")
    (root / "wider_face_split").mkdir()
    for split in ("train", "val"):
        (folder := root / f"WIDER_{split}" / "images" / "event").mkdir(parents=True)
        Image.fromarray(astronaut).save(folder / "one.jpg")
        table = {
            "file_list": "one",
            "face_bbx_list": np.array([[115, 65, 92, 112]]),
            "invalid_label_list": np.array([[0]]),
        }
        cells = {name: column(column(value)) for name, value in table.items()}
        savemat(root / "wider_face_split" / f"wider_face_{split}.mat", cells | {"event_list": column("event")})
    return root


@pytest.mark.parametrize(
    ("recipe", "folder", "score", "low", "high"),
    [
        ("detector", ".", "recall", 1, 1),
        ("mtcnn", ".", "recall", 1, 1),
        ("landmarks", "people", "error %", 0, 1),
        ("identity", "people", "right matches", 1, 1),
        ("mask", "parsed", "overlap", 0.5, 1),
        ("upscaler", "WIDER_val", "gain dB", 1, 5),
    ],
)
def test_each_recipe_gives_a_model_that_can_be_scored(recipe, folder, score, low, high, labelled, tmp_path):
    (model,) = mien.train(recipe, labelled / folder, output=tmp_path, minutes=MOMENT)
    assert mien.inspect(model)["name"] == recipe and score in mien.evaluate(model, labelled / folder)
    assert low <= mien.evaluate(recipe, labelled / folder)[score] <= high


@pytest.mark.parametrize("recipe", ["restore", "blender"])
def test_the_recipes_that_repair_faces_start_by_doing_no_harm(recipe, portraits, tmp_path):
    (model,) = mien.train(recipe, *portraits, output=tmp_path, minutes=MOMENT)
    card = mien.inspect(model)
    assert card["task"] == recipe and abs(card["scores"]["held-out gain, dB"]) < 0.5
