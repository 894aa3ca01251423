"""A preview shows what its job then makes."""

import io

import numpy as np
import pytest
from PIL import Image
from previews import measure_difference
from support import ffmpeg, flat_model

import mien
from mien.web import preview
from mien.web.preview import Mark


@pytest.fixture(scope="module")
def pair(tmp_path_factory, astronaut, hopper):
    Image.fromarray(np.hstack([astronaut, hopper])).save(path := tmp_path_factory.mktemp("pair") / "pair.png")
    return path


def test_a_preview_is_its_result_and_no_other(pair, tmp_path):
    shown = preview.render_scene(pair, 0, ["smile", "older"], 1.5, [Mark(0, 1)])
    *_, clicked = preview.narrow_edit(pair, [Mark(0, 1)], tmp_path, pair)

    def compare(models=("smile", "older"), strength=1.5, faces=clicked):
        result = mien.edit(pair, models, tmp_path, strength=strength, faces=faces, all_faces=True, overwrite=True)
        return measure_difference(shown, np.array(Image.open(result)))

    assert compare() == 0
    assert min(compare(strength=1.4), compare(models=("older", "smile")), compare(faces=None)) > 0


def test_a_face_for_anyone_is_refused_in_a_preview_as_in_its_job(pair, tmp_path):
    anyone = flat_model(tmp_path / "anyone.onnx", defaults={"anyone": 1})
    with pytest.raises(mien.FileError, match="several people; choose whose"):
        preview.render_scene(pair, 0, [anyone], 1, [])


@pytest.mark.parametrize("kind", ["interlaced", "growing"])
def test_a_video_is_previewed_in_its_true_shape(kind, photo, astronaut, model, tmp_path):
    clip, source = tmp_path / "clip.ts", ("-loop", 1, "-r", 10, "-i", photo, "-t", 0.5, "-pix_fmt", "yuv420p")
    if kind == "interlaced":
        ffmpeg(*source, "-vf", "setfield=tff", "-flags", "+ildct+ilme", "-c:v", "libx264", clip)
    else:
        first = ffmpeg(*source, "-s", "160x128", "-c:v", "libx264", "-f", "mpegts", "-")
        clip.write_bytes(first + ffmpeg(*source, "-c:v", "libx264", "-output_ts_offset", 0.7, "-f", "mpegts", "-"))
    shown = np.array(Image.open(io.BytesIO(preview.render_scene(clip, 0.9, [model], 1, []))), int)
    assert shown.shape == astronaut.shape
    edited, face = mien.edit(astronaut, model), np.s_[90:150, 130:190]
    assert np.abs(shown - edited)[face].mean() < np.abs(shown - astronaut)[face].mean() / 3
