"""`mien export`: smaller models that are still ordinary ones, and refusals of those that are not as good."""

import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from onnx import helper
from PIL import Image
from support import ffmpeg, flat_model, landmarks, run_mien
from training_support import painted_by, pointwise, psnr, trained_face

import mien
from mien.exporting.examples import crop_example, run_example
from mien.exporting.graphs import convert_to_mobile, fuse_graph, list_convolutions
from mien.exporting.int8 import list_hidden
from mien.media.canvas import Canvas
from mien.model_files.store import WEIGHTS, load_model


@pytest.fixture(scope="module")
def small_smile(tmp_path_factory):
    result = run_mien("export", "smile", "--json", cwd=(folder := tmp_path_factory.mktemp("export")))
    assert result.returncode == 0, result.stderr
    return folder / "smile-small.onnx", json.loads(result.stdout)


@pytest.mark.slow
def test_an_exported_look_is_small_and_edits_as_its_source_does(small_smile, astronaut):
    path, facts = small_smile
    assert facts["export"]["bytes"] == path.stat().st_size < 1_000_000
    assert facts["export"]["milliseconds"] > 0
    assert facts["difference"]["overall"] > facts["difference"]["limit"]
    face = slice(60, 190), slice(100, 220)
    source, copy = (mien.edit(astronaut, model)[face] for model in ("smile", path))
    assert psnr(source, copy) > max(psnr(source, astronaut[face]) + 12, 40)
    assert "QuantizeLinear" in {node.op_type for node in onnx.load(path).graph.node}
    card, own = mien.inspect(path), mien.inspect("smile")
    assert (card["name"], card["licence"], card["defaults"]) == (own["name"], own["licence"], own["defaults"])
    assert card["training"]["exported from"] == own["sha256"]


@pytest.mark.slow
def test_a_swap_that_takes_landmarks_keeps_its_geometry(astronaut, tmp_path, tmp_path_factory):
    source = trained_face(tmp_path_factory.getbasetemp())
    facts = mien.export(source, tmp_path)
    assert facts["export"]["bytes"] < 0.7 * facts["source"]["bytes"]
    models = [load_model(path) for path in (source, facts["file"])]
    face = crop_example(Canvas.of(astronaut), landmarks(astronaut), models[0].card.framing)
    old, new = (run_example(model, face) for model in models)
    assert np.abs(old["flow"] - new["flow"]).max() < 0.001
    assert not np.array_equal(old["face"], new["face"])
    assert psnr(mien.edit(astronaut, source), mien.edit(astronaut, facts["file"])) > 45


@pytest.mark.slow
def test_the_mobile_format_is_an_ordinary_model(small_smile, astronaut, tmp_path):
    path = mien.export(small_smile[0], tmp_path / "smile.ort", int8=False)["file"]
    assert (tmp_path / "smile.ort").read_bytes()[4:8] == b"ORTM"
    assert mien.inspect(path)["name"] == "smile"
    assert psnr(mien.edit(astronaut, path), mien.edit(astronaut, small_smile[0])) > 55
    with pytest.raises(mien.FileError, match="cannot be taken apart"):
        mien.export(path)


@pytest.mark.slow
def test_a_landmarker_and_an_upscaler_export(astronaut, photo, tmp_path):
    path = mien.export("landmarks", tmp_path, data=photo)["file"]
    points = next(mien.detect(astronaut, landmarker=path)).faces[0].landmarks
    assert np.abs(points - landmarks(astronaut)).max() < 1
    path, small = mien.export("upscaler", tmp_path, mobile=True)["file"], astronaut[::4, ::4].copy()
    assert psnr(mien.upscale(small, model=path), mien.upscale(small)) > 42


@pytest.mark.slow
def test_low_rank_finds_channels_that_repeat_each_other(photo, astronaut, tmp_path):
    widen = np.linalg.qr(np.random.default_rng(0).normal(size=(32, 3)))[0]
    source = painted_by(tmp_path / "wide.onnx", *map(pointwise, (widen, np.eye(32), widen.T[::-1])))
    with pytest.raises(mien.FileError, match="shows 1 faces"):
        mien.export(source, data=photo, low_rank=True)
    ffmpeg("-loop", 1, "-r", 12, "-i", photo, "-t", 4.5, "-pix_fmt", "yuv420p", tmp_path / "clip.mp4")
    facts = mien.export(source, data=tmp_path / "clip.mp4", low_rank=True, int8=False)
    assert facts["source"]["multiply_adds"] == 64 * 64 * 9 * 32 * (3 + 32 + 3)
    assert facts["export"]["multiply_adds"] == 64 * 64 * 32 * (9 * (3 + 4 + 3) + 4)
    assert psnr(mien.edit(astronaut, source), mien.edit(astronaut, tmp_path / "wide-small.onnx")) > 55


