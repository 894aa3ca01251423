import subprocess
import sys

import pytest
from support import shared

import mien


@pytest.mark.parametrize(
    ("name", "folder", "score", "low", "high"),
    [
        ("detector", ".", "recall", 1, 1),
        ("mtcnn", ".", "recall", 1, 1),
        ("landmarks", "people", "error %", 0, 1),
        ("identity", "people", "right matches", 1, 1),
        ("mask", "parsed", "overlap", 0.5, 1),
        ("upscaler", "WIDER_val", "gain dB", 1, 5),
    ],
)
def test_the_bundled_models_score_well(name, folder, score, low, high, labelled):
    assert low <= mien.evaluate(name, labelled / folder)[score] <= high


def test_scoring_and_reading_a_run_need_no_pytorch():
    code = "import sys, mien.evaluation.scores, mien.model_files.run_state; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.slow
def test_scores_tell_a_true_swap_from_a_flat_one(face, model, clip, photo):
    good, flat = mien.evaluate(face, clip), mien.evaluate(model, [clip, photo])
    assert good["faces"] == 24 and good["likeness"] == 1 and 0.7 < good["sharpness"] < 1.4 and good["flicker"] > 0
    assert flat["similarity"] < good["similarity"] - 0.3 and flat["sharpness"] < 0.5


@pytest.mark.slow
def test_lips_and_lids_are_scored_on_speech(face):
    scores = mien.evaluate(face, shared("grid/s1/train/bbaz4n.mpg"))
    assert scores["lip following"] > 0.9 and scores["eyelid following"] > 0.6
