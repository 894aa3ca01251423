"""What the editor does with each input, output and default that an edit model may have."""

import cv2
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from PIL import Image
from support import ffmpeg, flat_model, landmarks, shown_frames

import mien
from mien.analysis.analyser import FaceAnalyser
from mien.core.face import estimate_pose
from mien.core.geometry import transform
from mien.editing.blend import apply_swap
from mien.editing.edits import Edit, load_edits
from mien.media.canvas import Canvas

SIZE = 64
MIDDLE = np.s_[105:145, 145:175]  # of the astronaut's face
STRIPES = np.tile(np.repeat([0.2, -0.2], 2), (4 * SIZE, SIZE))  # one pair to each pixel of the crop


def stand_in(path, layers, **card_fields):
    """A flat model that also gives each of `layers`, whatever the face. A layer named `face` replaces its own."""
    model = onnx.load(flat_model(path, **card_fields))
    graph = model.graph
    graph.node[2].output[0] = "unused" if "face" in layers else "face"
    graph.node.append(helper.make_node("ReduceMean", ["nothing"], ["zeros3"], axes=[1, 2]))
    graph.node.append(helper.make_node("ReduceMean", ["scaled"], ["zeros4"], axes=[1, 2, 3]))
    for name, layer in layers.items():
        graph.initializer.append(numpy_helper.from_array(layer[None].astype(np.float32), f"own {name}"))
        graph.node.append(helper.make_node("Add", [f"own {name}", f"zeros{layer.ndim + 1}"], [name]))
        if name != "face":
            graph.output.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, None))
    onnx.save(model, path)
    return path


@pytest.fixture
def unsoftened(monkeypatch):
    """Patterns are unlike any face, so matching their focus to the photo's would blur them away."""
    monkeypatch.setattr("mien.editing.blend.SOFTER_BY_NATURE", np.inf)


def enlarged(picture, times):
    larger = cv2.resize(picture, None, fx=times, fy=times, interpolation=cv2.INTER_CUBIC)
    return larger, np.s_[105 * times : 145 * times, 145 * times : 175 * times]


def test_a_model_that_takes_points_gets_the_landmarks_in_its_crop(astronaut, tmp_path):
    model = onnx.load(path := flat_model(tmp_path / "points.onnx"))
    graph = model.graph
    graph.input.append(helper.make_tensor_value_info("points", TensorProto.FLOAT, ["batch", 68, 2]))
    graph.initializer.append(numpy_helper.from_array(np.array([1]), "axis"))
    graph.node.insert(0, helper.make_node("ReduceMax", ["points"], ["furthest"], axes=[1, 2]))
    graph.node.insert(1, helper.make_node("Unsqueeze", ["furthest", "axis"], ["told"]))
    graph.node[4].input[1] = "told"
    onnx.save(model, path)
    points = landmarks(astronaut)
    furthest = transform(load_edits([path], [1])[0].framing.matrix(points), points).max()
    assert np.median(mien.edit(astronaut, path, color="none")[MIDDLE]) == pytest.approx(furthest, abs=1)


def test_a_swap_is_clipped_only_after_it_takes_the_light(astronaut, tmp_path):
    bars = np.broadcast_to(np.tile(np.repeat([300, 400], 4), 8)[:, None], (SIZE, SIZE, 3))
    middle = mien.edit(astronaut, stand_in(tmp_path / "a.onnx", {"face": bars, "detail": np.zeros((SIZE, SIZE))}))[
        MIDDLE
    ]
    assert middle.mean() == pytest.approx(astronaut[MIDDLE].mean(), abs=15)
    assert np.ptp(middle[..., 1].mean(axis=0)) > 35


def test_detail_keeps_the_pictures_own_where_it_is_one(astronaut, tmp_path):
    picture, middle = enlarged(astronaut, 3)
    picture[:, ::2] = picture[:, ::2] * 0.85
    lines = [
        np.abs(np.diff(mien.edit(picture, path)[middle].astype(int), axis=1)).mean()
        for path in (stand_in(tmp_path / f"{each}.onnx", {"detail": np.full((SIZE, SIZE), each)}) for each in (0, 1))
    ]
    assert lines[1] > 20 and lines[0] < lines[1] / 3


def test_a_flow_does_not_blur_the_new_face(astronaut, tmp_path, unsoftened):
    bars = np.broadcast_to(120 + 60 * np.sin(np.arange(SIZE) * np.pi / 2.5)[:, None], (SIZE, SIZE, 3))
    layers = {"face": bars, "flow": np.full((SIZE, SIZE, 2), 0.5)}
    still, moving = (
        mien.edit(astronaut, stand_in(tmp_path / "a.onnx", each), color="none")[MIDDLE].astype(int)
        for each in ({"face": bars}, layers)
    )
    assert np.abs(still - moving).mean() > 5 and moving.std() > still.std() * 0.95


