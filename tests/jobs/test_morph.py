import json

import cv2
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageSequence
from support import frame_times, landmarks, run_mien, shown_frames, state

import mien
from mien.analysis.analyser import FaceAnalyser
from mien.analysis.faceset import identify_photo
from mien.jobs.morph.field import measure_areas
from mien.jobs.morph.pictures import KEY_TIMES, AlignedFace, Transition


@pytest.fixture(scope="module")
def two(astronaut, hopper, tmp_path_factory):
    """Of different size, shape, tilt and format."""
    folder = tmp_path_factory.mktemp("two")
    Image.fromarray(astronaut).save(folder / "a.png")
    Image.fromarray(hopper).resize((700, 700)).rotate(12, Image.BICUBIC, fillcolor=(60, 60, 120)).save(
        folder / "b.jpg", quality=95
    )
    return [folder / "a.png", folder / "b.jpg"]


def test_a_morph_starts_and_ends_on_its_photos_and_passes_between(two, tmp_path):
    paths = sorted(mien.morph(two, tmp_path / "frames", frames=5, size=256, ease="linear").iterdir())
    start, _, middle, _, end = (landmarks(path) for path in paths)
    assert np.linalg.norm(middle - (start + end) / 2, axis=1).mean() < 1.5
    analyser = FaceAnalyser()
    first, second, *frames = (identify_photo(path, analyser) for path in (*two, *paths))
    assert (
        frames[0] @ first > 0.9
        and frames[-1] @ second > 0.9
        and min(frames[2] @ first, frames[2] @ second) > first @ second
    )
    assert {state(path) for path in paths} == {"Valid"}


@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
@pytest.mark.slow
def test_a_video_holds_eases_and_loops(suffix, two, tmp_path):
    result = run_mien(
        "morph",
        *two,
        "-o",
        output := tmp_path / f"out{suffix}",
        "--frames",
        9,
        "--fps",
        10,
        "--hold",
        0.3,
        "--loop",
        "--size",
        128,
    )
    assert result.returncode == 0 and state(output) == "Valid"
    assert frame_times(output) == pytest.approx(np.arange(22) / 10)
    frames = shown_frames(output)
    steps = np.abs(frames - np.roll(frames, -1, axis=0)).mean(axis=(1, 2))
    assert steps[:3].max() < 1 and steps[3] < steps[6] / 2 and steps[-1] < steps[6] / 2


@pytest.mark.parametrize("suffix", [".gif", ".webp"])
def test_an_animation_keeps_time(suffix, two, tmp_path):
    output = mien.morph([*two, two[0]], tmp_path / f"out{suffix}", frames=4, hold=0.5, size=96)
    delays = [frame.info["duration"] for frame in ImageSequence.all_frames(Image.open(output))]
    assert len(delays) == 7 and sum(delays) == pytest.approx(52 / 30 * 1000, abs=10) and delays[3] > 500
    assert Image.open(output).info["loop"] == 0 and state(output) == "Valid"


def test_the_mean_of_two_is_the_middle_of_their_morph(two, tmp_path):
    mean = mien.morph(two, tmp_path / "mean.png", average=True, size=192)
    middle = mien.morph(two, tmp_path / "frames", frames=3, size=192) / "00001.png"
    shapes = [points - points.mean(axis=0) for points in map(landmarks, (mean, middle))]
    assert np.abs(shapes[0] / shapes[0].std() - shapes[1] / shapes[1].std()).mean() < 0.02 and state(mean) == "Valid"


def test_a_bad_photo_stops_a_morph_but_not_a_mean(two, tmp_path):
    Image.linear_gradient("L").save(sky := tmp_path / "sky.png")
    with pytest.raises(mien.NoFaceError, match=r"sky\.png"):
        mien.morph([*two, sky], tmp_path / "out.gif")
    with pytest.raises(mien.BatchError, match="1 of 3"):
        mien.morph([*two, sky], tmp_path / "mean.jpg", average=True, size=64)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mean.jpg", "sky.png"]


@pytest.mark.slow
def test_a_group_photo_needs_only_or_faces(two, astronaut, tmp_path):
    other = cv2.resize(np.array(Image.open(two[1])), (256, 256))
    Image.fromarray(np.hstack([astronaut, other])).save(group := tmp_path / "group.png")
    with pytest.raises(mien.FileError, match="several people"):
        mien.morph([group, two[0]], tmp_path / "unclear")
    lines = [found.to_dict() for found in mien.detect([group, two[0]])]
    lines[0]["faces"] = [face for face in lines[0]["faces"] if face["box"][0] > 320]
    (faces := tmp_path / "faces.jsonl").write_text("\n".join(map(json.dumps, lines)))
    analyser = FaceAnalyser()
    for name, choice in (("only", two[1]), ("faces", faces)):
        first = mien.morph([group, two[0]], tmp_path / name, frames=2, size=256, **{name: choice}) / "00000.png"
        assert identify_photo(first, analyser) @ identify_photo(two[1], analyser) > 0.8


def test_every_signed_photo_becomes_an_ingredient(two, model, tmp_path):
    signed = [mien.edit(path, model, tmp_path / path.name, strength=0.1) for path in two]
    credentials = mien.inspect(mien.morph(signed, tmp_path / "out.gif", frames=2, size=64))["credentials"]
    assert (credentials["state"], credentials["earlier_manifests"]) == ("Valid", 2)


@settings(max_examples=5)
@given(st.integers(0, 10**6))
@pytest.mark.slow
def test_no_warp_folds_even_between_crossed_points(astronaut, seed):
    points = landmarks(astronaut) / 320 + (0, 0.1)
    shaken = points + np.random.default_rng(seed).normal(0, 0.006, points.shape)
    transition = Transition(AlignedFace([astronaut], points), AlignedFace([astronaut], shaken))
    for time, field in zip(np.linspace(0, 1, KEY_TIMES, dtype=np.float32), transition.keys, strict=True):
        assert min(measure_areas(field * -time).min(), measure_areas(field * (1 - time)).min()) > 0
