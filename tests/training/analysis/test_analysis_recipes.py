import pytest
from training_support import MOMENT

import mien
from mien.training.analysis.detector import DetectorRecipe

pytestmark = pytest.mark.slow


def test_a_detector_learns_to_find_its_face(labelled, tmp_path, monkeypatch):
    monkeypatch.setattr(DetectorRecipe, "batch_size", 9)
    (untrained,) = mien.train("detector", labelled, output=tmp_path / "untrained", minutes=MOMENT)
    monkeypatch.setattr(DetectorRecipe, "total_steps", 100)
    (trained,) = mien.train("detector", labelled, output=tmp_path / "trained")
    before, after = (mien.evaluate(model, labelled) for model in (untrained, trained))
    assert (before["recall"], after["recall"], after["precision"]) == (0, 1, 1)


@pytest.mark.parametrize(
    ("recipe", "folder", "score"),
    [
        ("mtcnn", ".", "recall"),
        ("landmarks", "people", "error %"),
        ("identity", "people", "right matches"),
        ("mask", "parsed", "overlap"),
    ],
)
def test_each_recipe_writes_a_model_that_can_be_scored(recipe, folder, score, labelled, tmp_path):
    (model,) = mien.train(recipe, labelled / folder, output=tmp_path, minutes=MOMENT)
    assert mien.inspect(model)["name"] == recipe and score in mien.evaluate(model, labelled / folder)