@pytest.mark.slow
def test_a_visibly_worse_copy_is_refused_and_nothing_is_replaced(tmp_path):
    # Three loud channels that nothing reads leave the picture only a few of the 256 steps.
    widen = np.vstack([np.eye(3), np.eye(3) * 40])
    source = painted_by(tmp_path / "loud.onnx", *map(pointwise, (widen, np.eye(6), np.eye(6)[:3])))
    (output := tmp_path / "kept.onnx").write_bytes(b"earlier")
    result = run_mien("export", source, "-o", output, "--overwrite")
    assert (result.returncode, result.stdout) == (1, "")
    assert "visibly worse" in result.stderr and "dB" in result.stderr
    assert output.read_bytes() == b"earlier" and len(list(tmp_path.iterdir())) == 2


@pytest.mark.slow
def test_the_convolution_that_suffers_most_is_spared(tmp_path):
    quiet, loud = np.eye(6), np.hstack([np.vstack([np.eye(3), np.eye(3) * 40]), np.zeros((6, 3))])
    source = painted_by(tmp_path / "loud.onnx", *map(pointwise, (quiet[:, :3], quiet, quiet, quiet, loud, quiet[:3])))
    copy = onnx.load(mien.export(source)["file"])
    assert [node.input[1] for node in list_convolutions(copy)] == ["weight0", "weight4", "weight5"]


def test_a_convolution_that_steers_sampling_stays_float(tmp_path):
    weights = [np.ones((*shape, 3, 3)) for shape in ((8, 3), (8, 8), (2, 8), (8, 8), (3, 8))]
    model = onnx.load(painted_by(tmp_path / "warp.onnx", *weights))
    last = next(index for index, node in enumerate(model.graph.node) if "weight3" in node.input)
    model.graph.node[last].input[0] = "warped"
    model.graph.node.insert(last, helper.make_node("GridSample", ["layer2", "grid"], ["warped"]))
    model.graph.node.insert(last, helper.make_node("Transpose", ["layer3"], ["grid"], perm=[0, 2, 3, 1]))
    graph = fuse_graph(model)
    assert {node.input[1] for node in graph.graph.node if node.name in list_hidden(graph)} == {
        "weight1",
        "weight3",
    }


@pytest.mark.parametrize(
    ("model", "options", "error", "words"),
    [
        ("smile", {"low_rank": True}, mien.UsageError, "--data"),
        ("smile", {"int8": False}, mien.UsageError, "choose"),
        ("smile", {"output": "a.txt"}, mien.UsageError, ".onnx"),
        ("smile", {"output": "a.onnx", "mobile": True}, mien.UsageError, ".ort"),
        ("smile", {"output": "own.onnx"}, mien.FileError, "already exists"),
        ("own.onnx", {"output": "own.onnx", "overwrite": True}, mien.FileError, "is an input"),
        ("smile", {"data": "blank.png"}, mien.NoFaceError, "no face"),
        ("mtcnn", {}, mien.FileError, "mtcnn"),
    ],
)
def test_wrong_requests_are_refused(model, options, error, words, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    before = flat_model(tmp_path / "own.onnx").read_bytes()
    Image.new("RGB", (64, 64)).save("blank.png")
    with pytest.raises(error, match=words):
        mien.export(model, **options)
    assert (tmp_path / "own.onnx").read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_the_mobile_format_is_checked_like_any_other(tmp_path):
    def refusal(content):
        (tmp_path / "bad.ort").write_bytes(content)
        with pytest.raises(mien.FileError) as caught:
            load_model(tmp_path / "bad.ort")
        return str(caught.value)

    whole = convert_to_mobile((WEIGHTS / "mask.onnx").read_bytes())
    assert "not a whole" in refusal(whole[:4000])
    assert "custom operators" in refusal(whole.replace(b"com.microsoft", b"com.stranger!"))

    model = onnx.load(flat_model(tmp_path / "flat.onnx"))
    branch = helper.make_graph(
        [helper.make_node("Neg", ["grey"], ["inner"])], "branch", [], [onnx.ValueInfoProto(name="inner")]
    )
    model.graph.node.extend(
        [
            helper.make_node("ReduceMax", ["grey"], ["most"], keepdims=0),
            helper.make_node("Cast", ["most"], ["lit"], to=onnx.TensorProto.BOOL),
            helper.make_node("If", ["lit"], ["detail"], then_branch=branch, else_branch=branch),
        ]
    )
    model.graph.output.append(onnx.ValueInfoProto(name="detail"))
    assert "loops" in refusal(convert_to_mobile(model.SerializeToString()))


def test_export_needs_no_pytorch():
    code = "import sys, mien.exporting.job; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
