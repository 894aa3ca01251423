import cv2
import numpy as np
import pytest
import torch
from PIL import Image
from support import ffmpeg, frame_times, landmarks, packets, run_mien, shown_frames, state, streams

import mien
from mien.datasets.augment import bicubic, compress
from mien.editing.upscaler import Upscaler
from mien.media.canvas import Canvas
from mien.training.critics import srgan_critic
from mien.training.repair.nets import LeanUpscaler, edsr, srresnet


@pytest.mark.parametrize("scale", [2, 4])
@pytest.mark.parametrize(("quality", "gain"), [(None, 0.8), (40, 0.2)])
def test_it_beats_bicubic_on_clean_and_on_compressed_input(scale, quality, gain, astronaut):
    small = bicubic(astronaut, (320 // scale, 256 // scale))
    small = compress(small, quality) if quality else small
    plain = cv2.PSNR(bicubic(small, (320, 256)), astronaut)
    assert cv2.PSNR(mien.upscale(small, scale=scale), astronaut) > plain + gain


@pytest.mark.parametrize("scale", [2, 4])
def test_tiles_leave_no_seam(scale, astronaut):
    part = astronaut[60:151, 100:213]
    tiled, whole = (np.zeros((91 * scale, 113 * scale, 3), np.uint8) for _ in range(2))
    for tile, target in ((32, tiled), (1000, whole)):
        Upscaler("upscaler", scale, tile).fill(Canvas.of(part), Canvas.of(target))
    assert cv2.absdiff(tiled, whole).max() <= 1 and whole.std() > 30


def test_alpha_and_depth_are_kept(tmp_path):
    ramp = np.tile(np.linspace(30000, 31000, 64).astype(np.uint16), (48, 1))
    cv2.imwrite(str(source := tmp_path / "deep.png"), np.dstack([ramp, ramp, ramp, np.full_like(ramp, 30001)]))
    result = cv2.imread(str(output := mien.upscale(source)), cv2.IMREAD_UNCHANGED)
    assert result.shape == (96, 128, 4) and (result[..., 3] == 30001).all() and state(output) == "Valid"
    assert len(np.unique(result[48, :, 1])) > 60 and np.abs(result[48, ::2, 1] - ramp[0].astype(int)).max() < 400


@pytest.mark.parametrize(("mode", "name"), [("L", "a.png"), ("CMYK", "a.jpg"), ("P", "a.gif"), ("RGB", "a.webp")])
def test_any_kind_of_photo_is_enlarged_as_it_is_shown(mode, name, astronaut, tmp_path):
    Image.fromarray(astronaut[60:180, 110:210]).convert(mode, palette=Image.Palette.ADAPTIVE).save(
        source := tmp_path / name
    )
    with Image.open(source) as before, Image.open(mien.upscale(source)) as after:
        assert (after.size, after.mode) == ((200, 240), mode)
        assert cv2.PSNR(np.array(after.convert("RGB").reduce(2)), np.array(before.convert("RGB"))) > 27


@pytest.mark.parametrize("pixel_format", ["yuv420p", "yuv422p10le"])
@pytest.mark.slow
def test_video_keeps_its_timing_sound_turn_and_colours(pixel_format, clip, tmp_path):
    ffmpeg(
        "-i",
        clip,
        "-t",
        0.5,
        "-vf",
        "scale=98:64",
        "-pix_fmt",
        pixel_format,
        "-colorspace",
        "bt709",
        tmp_path / "a.mp4",
    )
    ffmpeg("-i", tmp_path / "a.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", source := tmp_path / "b.mp4")
    output = tmp_path / "out.mp4"
    assert run_mien("upscale", source, "--scale", 4, "-o", output).returncode == 0
    (before,), (after,) = streams(source, "v"), streams(output, "v")
    assert (after["width"], after["height"]) == (392, 256) and state(output) == "Valid"
    assert all(
        before.get(key) == after.get(key) for key in ("pix_fmt", "color_space", "sample_aspect_ratio", "side_data_list")
    )
    assert np.array_equal(frame_times(output), frame_times(source)) and packets(output, "a") == packets(source, "a")
    assert np.abs(shown_frames(output, 48, 32) - shown_frames(source, 48, 32)).mean() < 2.5


@pytest.mark.slow
def test_an_edit_can_enlarge_its_result_and_still_use_corrected_faces(photo, astronaut, model, tmp_path):
    (faces := tmp_path / "faces.jsonl").write_text(run_mien("detect", photo, "--json").stdout)
    output = mien.edit(photo, model, tmp_path / "out.png", scale=2, faces=faces, color="none")
    x, y = (landmarks(astronaut)[30] * 2).astype(int)
    assert np.array(Image.open(output))[y, x].tolist() == pytest.approx([120] * 3, abs=5)
    assert Image.open(output).size == (640, 512) and len(mien.inspect(output)["credentials"]["edits"]) == 2


@pytest.mark.slow
def test_a_result_past_the_limit_is_refused_at_once(tmp_path):
    Image.new("L", (5000, 4000)).save(tmp_path / "large.png")
    with pytest.raises(mien.FileError, match="300 megapixels at 4x"):
        mien.upscale(tmp_path / "large.png", scale=4)
    assert run_mien("upscale", tmp_path / "large.png", "--scale", 3).returncode == 2


def weights(inputs, outputs, kernel=3):
    return (inputs * kernel**2 + 1) * outputs


@pytest.mark.parametrize(
    ("build", "count"),
    [
        (srresnet, weights(3, 64, 9) + 33 * (weights(64, 64) + 128) + 2 * weights(64, 256) + weights(64, 3, 9) + 19),
        (edsr, 1_517_571),  # as published for the baseline at 4x
        (LeanUpscaler, weights(3, 48) + 9 * weights(48, 48)),
    ],
)
@pytest.mark.slow
def test_each_network_has_its_size_and_sees_no_further_than_it_says(build, count):
    net = build().eval()
    assert sum(each.numel() for each in net.parameters()) == count
    row = torch.zeros(1, 2, 100, 3, requires_grad=True)
    (large := net.raw(row))[..., 200:204].sum().backward()
    assert large.shape == (1, 3, 8, 400) and (row.grad[0, 0, :, 0].nonzero() - 50).abs().max() <= net.reach
    assert srgan_critic(32)(torch.zeros(2, 3, 32, 32)).shape == (2, 1)


@pytest.mark.slow
def test_a_reference_upscaler_trains_against_a_critic_and_is_usable(photo, astronaut, tmp_path):
    tuning = {"perceptual": 0, "adversarial": 0.001}
    (model,) = mien.train("upscaler", photo, output=tmp_path, minutes=0.001, arch="srresnet", tuning=tuning)
    assert mien.upscale(astronaut[:20, :30], model=model).shape == (40, 60, 3)
    assert "critic loss" in (tmp_path / "checkpoint.safetensors").read_bytes().decode(errors="ignore")
