"""What the tests of training, evaluating and exporting share."""

import signal
from functools import cache

import cv2
import numpy as np
import onnx
import pytest
from matplotlib import cbook
from onnx import helper, numpy_helper
from PIL import Image
from scipy.io import savemat
from support import flat_model, landmarks

import mien
from mien.model_files.store import load_model

MOMENT = 0.001  # minutes: one step


def stop_after(steps):
    """Ctrl-C after so many steps, which makes a run's length the same on any machine."""
    counter = iter(range(1, 10**9))

    def progress(label, done, total):
        if label == "Training" and next(counter) == steps:
            signal.raise_signal(signal.SIGINT)

    return progress


def psnr(first, second):
    return 10 * np.log10(255**2 / (np.square(first.astype(float) - second).mean() + 1e-9))


def painted_by(path, *weights):
    """A stand-in swap whose face is a stack of 3x3 convolutions with these weights."""
    model = onnx.load(flat_model(path, gain=1.0, level=0.0))
    steps = [helper.make_node("Transpose", ["floats"], ["layer0"], perm=[0, 3, 1, 2])]
    for number, weight in enumerate(weights):
        model.graph.initializer.append(numpy_helper.from_array(weight.astype(np.float32), f"weight{number}"))
        steps.append(
            helper.make_node("Conv", [f"layer{number}", f"weight{number}"], [f"layer{number + 1}"], pads=[1] * 4)
        )
    steps.append(helper.make_node("Transpose", [f"layer{len(weights)}"], ["drawn"], perm=[0, 2, 3, 1]))
    model.graph.node[1].input[0] = "drawn"
    for step in reversed(steps):
        model.graph.node.insert(1, step)
    onnx.save(model, path)
    return path


def pointwise(matrix):
    return np.pad(matrix[..., None, None], ((0, 0), (0, 0), (1, 1), (1, 1)))


@cache
def trained_face(folder):
    """A swap of the default kind, which takes landmarks and gives every output."""
    with cbook.get_sample_data("grace_hopper.jpg") as file:
        Image.open(file).resize((1024, 1200)).save(folder / "hopper.png")
    (path,) = mien.train("face", folder / "hopper.png", output=folder / "hopper", minutes=MOMENT)
    assert [each.name for each in load_model(path).session.get_outputs()] == ["face", "alpha", "detail", "flow", "fine"]
    return path


def format_pts(points):
    return f"version: 1\nn_points:  {len(points)}\n{{\n" + "".join(f"{x + 1} {y + 1} \n" for x, y in points) + "}"


@pytest.fixture(scope="session")
def portraits(astronaut, hopper, tmp_path_factory):
    folder = tmp_path_factory.mktemp("people")
    for name, picture in (("a", astronaut), ("<b>", hopper)):
        Image.fromarray(picture).save(folder / f"{name}.png")
    return folder / "a.png", folder / "<b>.png"


def column(*items):
    cells = np.empty((len(items), 1), object)
    for row, item in enumerate(items):
        cells[row, 0] = item
    return cells


@pytest.fixture(scope="session")
def labelled(astronaut, hopper, tmp_path_factory):
    """One small set in every layout, labelled by the bundled models."""
    root = tmp_path_factory.mktemp("labelled")
    for name, picture in (("A", astronaut), ("B", hopper)):
        (root / "people" / name).mkdir(parents=True)
        for number, view in enumerate((picture, np.ascontiguousarray(picture[:, ::-1])), 1):
            path, points = root / "people" / name / f"{name}_{number:04d}.jpg", landmarks(view)
            Image.fromarray(view).save(path, quality=95)
            path.with_suffix(".pts").write_text(format_pts(points))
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


@pytest.fixture(scope="session")
def face(photo, tmp_path_factory):
    """The astronaut, from one photo and one step: all but the base's own work."""
    return mien.train("face", photo, output=tmp_path_factory.mktemp("face"), minutes=MOMENT)[0]
