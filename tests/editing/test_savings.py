"""Work that is spared, or done in a cheaper way, gives what the plain way would."""

import cv2
import numpy as np
import pytest
from support import landmarks

import mien
from mien.analysis.analyser import FaceAnalyser
from mien.analysis.track import track_faces
from mien.core.face import Face, fit_box
from mien.core.geometry import apply_flow, invert, invert_flow, square_crop, translation, warp, warp_layer
from mien.editing.edits import load_edits
from mien.editing.renderer import EditRenderer
from mien.media.canvas import Canvas, Frame
from mien.model_files.session import Model


@pytest.fixture
def seen(monkeypatch):
    """The task of the model, for each crop that one is given."""
    tasks, run = [], Model.__call__

    def counted(model, pixels, **others):
        tasks.extend([model.card.task] * len(pixels))
        return run(model, pixels, **others)

    monkeypatch.setattr(Model, "__call__", counted)
    return tasks


@pytest.mark.parametrize("sharp", [False, True])
@pytest.mark.parametrize("side", [170, 330, 1200])
def test_stretching_lands_where_warping_does(side, sharp, astronaut):
    layer = cv2.GaussianBlur(astronaut[64:192, 96:224], (0, 0), 1.5).astype(np.float32)
    matrix = invert(square_crop(np.array([150.3, 99.6]), side, 0.3, 128))
    quick, plain = (resample(layer, matrix, (301, 203), sharp=sharp) for resample in (warp_layer, warp))
    assert np.abs(quick - plain).mean() < 0.6


def test_a_flow_can_be_undone():
    flow = cv2.resize(np.random.default_rng(0).normal(0, 2, (6, 6, 2)).astype(np.float32), (128, 128))
    back = invert_flow(flow)
    assert np.abs(back + apply_flow(flow, back)).max() < 0.05


def test_strips_leave_no_seams(astronaut, monkeypatch):
    large = cv2.resize(astronaut, None, fx=4, fy=4)
    monkeypatch.setattr("mien.media.canvas.STRIP_SAMPLES", 2**30)
    whole = mien.edit(large, "smile")
    monkeypatch.setattr("mien.media.canvas.STRIP_SAMPLES", 1)
    assert np.abs(mien.edit(large, "smile").astype(int) - whole).max() <= 2


def test_a_still_face_shares_its_patch_but_not_once_a_hand_comes(astronaut, seen):
    renderer, points = EditRenderer(load_edits(["older"], [1]), FaceAnalyser()), landmarks(astronaut)
    pictures = [(astronaut + each).clip(0, 255) for each in np.random.default_rng(0).normal(0, 2, (4, 256, 320, 3))]
    pictures[3][130:160, 120:160] = 40, 60, 200

    def edited(pictures):
        copies, face = [each.astype(np.uint8) for each in pictures], Face(fit_box(points), 1, points)
        renderer.render([(Canvas.of(each), face, [0]) for each in copies])
        return [each[70:170, 110:210] for each in copies]

    seen.clear()
    together = edited(pictures)
    assert seen.count("look") == 2
    apart = [edited([each])[0] for each in pictures]
    assert min(map(cv2.PSNR, together, apart)) > 45 and np.array_equal(together[3], apart[3])


@pytest.mark.parametrize("shifts", [np.arange(18) * 0.03, np.arange(18) // 2 * 2.0], ids=["creeping", "repeated"])
def test_a_face_that_hardly_changes_is_measured_less_often_and_as_truly(shifts, astronaut, seen, monkeypatch):
    def places():
        seen.clear()
        frames = (Frame(Canvas.of(warp(astronaut, translation(each, 0), (320, 256), sharp=True))) for each in shifts)
        return np.array([faces[0].landmarks for _, faces in track_faces(frames, FaceAnalyser())]), seen.count(
            "landmarks"
        )

    spared, few = places()
    monkeypatch.setattr("mien.analysis.track.LONGEST_REST", 0)
    measured, many = places()
    assert few < many * 0.8 and np.linalg.norm(spared - measured, axis=2).mean() < 0.1


@pytest.mark.parametrize("step", [3, 4, 6])
def test_a_face_that_the_crop_keeps_pace_with_is_not_taken_for_still(step, astronaut, monkeypatch):
    monkeypatch.setattr("mien.analysis.track.STILL", 30)  # or it would happen only now and then
    shifts = np.arange(-8, 8) * step
    frames = (Frame(Canvas.of(np.roll(astronaut, each, 1))) for each in shifts)
    places = np.array([faces[0].landmarks[:, 0].mean() for _, faces in track_faces(frames, FaceAnalyser())])
    assert np.ptp(places - shifts) < 1


def test_an_empty_room_is_searched_again_only_when_a_small_face_enters(astronaut, seen):
    room = cv2.resize(astronaut[:60, :60], (512, 288))
    entered = room.copy()
    entered[100:164, 200:280] = cv2.resize(astronaut, (80, 64), interpolation=cv2.INTER_AREA)

    def counts(pictures):
        seen.clear()
        return [len(faces) for _, faces in track_faces((Frame(Canvas.of(each)) for each in pictures), FaceAnalyser())]

    FaceAnalyser().detector(Canvas.of(room), 512)
    one_search = len(seen)
    assert counts([room] * 60) == [0] * 60 and len(seen) == one_search
    assert counts([room] * 30 + [entered] * 30) == [0] * 30 + [1] * 30
