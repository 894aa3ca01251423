"""The bundled looks and `restore`, on real faces."""

import cv2
import numpy as np
import pytest
from PIL import Image
from support import frame_times, landmarks, run_mien, shared, shown_frames, state

import mien
from mien.analysis.analyser import FaceAnalyser
from mien.core.face import Face, measure_eyes
from mien.editing.edits import load_edits
from mien.media.canvas import Canvas

LOOKS = ("smile", "neutral", "older", "younger", "feminine", "masculine")


def mouth_width(picture):
    points = landmarks(picture)
    return np.linalg.norm(points[48] - points[54]) / measure_eyes(points)


def cheek_colour(picture):
    points = landmarks(picture)
    x, y = points[[2, 41, 31]].mean(axis=0).astype(int)
    reach = int(measure_eyes(points) / 10)
    cheek = picture[y - reach : y + reach, x - reach : x + reach]
    return cv2.cvtColor(cheek / np.float32(255), cv2.COLOR_RGB2LAB).mean(axis=(0, 1))


def test_smile_widens_a_mouth_by_its_strength_and_neutral_narrows_one(hopper, astronaut):
    widths = [mouth_width(mien.edit(hopper, "smile", strength=strength)) for strength in (0.5, 1, 1.6)]
    assert mouth_width(hopper) < widths[0] < widths[1] < widths[2] and widths[1] > mouth_width(hopper) * 1.04
    assert mouth_width(mien.edit(astronaut, "neutral")) < mouth_width(astronaut) * 0.96


@pytest.mark.parametrize("look", LOOKS)
def test_a_look_keeps_the_person_their_skin_tone_and_the_background(look, astronaut):
    edited, analyser = mien.edit(astronaut, look), FaceAnalyser()
    assert np.abs(edited.astype(int) - astronaut)[90:160, 130:190].mean() > 2
    assert np.array_equal(edited[:, :80], astronaut[:, :80])
    assert np.linalg.norm(cheek_colour(edited) - cheek_colour(astronaut)) < 5
    assert analyser.embedder.same_person(
        *(analyser.embedder(Canvas.of(each), landmarks(each)) for each in (edited, astronaut))
    )


def test_a_chain_keeps_detail_far_finer_than_its_crop():
    photo = np.array(Image.open(shared("london/neutral/001_03.jpg")))
    pores = [
        cv2.Laplacian(each[600:950, 480:860, 1], cv2.CV_32F).std()
        for each in (photo, mien.edit(photo, ["older", "smile"]))
    ]
    assert 0.7 < pores[1] / pores[0] < 1.5


@pytest.mark.slow
def test_each_model_of_a_chain_takes_its_own_strength(hopper, photo):
    assert np.array_equal(mien.edit(hopper, "older", strength=0), hopper)
    only_smile = mien.edit(hopper, ["older", "smile"], strength=[0, 1]).astype(int)
    assert np.abs(only_smile - mien.edit(hopper, "smile")).max() <= 1
    assert run_mien("edit", photo, "--with", "smile", "--strength", 1, "--strength", 1).returncode == 2


def test_a_chain_pasted_once_is_what_its_steps_would_give(hopper):
    chained = mien.edit(hopper, ["masculine", "smile"])
    assert np.abs(landmarks(chained) - landmarks(mien.edit(mien.edit(hopper, "masculine"), "smile"))).mean() < 0.8


def test_a_look_fades_out_toward_a_profile(astronaut):
    (edit,), front = load_edits(["smile"], [1]), landmarks(astronaut)
    fitness = []
    for turn in np.linspace(0, 1, 100):
        points = (front - front[27]) * [np.sqrt(1 - turn**2), 1]
        points[:17, 0] -= turn * 35  # the outline lies behind the features
        points[30, 0] += turn * 15
        fitness.append(edit.fitness(Face(np.zeros(4), 1, points)))
    assert fitness[0] == 1 and fitness[-1] == 0 and np.abs(np.diff(fitness)).max() < 0.35


def test_a_look_keeps_sixteen_bits(astronaut):
    deep = astronaut.astype(np.uint16) * 256 + 77
    edited = mien.edit(deep, "smile")
    assert np.abs(edited / 257 - mien.edit(astronaut, "smile")).mean() < 1
    assert len(np.unique(edited[90:160, 130:190])) > 2000


@pytest.mark.slow
def test_looks_work_on_video(clip, tmp_path):
    output = mien.edit(clip, ["older", "smile"], tmp_path / "out.mp4")
    assert np.abs(shown_frames(output) - shown_frames(clip)).max(axis=(1, 2)).min() > 15
    assert np.array_equal(frame_times(output), frame_times(clip)) and state(output) == "Valid"


def test_restore_brings_a_worn_face_nearer_to_the_sharp_one(hopper, tmp_path):
    Image.fromarray(cv2.GaussianBlur(hopper, (0, 0), 1.3)).save(worn := tmp_path / "worn.jpg", quality=40)
    before, after = (np.array(Image.open(path))[70:160, 95:170] for path in (worn, mien.edit(worn, "restore")))
    assert cv2.PSNR(after, hopper[70:160, 95:170]) > cv2.PSNR(before, hopper[70:160, 95:170]) + 0.5
