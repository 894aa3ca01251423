import cv2
import numpy as np
import onnx
import pytest
import torch
from PIL import Image
from support import landmarks, shared
from training_support import MOMENT

import mien
from mien.analysis.analyser import FaceAnalyser
from mien.core.face import LEFT_EYE, RIGHT_EYE
from mien.evaluation.swaps import embed_features
from mien.media.canvas import Canvas
from mien.model_files.run_state import read_state
from mien.training.swap.guides import SNUG
from mien.training.swap.losses import apply_mask, cycle_loss, style_loss
from mien.training.swap.original_net import OriginalNet
from mien.training.warps import CELLS, fit_flow, make_grid


def saved(picture, path):
    Image.fromarray(picture).save(path)
    return path


def identity(picture):
    return embed_features([(Canvas.of(picture), landmarks(picture))], FaceAnalyser())[0]


def doubled(picture, times=2):
    return cv2.resize(picture, None, fx=times, fy=times, interpolation=cv2.INTER_CUBIC)


@pytest.fixture(scope="module")
def stranger(astronaut):
    """Her face on nobody's in particular: mirrored, darker and lit from one side."""
    return (astronaut[:, ::-1] * np.linspace(0.1, 1.1, 320)[:, None]).clip(0, 255).astype(np.uint8)


@pytest.mark.slow
def test_one_photo_gives_a_face_that_suits_anyone(face, astronaut):
    bare = np.array(Image.open(shared("imm/21-2m.jpg")))
    her, before, after = map(identity, (astronaut, bare, mien.edit(bare, face)))
    assert after @ her > before @ her + 0.1


@pytest.mark.slow
def test_several_people_need_a_choice(face, astronaut, hopper, tmp_path):
    both = np.hstack([astronaut, hopper])
    with pytest.raises(mien.FileError, match=r"--only.*--all"):
        mien.edit(both, face)
    result = mien.edit(both, face, only=saved(hopper, tmp_path / "hopper.png"))
    assert np.array_equal(result[:, :320], astronaut) and not np.array_equal(result[:, 320:], hopper)


@pytest.mark.slow
def test_a_strong_expression_is_not_taken_for_a_second_person(face, tmp_path):
    clip = shared("cremad/1001_DFA_FEA_XX.flv")
    assert {each.track for found in mien.detect(clip) for each in found.faces} == {0}
    assert mien.edit(clip, face, tmp_path / "out.mp4").exists()


@pytest.mark.slow
def test_the_light_is_the_scenes(face, stranger):
    points, result = landmarks(stranger), mien.edit(stranger, face)
    for corners in ([2, 41, 31], [14, 46, 35]):
        x, y = points[corners].mean(axis=0).round().astype(int)
        before, after = (each[y - 4 : y + 5, x - 4 : x + 5].mean(axis=(0, 1)) for each in (stranger, result))
        assert after == pytest.approx(before, rel=0.15)


@pytest.mark.slow
def test_closed_eyes_and_a_tongue_follow_though_the_footage_has_neither(face, astronaut):
    picture = doubled(astronaut)
    points, altered = landmarks(picture), picture.copy()
    skin = picture[tuple(points[28, ::-1].astype(int))].tolist()
    for eye in (LEFT_EYE, RIGHT_EYE):
        cv2.fillConvexPoly(altered, points[eye].round().astype(np.int32), skin)
        cv2.line(altered, *points[eye][[0, 3]].round().astype(int).tolist(), (90, 60, 50))
    cv2.fillConvexPoly(altered, points[60:].round().astype(np.int32), (170, 40, 60))

    def error(result, part):
        inside = cv2.fillConvexPoly(np.zeros(picture.shape[:2], np.uint8), points[part].round().astype(np.int32), 1)
        return np.abs(result.astype(int) - altered)[inside > 0].mean()

    for part in (LEFT_EYE, RIGHT_EYE, slice(60, 68)):
        assert error(mien.edit(altered, face), part) < error(picture, part) / 2


@pytest.mark.slow
def test_a_pose_that_the_footage_never_showed_is_left_alone(face):
    limits = mien.inspect(face)["defaults"]
    assert limits["least_yaw"] < -10 and 10 < limits["most_yaw"] < 30 and limits["least_pitch"] < limits["most_pitch"]
    profile = Image.open(shared("intel/head-pose-face-detection-female.gif"))
    profile.seek(2)
    with pytest.raises(mien.NoFaceError, match="too far turned"):
        mien.edit(profile.convert("RGB"), face)


@pytest.mark.slow
def test_large_footage_gives_a_large_face_its_fine_detail(face, astronaut, tmp_path):
    large = doubled(astronaut, 3)
    freckles = np.random.default_rng(0).normal(0, 14, large.shape[:2])[..., None]
    source = saved((large + freckles).clip(0, 255).astype(np.uint8), tmp_path / "freckled.png")
    (sharp,) = mien.train("face", source, output=tmp_path / "run", minutes=MOMENT)
    x, y = landmarks(large)[[2, 41, 31]].mean(axis=0).astype(int)
    cheeks = (mien.edit(large, model)[y - 16 : y + 16, x - 16 : x + 16, 1] for model in (sharp, face))
    with_detail, without = (cv2.Laplacian(each, cv2.CV_32F).std() for each in cheeks)
    assert with_detail > 2 * without


