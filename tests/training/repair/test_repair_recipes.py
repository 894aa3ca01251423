import pytest
from training_support import MOMENT

import mien

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("recipe", ["restore", "blender", "upscaler"])
def test_the_recipes_that_repair_start_by_doing_no_harm(recipe, portraits, tmp_path):
    (model,) = mien.train(recipe, *portraits, output=tmp_path, minutes=MOMENT)
    card = mien.inspect(model)
    assert card["task"] == recipe and abs(card["scores"]["held-out gain, dB"]) < 0.5
