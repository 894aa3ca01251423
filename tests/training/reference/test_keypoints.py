import json

import numpy as np
import pytest
import torch
from PIL import Image
from support import landmarks, run_mien, shared
from training_support import format_pts

import mien
from mien.analysis.box_points import BoxFraming, crop_zero_filled
from mien.core.face import MIRRORED
from mien.core.geometry import transform
from mien.datasets.portraits import read_portraits
from mien.media.canvas import Canvas
from mien.training.reference.fan_net import find_peaks
from mien.training.reference.keypoints import METHODS, Example, augment_example, find_mirror_order
from mien.training.reference.keypoints_net import ResNet18, imm_net, nose_net


def test_imm_points_mirror_onto_their_twins():
    order = find_mirror_order(np.mean([each.landmarks for each in read_portraits(shared("imm"))], axis=0))
    assert (
        order[:13].tolist() == list(range(12, -1, -1)) and order[52] == 52 and set(order[13:21]) == set(range(21, 29))
    )


@pytest.mark.parametrize("seed", range(4))
def test_augmentation_moves_and_renumbers_points_with_the_picture(seed, astronaut):
    crop = np.ascontiguousarray(astronaut[:, 32:288])
    example = Example(crop, landmarks(crop), np.zeros(4))
    picture, points = augment_example(example, METHODS["fan"], MIRRORED, np.random.default_rng(seed))
    assert np.linalg.norm(landmarks(picture) - points, axis=1).mean() < 1.5


def test_fans_crop_is_placed_as_published():
    # A box of 90 x 105 gives a side of 200 x 195 / 195, centred at (145, 102.5 - 12.6).
    matrix = BoxFraming().matrix(np.array([100, 50, 190, 155]), 256)
    assert transform(matrix, np.array([[145, 89.9], [45, -10.1], [245, 189.9]])) == pytest.approx(
        np.array([[127.5] * 2, [-0.5] * 2, [255.5] * 2])
    )
    crop = crop_zero_filled(Canvas.of(np.full((300, 300, 3), 200, np.uint8)), matrix, 256)
    # The picture's top edge, at -0.5, falls 9.6 x 1.28 = 12.3 rows down.
    assert crop[:, 100, 0].tolist() == [0] * 12 + [200] * 244


def test_fans_peaks_move_a_quarter_cell_toward_the_higher_neighbour():
    heatmaps = torch.zeros(1, 3, 64, 64)
    heatmaps[0, 0, 20, 10], heatmaps[0, 0, 20, 11], heatmaps[0, 0, 19, 10] = 1, 0.5, 0.2
    heatmaps[0, 1, 5, 7], heatmaps[0, 2, 0, 63], heatmaps[0, 2, 1, 63] = 1, 1, 0.5
    # (10.5 + 0.25) x 4 - 0.5 and (20.5 - 0.25) x 4 - 0.5; no move between equals, or at an edge.
    assert find_peaks(heatmaps)[0].tolist() == [[42.5, 80.5], [29.5, 21.5], [253.5, 1.5]]


def test_the_plain_networks_have_their_published_widths():
    widths = [
        [layer.in_features for layer in net.modules() if isinstance(layer, torch.nn.Linear)]
        for net in (nose_net(1), imm_net(58))
    ]
    assert widths == [[64, 20], [2772, 400]]
    assert sum(each.numel() for each in ResNet18(68).parameters()) == 11_689_512 - 2 * 64 * 49 - 513 * (1000 - 136)


@pytest.mark.parametrize(("arch", "count"), [("nose", 1), ("imm58", 68), ("fan", 68)])
@pytest.mark.slow
def test_each_network_trains_reports_and_detects(arch, count, astronaut, photo, clip, model, tmp_path):
    for name in "abc":
        Image.fromarray(astronaut).save(tmp_path / f"{name}.png")
        (tmp_path / f"{name}.pts").write_text(format_pts(landmarks(astronaut)))
    folder = tmp_path.with_name(f"run-{arch}")
    (trained,) = mien.train("landmarks", tmp_path, output=folder, arch=arch, minutes=0.001 if arch == "fan" else 30)
    assert all(
        part in (folder / "report.html").read_text()
        for part in ("Best", "Worst", "Cumulative", "filters", "true points")
    )
    printed = run_mien("detect", photo, "--json", "--landmarker", trained).stdout
    points = np.array(json.loads(printed)["faces"][0]["landmarks"])
    assert points.shape == (count, 2)
    if arch == "nose":
        assert points[0] == pytest.approx(landmarks(astronaut)[30], abs=3)
        assert mien.overlay(clip, tmp_path / "dots.mp4", landmarker=trained).exists()
        (tmp_path / "faces.jsonl").write_text(printed)
        with pytest.raises(mien.FileError, match=r"needs 68 .* has 1"):
            mien.edit(photo, model, tmp_path / "out.png", faces=tmp_path / "faces.jsonl")
