"""The bundled looks and `restore` on real faces, and learning a look."""

import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from support import frame_times, landmarks, run_mien, shared, shown_frames, state

import mien
from mien.analysis.analyser import FaceAnalyser
from mien.core.face import Face, eye_distance
from mien.datasets.attributes import split_by
from mien.editing.edits import load_edits
from mien.media.canvas import Canvas
from mien.training.critics import patch_critic
from mien.training.reference.cyclegan_net import generator

LOOKS = ("smile", "neutral", "older", "younger", "feminine", "masculine")


def mouth_width(picture):
    points = landmarks(picture)
    return np.linalg.norm(points[48] - points[54]) / eye_distance(points)


def cheek_colour(picture):
    points = landmarks(picture)
    x, y = points[[2, 41, 31]].mean(axis=0).astype(int)
    reach = int(eye_distance(points) / 10)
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
    for turn in np.linspace(0, 0.98, 100):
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


def test_looks_work_on_video(clip, tmp_path):
    output = mien.edit(clip, ["older", "smile"], tmp_path / "out.mp4")
    assert np.abs(shown_frames(output) - shown_frames(clip)).max(axis=(1, 2)).min() > 15
    assert np.array_equal(frame_times(output), frame_times(clip)) and state(output) == "Valid"


def test_restore_brings_a_worn_face_nearer_to_the_sharp_one(hopper, tmp_path):
    Image.fromarray(cv2.GaussianBlur(hopper, (0, 0), 1.3)).save(worn := tmp_path / "worn.jpg", quality=40)
    before, after = (np.array(Image.open(path))[70:160, 95:170] for path in (worn, mien.edit(worn, "restore")))
    assert cv2.PSNR(after, hopper[70:160, 95:170]) > cv2.PSNR(before, hopper[70:160, 95:170]) + 0.5


@pytest.fixture(scope="module")
def sets(astronaut, hopper, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sets")
    for name, picture in (("a", astronaut), ("b", hopper)):
        (folder / name).mkdir()
        Image.fromarray(picture).save(folder / name / f"{name} 1.png")
    return folder


TABLES = {
    "list.txt": "2\nHat Male\na.jpg -1  1\nb.jpg  1  1\nc.jpg 1 -1\nabsent.jpg 1 1\n",
    "excel.csv": "file;Hat;Male\na.jpg;no;yes\nb.jpg;yes;yes\n;;\nc.jpg;yes;no\n",
    "list.CSV": 'image_id,"Hat",Male\na.jpg,0,1\n"b.jpg", TRUE,1\n\nc.jpg,1,0\n',
}


@pytest.mark.parametrize("name", TABLES)
@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_a_table_splits_photos_that_are_otherwise_alike(name, saved, tmp_path):
    for stem in "abc":
        (tmp_path / f"{stem}.png").touch()
    (table := tmp_path / name).write_bytes(saved(TABLES[name]))
    assert split_by(tmp_path, table, "hat") == ([tmp_path / "a.png"], [tmp_path / "b.png"])
    with pytest.raises(mien.FileError, match=r"no column 'Cap'.*Hat, Male"):
        split_by(tmp_path, table, "Cap")
    table.write_bytes(saved(TABLES[name].replace("c.jpg", "c.jpg ;x,x")))
    with pytest.raises(mien.FileError, match="line 5"):
        split_by(tmp_path, table, "Hat")


@pytest.mark.parametrize(
    ("method", "preview_wh"),
    [({}, (1280, 512)), ({"arch": "cyclegan", "tuning": {"identity": 0, "pixel-identity": 5}}, (512, 256))],
)
def test_a_look_is_learned_both_ways_and_resumes(method, preview_wh, sets, astronaut, tmp_path):
    for _ in range(2):
        models = mien.train("look", sets / "a", sets / "b", output=tmp_path, minutes=0.001, names=("x", "y"), **method)
    assert [mien.inspect(each)["name"] for each in models] == ["x", "y"]
    assert all(not np.array_equal(mien.edit(astronaut, each, strength=2), astronaut) for each in models)
    previews = sorted((tmp_path / "previews").iterdir())
    assert len(previews) == 3 and Image.open(previews[-1]).size == preview_wh


def test_an_unknown_setting_is_refused_by_name(sets, tmp_path):
    result = run_mien("train", "look", sets / "a", sets / "b", "-o", tmp_path, "--arch", "cyclegan", "--set", "x=1")
    assert result.returncode == 2 and "cycle, identity" in result.stderr


def test_cyclegans_networks_are_the_papers():
    layers = [(3, 32, 7), (32, 64, 3), (64, 128, 3), *[(128, 128, 3)] * 18, (128, 64, 3), (64, 32, 3), (32, 3, 7)]
    net = generator()
    assert sum(each.numel() for each in net.parameters()) == sum((a * k * k + 1) * b for a, b, k in layers)
    assert net(torch.zeros(1, 3, 32, 32)).shape == (1, 3, 32, 32)
    critic = torch.nn.Sequential(*(each for each in patch_critic() if isinstance(each, torch.nn.Conv2d)))
    critic(picture := torch.zeros(1, 3, 128, 128, requires_grad=True))[0, 0, 7, 7].backward()
    assert picture.grad[0, 0].any(0).sum() == 70
