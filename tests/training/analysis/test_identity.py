import numpy as np
import pytest
import torch
from support import landmarks
from training_support import MOMENT

import mien
from mien.core.geometry import warp
from mien.training.analysis import dlib_teacher, identity


@pytest.fixture(scope="module")
def teacher():
    try:
        return dlib_teacher.DlibTeacher()
    except mien.MienError:
        pytest.skip("needs dlib's weights, from face_recognition_models")


def test_the_teacher_gives_what_dlib_gives(teacher, astronaut):
    recogniser = pytest.importorskip("dlib").face_recognition_model_v1(str(dlib_teacher.find_weights()))
    chip = warp(astronaut, dlib_teacher.FRAMING.matrix(points := landmarks(astronaut)), (150, 150))
    assert teacher.embed(astronaut, points) == pytest.approx(list(recogniser.compute_face_descriptor(chip)), abs=1e-4)


def test_whitening_parts_a_group_that_the_teacher_crowds_together():
    rng = np.random.default_rng(0)
    people = rng.normal(0, 1, (600, 128))
    people[:300, 0] += 40
    embeddings = torch.as_tensor(people.repeat(2, axis=0) + rng.normal(0, 0.3, (1200, 128))).float()
    photos, centres = identity.whiten(embeddings, labels := torch.arange(1200) // 2)
    assert torch.cosine_similarity(embeddings[0], embeddings[2], 0) > 0.8
    assert (centres[:300] @ centres[:300].T).triu(1).max() < 0.5 and (photos * centres[labels]).sum(1).min() > 0.9


@pytest.mark.slow
def test_a_taught_model_credits_its_teacher(teacher, labelled, tmp_path):
    (model,) = mien.train("identity", labelled / "people", output=tmp_path, minutes=MOMENT, tuning={"teacher": 1})
    assert "model-labelled by dlib" in mien.inspect(model)["data"]
