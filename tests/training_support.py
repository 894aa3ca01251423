"""What the tests of training, evaluating and exporting share."""

import os
import signal
from functools import cache

import numpy as np
import onnx
from matplotlib import cbook
from onnx import helper, numpy_helper
from PIL import Image
from support import flat_model

import mien
from mien.model_files.store import load_model

MOMENT = 0.001  # minutes: one step


def stop_after(steps):
    """Ctrl-C after so many steps, which makes a run's length the same on any machine."""
    counter = iter(range(1, 10**9))

    def progress(label, done, total):
        if label == "Training" and next(counter) == steps:
            os.kill(os.getpid(), signal.SIGINT)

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
