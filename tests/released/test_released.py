"""What earlier releases wrote still opens and resumes. README.md says how the files were made."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import landmarks, run_mien
from training_support import MOMENT

import mien
from mien.datasets.gallery import read_gallery
from mien.model_files.card import parse_card
from mien.model_files.run_state import read_state
from mien.model_files.store import load_model
from mien.web.runs import command
from mien.web.storage import RUNS, Storage

FORMAT_1, FORMAT_2 = "47d506b", "548de7a"
OLD_LIMITS = {"format": 2, "defaults": {"least_yaw": -28.5, "most_yaw": 10, "furthest_yaw": 37, "most_pitch": 30}}
A, B = "people/a/a1.jpg", "people/b/b1.jpg"


@pytest.fixture
def unpack(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda commit: shutil.unpack_archive(Path(__file__).with_name(f"{commit}.tar.xz"), filter="data")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("commit", "folder", "arguments", "options"),
    [
        (FORMAT_1, "nose", ("landmarks", "people"), {"arch": "nose"}),
        (FORMAT_1, "look", ("look", A, B), {}),
        (FORMAT_1, "swap", ("swap", A, B), {}),
        (FORMAT_2, "nose", ("landmarks", "people"), {"arch": "nose"}),
        (FORMAT_2, "look", ("look", A, B), {}),
        (FORMAT_2, "base", ("base", "people"), {"tuning": {"perceptual": 0}}),
        (FORMAT_2, "student", ("distill", "upscaler", A), {"tuning": {"width": 0.25}}),
    ],
)
def test_a_run_resumes_by_its_own_command(commit, folder, arguments, options, unpack, caplog):
    unpack(commit)
    before = read_state(Path(folder))
    model, *_ = mien.train(*arguments, output=folder, minutes=MOMENT, **options)
    after = read_state(Path(folder))
    assert after.step == before.step + 1 and after.history[:-1] == before.history and "diverged" not in caplog.text
    assert ("--arch lean" in mien.inspect(model)["training"]["command"]) == (folder == "swap")


@pytest.mark.slow
def test_a_web_run_continues(unpack):
    unpack(FORMAT_2)
    (entry,) = Storage(Path("web")).visitor("visitor").entries(RUNS)
    result = run_mien(*command(entry, MOMENT))
    assert result.returncode == 0 and read_state(entry / "out").step == 2, result.stderr


def test_old_limits_of_yaw_become_true_degrees_once():
    card = parse_card(json.dumps(json.loads(load_model("smile").card.to_json()) | OLD_LIMITS))
    assert card.defaults == {"least_yaw": -41, "most_yaw": 10, "furthest_yaw": 78, "most_pitch": 30}
    assert parse_card(card.to_json()) == card and load_model("smile").card.defaults["furthest_yaw"] == 78


@pytest.mark.parametrize("commit", [FORMAT_1, FORMAT_2])
def test_a_swap_still_changes_its_own_person_only(commit, unpack):
    unpack(commit)
    (model,) = Path().rglob("a-to-b.onnx")
    assert np.abs(mien.edit(photo := np.array(Image.open(A)), model).astype(int) - photo)[90:160, 130:190].mean() > 3
    with pytest.raises(mien.NoFaceError):
        mien.edit(np.array(Image.open(B)), model)


@pytest.mark.parametrize("commit", [FORMAT_1, FORMAT_2])
def test_a_landmarker_still_places_its_point(commit, unpack):
    unpack(commit)
    assert next(iter(mien.detect(A, landmarker="nose/model.onnx"))).faces[0].landmarks[0] == pytest.approx(
        landmarks(A)[30], abs=15
    )


@pytest.mark.parametrize("commit", [FORMAT_1, FORMAT_2])
def test_a_face_file_still_says_where_to_edit(commit, unpack):
    unpack(commit)
    mien.edit(A, "smile", "from-file.png", faces="faces.jsonl")
    mien.edit(A, "smile", "found.png")
    source, from_file, found = (np.array(Image.open(path), int) for path in (A, "from-file.png", "found.png"))
    assert np.abs(from_file - found).mean() < np.abs(source - found).mean() / 2


def test_packed_faces_still_open(unpack):
    unpack(FORMAT_2)
    gallery = read_gallery(Path("base/faces.npz"))
    assert gallery.people.tolist() == [0, 0, 1, 1] and gallery.masks.shape == (4, 64, 64)
    assert np.abs(landmarks(np.pad(gallery.crops[0], ((32, 32), (32, 32), (0, 0)))) - 32 - gallery.points[0]).mean() < 2