@pytest.mark.slow
def test_fine_detail_shows_on_a_large_face_by_strength_and_through_a_chain(astronaut, tmp_path, unsoftened):
    plain, fine = flat_model(tmp_path / "plain.onnx"), stand_in(tmp_path / "fine.onnx", {"fine": STRIPES})
    picture, middle = enlarged(astronaut, 4)

    def added(picture, middle, *after, **options):
        with_it, without = (mien.edit(picture, [each, *after], color="none", **options) for each in (fine, plain))
        assert np.array_equal(with_it[:, :30], picture[:, :30])
        return (with_it[middle].astype(int) - without[middle]).std()

    whole = added(picture, middle)
    assert 120 * 0.2 * 0.7 < whole < 120 * 0.2 * 1.2
    assert added(picture, middle, strength=0.5) == pytest.approx(whole / 2, rel=0.3)
    assert whole * 0.5 < added(picture, middle, "smile") < whole * 1.3
    assert added(picture, middle, plain) < 1
    assert added(cv2.resize(astronaut, None, fx=0.4, fy=0.4), np.s_[:]) == 0


def test_fine_detail_moves_with_the_flow(astronaut, tmp_path, unsoftened):
    picture, middle = enlarged(astronaut, 4)
    still, moving = (
        mien.edit(picture, stand_in(tmp_path / "a.onnx", {"fine": STRIPES} | more), color="none")[middle].ravel()
        for more in ({}, {"flow": np.full((SIZE, SIZE, 2), 0.5)})
    )
    assert np.corrcoef(still, moving)[0, 1] < -0.8


@pytest.mark.parametrize("shape", [(100, 100), (128, 256), (128, 128, 3)])
def test_a_fine_layer_of_the_wrong_shape_is_refused(shape, astronaut, tmp_path):
    with pytest.raises(mien.FileError, match="does not give"):
        mien.edit(astronaut, stand_in(tmp_path / "a.onnx", {"fine": np.zeros(shape)}))


@pytest.mark.parametrize("limit", ["least_yaw", "most_yaw", "least_pitch", "most_pitch"])
def test_an_edit_fades_past_each_limit_of_pose(limit, astronaut, tmp_path, monkeypatch):
    end, axis = limit.split("_")

    def change(past):
        degrees = estimate_pose(landmarks(astronaut))[axis] + (past if end == "least" else -past)
        edited = mien.edit(astronaut, flat_model(tmp_path / "a.onnx", defaults={limit: degrees}))
        return np.abs(edited.astype(int) - astronaut).sum()

    assert change(0) == pytest.approx(change(-20), rel=0.001)
    assert change(3.5) == pytest.approx(change(0) / 2, rel=0.1)
    monkeypatch.setattr(Edit, "__call__", lambda *_: pytest.fail("a faded edit ran"))
    with pytest.raises(mien.NoFaceError, match="too far turned"):
        change(8)


@pytest.fixture(scope="module")
def anyone(tmp_path_factory):
    return flat_model(tmp_path_factory.mktemp("anyone") / "anyone.onnx", defaults={"anyone": 1})


def test_a_face_for_anyone_asks_whom_in_a_photo_of_two(anyone, astronaut, hopper, photo):
    assert not np.array_equal(mien.edit(hopper, anyone), hopper)
    both = np.hstack([astronaut, hopper])
    with pytest.raises(mien.FileError, match=r"several people.*--only.*--all"):
        mien.edit(both, anyone)
    assert (mien.edit(both, anyone, all_faces=True) != both)[:, 320:].any()
    differs = mien.edit(both, anyone, only=photo) != both
    assert differs[:, :320].any() and not differs[:, 320:].any()


@pytest.mark.slow
def test_a_face_for_anyone_tells_a_return_from_a_newcomer(anyone, astronaut, hopper, tmp_path):
    def clip(name, last):
        (folder := tmp_path / name).mkdir()
        for number, picture in enumerate([astronaut[:, 32:288]] * 4 + [hopper * 0] * 20 + [last] * 4):
            Image.fromarray(picture).save(folder / f"{number}.bmp")
        ffmpeg("-i", folder / "%d.bmp", "-pix_fmt", "yuv420p", path := tmp_path / f"{name}.mp4")
        return path

    returning = clip("returning", astronaut[:, 288:32:-1])
    assert len({face.track for found in mien.detect(returning) for face in found.faces}) == 2
    differences = np.abs(shown_frames(mien.edit(returning, anyone)) - shown_frames(returning)).max(axis=(1, 2))
    assert differences[[0, -1]].min() > 30
    with pytest.raises(mien.FileError, match="several people"):
        mien.edit(clip("newcomer", hopper), anyone, tmp_path / "out" / "a.mp4")
    assert not list((tmp_path / "out").iterdir())


def test_a_preview_is_what_the_editor_pastes(astronaut, tmp_path):
    path = stand_in(tmp_path / "a.onnx", {"flow": np.full((SIZE, SIZE, 2), 1.5)})
    (edit,), points, canvas = load_edits([path], [1]), landmarks(astronaut), Canvas.of(astronaut)
    matrix = edit.framing.matrix(points)
    before, after = (
        each.crop(matrix, (SIZE, SIZE), sharp=True) for each in (canvas, Canvas.of(mien.edit(astronaut, path)))
    )
    (patch,) = edit(before[None], transform(matrix, points)[None])
    preview = apply_swap(patch, before, FaceAnalyser().masker(canvas, points, edit.framing))
    assert cv2.PSNR(preview, after) > max(33, cv2.PSNR(before, after) + 10)
