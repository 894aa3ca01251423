"""Independent readers, and inputs that several test files share."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

import mien
from mien.core.face import frame_mean_face
from mien.model_files.card import CARD_KEY, Card

SHARED = Path(__file__).resolve().parents[2] / "shared" / "data"
MIEN = [sys.executable, "-m", "mien"]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, modes, links or limits")
linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's limits or its units of memory")


def shared(name):
    if not (SHARED / name).exists():
        pytest.skip(f"needs ../shared/data/{name}")
    return SHARED / name


def tool(name, *arguments):
    if not shutil.which(name):
        pytest.skip(f"needs {name}, as an independent reader")
    result = subprocess.run([name, *map(str, arguments)], capture_output=True, stdin=subprocess.DEVNULL)
    assert result.returncode == 0, result.stderr
    return result.stdout


def ffmpeg(*arguments):
    return tool("ffmpeg", "-v", "error", "-y", *arguments)


def probe(path, *arguments):
    return json.loads(tool("ffprobe", "-v", "error", "-of", "json", *arguments, path))


def streams(path, kind):
    return probe(path, "-show_streams", "-select_streams", kind)["streams"]


def frame_times(path):
    frames = probe(path, "-select_streams", "v:0", "-show_entries", "frame=best_effort_timestamp_time")["frames"]
    return np.array([float(frame["best_effort_timestamp_time"]) for frame in frames])


def packets(path, stream):
    """(time, hash) of each."""
    rows = probe(path, "-select_streams", stream, "-show_packets", "-show_data_hash", "md5")["packets"]
    return [(float(row["pts_time"]), row["data_hash"]) for row in rows]


def shown_frames(path, width=144, height=112):
    """As a player shows them, in grey."""
    raw = ffmpeg(
        "-i", path, "-fps_mode", "passthrough", "-s", f"{width}x{height}", "-pix_fmt", "gray", "-f", "rawvideo", "-"
    )
    return np.frombuffer(raw, np.uint8).reshape(-1, height, width).astype(int)


def tags(path):
    return json.loads(tool("exiftool", "-json", "-n", "-a", path))[0]


def run_mien(*arguments, **options):
    return subprocess.run(
        [*MIEN, *map(str, arguments)], capture_output=True, encoding="utf-8", errors="replace", **options
    )


def landmarks(source):
    return next(mien.detect(source)).faces[0].landmarks


def state(path):
    return mien.inspect(path)["credentials"]["state"]


def flat_model(path, gain=0.0, level=120.0, **card_fields):
    """A stand-in for a swap, whose work is plain to see: it paints each face `gain` x pixels + `level`."""
    framing = frame_mean_face(64, 1.25, outline=True)
    constants = {"gain": gain, "level": level, "zero": 0.0, "one": 1.0}
    nodes = [
        helper.make_node("Cast", ["pixels"], ["floats"], to=TensorProto.FLOAT),
        helper.make_node("Mul", ["floats", "gain"], ["scaled"]),
        helper.make_node("Add", ["scaled", "level"], ["face"]),
        helper.make_node("ReduceMean", ["floats"], ["grey"], axes=[3], keepdims=0),
        helper.make_node("Mul", ["grey", "zero"], ["nothing"]),
        helper.make_node("Add", ["nothing", "one"], ["alpha"]),
    ]
    graph = helper.make_graph(
        nodes,
        "flat",
        [helper.make_tensor_value_info("pixels", TensorProto.UINT8, ["batch", 64, 64, 3])],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in ("face", "alpha")],
        [numpy_helper.from_array(np.array([value], np.float32), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    fields = {
        "task": "swap",
        "name": "flat",
        "description": "",
        "data": "",
        "licence": "",
        "size": 64,
        "anchors": framing.anchors,
    }
    helper.set_model_props(model, {CARD_KEY: Card(**fields | card_fields).to_json()})
    onnx.save(model, path)
    return path