@pytest.mark.parametrize(
    ("options", "size"),
    [({"size": 256}, 256), ({"base": "none"}, 128), ({"arch": "lean"}, 128), ({"arch": "original-lowmem"}, 64)],
)
@pytest.mark.slow
def test_every_network_takes_every_loss(options, size, photo, astronaut, hopper, tmp_path):
    tuning = {"masked": 0.8, "style": 1, "style-blur": 1, "style-window": 16, "cycle": 1}
    tuning |= {"mask-branch": 1} if size == 64 else {}
    sources = photo, saved(hopper, tmp_path / "hopper.png")
    model, _ = mien.train("swap", *sources, output=tmp_path / "run", minutes=MOMENT, tuning=tuning, **options)
    assert mien.inspect(model)["size"] == size and not np.array_equal(mien.edit(astronaut, model), astronaut)
    (row,) = read_state(tmp_path / "run").history
    assert row["style loss"] > 0 and row["cycle loss"] > 0


@pytest.mark.slow
def test_a_model_holds_only_the_face_that_it_draws(photo, hopper, tmp_path):
    model, _ = mien.train("swap", photo, saved(hopper, tmp_path / "b.png"), output=tmp_path / "run", minutes=MOMENT)
    assert [each.dims for each in onnx.load(model).graph.initializer if each.dims[-3:] == [3, 128, 128]] == [
        [1, 3, 128, 128]
    ]


@pytest.mark.slow
def test_the_report_says_what_is_missing(face):
    report = face.with_name("report.html").read_text()
    assert "no frames looking left" in report and "blinking" in report and "mouth open" not in report
    assert "More pictures would help" in report


def test_a_map_reproduces_an_affine_movement():
    start = torch.rand(1, 68, 2, generator=torch.Generator().manual_seed(0)) * 2 - 1
    matrix, offset = torch.tensor([[0.1, -0.05], [0.02, 0.08]]), torch.tensor([0.03, -0.04])
    expected = (make_grid(CELLS).permute(1, 2, 0) @ matrix + offset).permute(2, 0, 1)
    assert (fit_flow(start, start + start @ matrix + offset, SNUG)[0] - expected).abs().mean() < 0.002


def test_the_original_network_is_the_published_one():
    with torch.device("meta"):
        plain, small = OriginalNet(), OriginalNet(low_memory=True, mask_branch=True)
        code = small.encoder(torch.zeros(2, 3, 64, 64))
        assert sum(each.numel() for each in plain.parameters()) == 82_062_470
        assert code.shape == (2, 512, 8, 8) and small.decode(code, 1).shape == (2, 4, 64, 64)
        assert [each.out_features for each in small.encoder if hasattr(each, "out_features")] == [512, 16384]


def test_the_losses_give_the_values_worked_out_by_hand():
    ones, mask = torch.ones(1, 3, 2, 2), torch.zeros(1, 1, 4, 4)
    mask[..., :1] = 1  # half of each left-hand pixel
    assert apply_mask(ones, mask, 0.8)[0, 0, 0].tolist() == pytest.approx([0.6, 0.2])
    stripes = torch.tensor([0.0, 1.0]).expand(1, 3, 2, 2)
    assert style_loss(stripes, ones).item() == pytest.approx(0.25 + (0.25001**0.5 - 1e-5**0.5) ** 2)
    assert style_loss(stripes, stripes.flip(3)).item() == 0
    assert style_loss(stripes, stripes.flip(3), window=1).item() == pytest.approx(1)
    assert style_loss(stripes, ones / 2, blur=5).item() < style_loss(stripes, ones / 2).item() / 100
    assert cycle_loss(torch.cat([stripes, ones[:, :1] * 9], 1), ones).item() == 0.5


@pytest.mark.slow
def test_faceless_data_leaves_nothing(portraits, tmp_path):
    Image.linear_gradient("L").save(tmp_path / "sky.png")
    with pytest.raises(mien.NoFaceError, match=r"sky\.png"):
        mien.train("swap", portraits[0], tmp_path / "sky.png", output=tmp_path / "run", minutes=MOMENT)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("choose", [False, True])
@pytest.mark.slow
def test_the_main_person_is_learned_unless_another_is_named(choose, portraits, astronaut, hopper, tmp_path, caplog):
    (crowd := tmp_path / "crowd").mkdir()
    Image.fromarray(np.hstack([astronaut, hopper])).save(crowd / "both.png")
    Image.fromarray(astronaut).save(crowd / "alone.png")
    (crowd / "broken.jpg").write_text("no")
    who = (portraits[1] if choose else None, None)
    model, _ = mien.train("swap", crowd, portraits[1], output=tmp_path / "run", minutes=MOMENT, who=who)
    assert "broken.jpg" in caplog.text and ("shows 2 people" in caplog.text) != choose
    with pytest.raises(mien.NoFaceError):
        mien.edit(astronaut if choose else hopper, model)


@pytest.mark.slow
def test_a_base_can_be_trained_and_started_from(labelled, portraits, tmp_path):
    tuning = {"perceptual": 0}
    (base,) = mien.train("base", labelled / "people", output=tmp_path / "base", minutes=MOMENT, tuning=tuning)
    mien.train("base", tmp_path / "base" / "faces.npz", output=tmp_path / "again", minutes=MOMENT, tuning=tuning)
    (model,) = mien.train("face", portraits[0], output=tmp_path / "face", minutes=MOMENT, base=base)
    assert "--base model.onnx" in mien.inspect(model)["training"]["command"]
    with pytest.raises(mien.FileError, match="where a base model is needed"):
        mien.train("face", portraits[0], output=tmp_path / "other", base="smile")
