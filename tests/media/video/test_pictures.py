"""Codecs, sizes, fields, alpha and display hints. Outputs are read by the ffmpeg, ffprobe and exiftool programs."""

import platform
import struct
from fractions import Fraction

import numpy as np
import pytest
from support import ffmpeg, frame_times, shown_frames, streams, tags

import mien
from mien.media.video.encoders import make_quality_options
from mien.media.video.tags import advance_timecode

slow = pytest.mark.slow
HD = "-s 1280x720 -r 25 -frames:v 2"


def variant(clip, path, options):
    ffmpeg("-i", clip, "-an", "-frames:v", 3, *options.split(), path)
    return path


def describe(path, *keys):
    (stream,) = streams(path, "v")
    return tuple(stream.get(key) for key in keys)


def decode(path, pixel_format, *before):
    """(frames, height, width, channels) of 8 bits."""
    raw = ffmpeg(*before, "-i", path, "-fps_mode", "passthrough", "-pix_fmt", pixel_format, "-f", "rawvideo", "-")
    channels = {"gray": 1, "rgb24": 3, "rgba": 4}[pixel_format]
    return np.frombuffer(raw, np.uint8).reshape(-1, *describe(path, "height", "width"), channels).astype(int)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("lt.mov", "-c:v prores_ks -profile:v lt"),
        pytest.param("archive.mkv", "-c:v ffv1", marks=slow),
        pytest.param("proxy.mov", "-c:v prores_ks -profile:v proxy", marks=slow),
        pytest.param("hq.mkv", "-c:v prores_ks -profile:v hq", marks=slow),
        pytest.param("xq.mov", "-c:v prores_ks -profile:v 4444xq -pix_fmt yuva444p10le", marks=slow),
        pytest.param("fields.mov", "-vf setfield=bff -c:v prores_ks -flags +ildct", marks=slow),
        pytest.param("sq.mov", "-c:v dnxhd -profile:v dnxhr_sq -pix_fmt yuv422p", marks=slow),
        pytest.param("hqx.mov", "-c:v dnxhd -profile:v dnxhr_hqx -pix_fmt yuv422p10le", marks=slow),
        pytest.param("dnxhd.mov", f"{HD} -c:v dnxhd -b:v 60M -pix_fmt yuv422p", marks=slow),
        pytest.param("cineform.mov", "-c:v cfhd -pix_fmt yuv422p10le", marks=slow),
        pytest.param("v210.mov", "-c:v v210", marks=slow),
        pytest.param("animation.mov", "-c:v qtrle -pix_fmt argb", marks=slow),
        pytest.param("avid.mxf", "-r 25 -an -c:v dnxhd -profile:v dnxhr_sq -pix_fmt yuv422p", marks=slow),
        pytest.param("capture.avi", "-c:v ffv1", marks=slow),
        pytest.param("rgb.mkv", "-c:v ffv1 -pix_fmt bgr0", marks=slow),
    ],
)
def test_a_master_stays_in_its_codec_and_profile(name, options, clip, model, tmp_path, caplog):
    source = variant(clip, tmp_path / name, options)
    output = mien.edit(source, model)
    keys = "codec_name", "profile", "pix_fmt"
    assert describe(output, *keys) == describe(source, *keys) and not caplog.text
    assert (describe(output, "field_order")[0] in ("bt", "bb")) == (name == "fields.mov")
    assert output.stat().st_size > 0.7 * source.stat().st_size
    difference = np.abs(decode(output, "rgb24") - decode(source, "rgb24"))
    lossless = any(codec in options for codec in ("ffv1", "v210", "qtrle"))
    assert difference.max() > 30 and difference[:, :, -40:].mean() <= (0 if lossless else 1.5)


@slow
@pytest.mark.parametrize(("suffix", "codec"), [(".mkv", "ffv1"), (".mov", "prores"), (".mp4", "h264")])
def test_a_master_that_cannot_stay_is_named(suffix, codec, clip, model, tmp_path, caplog):
    output = mien.edit(variant(clip, tmp_path / "in.avi", "-c:v utvideo"), model, tmp_path / f"out{suffix}")
    assert describe(output, "codec_name") == (codec,) and "utvideo" in caplog.text


@pytest.mark.parametrize("suffix", [".mov", pytest.param(".mkv", marks=slow), pytest.param(".mp4", marks=slow)])
def test_timecode_follows_the_cut(suffix, clip, model, tmp_path, caplog):
    source = variant(clip, tmp_path / "in.mov", "-r 25 -frames:v 8 -timecode 01:00:59:22")
    output = mien.edit(source, model, tmp_path / f"out{suffix}", start=0.2)
    found = {text for key, text in streams(output, "v")[0]["tags"].items() if key.lower() == "timecode"}
    assert found == {"01:01:00:02"} and b"01:00:59" not in output.read_bytes() and not caplog.text


@pytest.mark.parametrize(
    ("timecode", "frames", "expected"),
    [
        ("00:00:59;29", 1, "00:01:00;02"),
        ("00:09:59;29", 1, "00:10:00;00"),
        ("00:01:00;02", 0, "00:01:00;02"),
        ("00:00:00;00", 107892, "01:00:00;00"),
        ("23:59:59:29", 2, "00:00:00:01"),
    ],
)
def test_drop_frame_timecode_skips_its_numbers(timecode, frames, expected):
    assert advance_timecode(timecode, frames, Fraction(30000, 1001)) == expected


@pytest.mark.parametrize(
    ("name", "options", "suffix", "expected"),
    [
        ("odd.gif", "-vf format=rgb24,crop=287:223:0:0", ".mp4", ("High", "yuv420p", 288, 224)),
        pytest.param(
            "camera.avi", "-c:v mjpeg -q:v 2 -pix_fmt yuvj422p", ".mp4", ("High", "yuvj420p", 288, 224), marks=slow
        ),
        pytest.param("plain.gif", "", ".mov", ("High", "yuv420p", 288, 224), marks=slow),
        pytest.param("plain.gif", "", ".webm", ("Profile 0", "yuv420p", 288, 224), marks=slow),
        pytest.param("master.mov", "-c:v prores_ks", ".mp4", ("Main 10", "yuv420p10le", 288, 224), marks=slow),
    ],
)
def test_pictures_are_in_a_profile_that_players_have(name, options, suffix, expected, clip, model, tmp_path):
    source = variant(clip, tmp_path / name, options)
    output = mien.edit(source, model, tmp_path / f"out{suffix}")
    assert describe(output, "profile", "pix_fmt", "width", "height") == expected
    old, new = (decode(path, "rgb24")[:, :223, 240:287] for path in (source, output))
    assert np.abs((new - old).mean(axis=(0, 1))).mean() < 4  # down each column, as a GIF is dithered


@slow
@pytest.mark.parametrize("count", [1, 2])
def test_the_shortest_hevc_video_is_written(count, clip, model, tmp_path):
    output = mien.edit(clip, model, tmp_path / "out.mov", encoder="libx265", end=(count - 0.5) / 12)
    assert frame_times(output) == pytest.approx(np.arange(count) / 12, abs=0.001)


def join_parts(clip, path, codec, *filters):
    parts = [variant(clip, path.with_stem(f"{n}"), f"-vf {each} {codec}") for n, each in enumerate(filters)]
    (listing := path.with_suffix(".txt")).write_text("".join(f"file {part.name}\n" for part in parts))
    ffmpeg("-f", "concat", "-i", listing, "-c", "copy", path)
    return path


@pytest.mark.parametrize(
    ("name", "codec"),
    [
        ("call.webm", "-c:v libvpx -crf 4 -b:v 4M"),
        pytest.param("call.webm", "-c:v libvpx-vp9 -crf 10 -cpu-used 8", marks=slow),
        pytest.param("call.mp4", "-c:v libx264 -crf 12", marks=slow),
        pytest.param("camera.mkv", "-c:v mjpeg -q:v 2", marks=slow),
        pytest.param("call.ts", "-c:v libx265 -crf 12 -x265-params log-level=none", marks=slow),
    ],
)
def test_frames_of_any_size_come_out_at_full_size_and_in_shape(name, codec, clip, model, tmp_path):
    source = join_parts(clip, tmp_path / name, codec, "scale=144:112", "null", "crop=144:224:72:0")
    new, old = decode(mien.edit(source, model), "gray")[..., 0], decode(clip, "gray")[:3, ..., 0]
    assert new.shape == (9, 224, 288)
    small, whole, narrow = np.abs(new.reshape(3, 3, 224, 288) - old)
    assert whole[..., 240:].mean() < 2.5 and small[..., 240:].mean() < 7 and narrow[:, 190:, 76:212].mean() < 2.5
    assert new[6:, :, :68].max() < 6 and new[6:, :, 220:].max() < 6
    assert all(part[:, 100:150, 124:164].mean(axis=(1, 2)).min() > 8 for part in (small, whole, narrow))
    assert [found.frame for found in mien.detect(source) if found.faces] == list(range(9))
    assert describe(mien.edit(source, model, tmp_path / "end.mkv", start=0.55), "width", "height") == (144, 224)


@slow
def test_a_new_size_with_a_new_pixel_aspect_is_the_same_shape(clip, model, tmp_path):
    source = join_parts(clip, tmp_path / "in.ts", "-c:v libx264 -crf 12", "setsar=1", "scale=216:224,setsar=4/3")
    new = decode(mien.edit(source, model), "gray")
    assert new.shape[1:3] == (224, 288) and np.abs(new[3:] - new[:3])[:, :, 240:].mean() < 5


def make_fields(photo, path, order, speed):
    """A progressive video of a moving face, and one in which each of its frames is a field."""
    moving = f"pad=400:256,crop=288:224:'n*{speed}':0,format=yuv420p"
    ffmpeg("-loop", 1, "-r", 50, "-i", photo, "-frames:v", 6, "-vf", moving, "-qp", 0, whole := path.with_stem("whole"))
    ffmpeg("-i", whole, "-vf", f"interlace={order}:lowpass=0", "-flags", "+ildct+ilme", "-crf", 4, path)
    return whole, path


@pytest.mark.parametrize("order", ["tff", pytest.param("bff", marks=slow)])
def test_each_field_is_edited_where_its_own_face_is(order, photo, model, tmp_path):
    whole, woven = make_fields(photo, tmp_path / "woven.mp4", order, 12)
    expected, found = (decode(mien.edit(each, model, quality=100), "gray") for each in (whole, woven))
    before = decode(whole, "gray")
    for number in range(6):
        rows = slice((number + (order == "bff")) % 2, None, 2)
        error, change = (np.abs(each[rows] - expected[number, rows]) for each in (found[number // 2], before[number]))
        assert np.square(error).sum() < np.square(change).sum() / 8
    assert [each.frame for each in mien.detect(woven)] == [0, 1, 2]


@slow
@pytest.mark.parametrize("speed", [0, 12])
def test_each_field_is_enlarged_by_itself(speed, photo, tmp_path):
    ffmpeg("-i", photo, "-vf", "gblur=1.5", soft := tmp_path / "soft.png")
    whole, woven = make_fields(soft, tmp_path / "woven.mp4", "tff", speed)
    output = mien.upscale(woven, quality=100)
    assert describe(output, "width", "height", "field_order") == (576, 448, "tt")
    found, expected = decode(output, "gray")[..., 0], shown_frames(whole, 576, 448)
    assert all(np.abs(found[n // 2, n % 2 :: 2] - expected[n, n % 2 :: 2]).mean() < 1.6 for n in range(6))


@pytest.mark.parametrize("encoder", ["libvpx-vp9", pytest.param("libvpx", marks=slow)])
def test_alpha_is_kept_or_its_loss_is_told(encoder, clip, model, tmp_path, caplog):
    fading = "-vf format=yuva420p,geq=lum(X\\,Y):cb(X\\,Y):cr(X\\,Y):a=clip(8*(250-X)\\,0\\,255)"
    source = variant(clip, tmp_path / "in.webm", f"{fading} -c:v {encoder} -auto-alt-ref 0 -crf 10 -b:v 2M")
    old, new = decode(source, "rgba", "-c:v", encoder), decode(mien.edit(source, model), "rgba", "-c:v", "libvpx-vp9")
    assert old[..., 3].min() == 0 and np.abs(new - old)[..., 3].max() < 16 and not caplog.text
    flat = decode(mien.edit(source, model, tmp_path / "out.mp4"), "gray")
    assert flat[:, :, 256:].max() < 6 and flat[:, :, :200].mean() > 80 and "transparent in black" in caplog.text


def add_box(path, parent, kind, content):
    """To the end of the one track's `parent`. The header must be last, so that no sample moves."""
    data, box = bytearray(path.read_bytes()), struct.pack(">I4s", 8 + len(content), kind) + content
    chain, at = [b"moov", b"trak", b"mdia", b"minf", b"stbl", b"stsd", parent], data.rindex(b"moov")
    for each in chain[: chain.index(parent) + 1]:
        at = data.index(each, at)
        (size,) = struct.unpack_from(">I", data, at - 4)
        struct.pack_into(">I", data, at - 4, size + len(box))
    path.write_bytes(data[: at - 4 + size] + box + data[at - 4 + size :])


@pytest.mark.parametrize("suffix", [".mp4", pytest.param(".webm", marks=slow), pytest.param(".mkv", marks=slow)])
def test_a_360_degree_video_stays_one(suffix, clip, model, tmp_path, caplog):
    source = variant(clip, tmp_path / "in.mp4", "")
    notes = {"Spherical": "true", "Stitched": "true", "StitchingSoftware": "Elm", "ProjectionType": "equirectangular"}
    notes |= {"StereoMode": "top-bottom", "InitialViewHeadingDegrees": "90"}
    xml = "".join(f"<GSpherical:{name}>{text}</GSpherical:{name}>" for name, text in notes.items())
    add_box(source, b"trak", b"uuid", bytes.fromhex("ffcc8263f8554a938814587a02521fdd") + xml.encode())
    (old,), (new,) = (
        describe(each, "side_data_list") for each in (source, mien.edit(source, model, tmp_path / f"o{suffix}"))
    )
    assert len(old) == 2 and sorted(new, key=str) == sorted(old, key=str) and not caplog.text


@slow
def test_an_iphones_ambient_light_is_kept_and_its_second_eye_is_named(clip, model, tmp_path, caplog):
    source = variant(clip, tmp_path / "in.mov", "-c:v libx265 -pix_fmt yuv420p10le -tag:v hvc1")
    add_box(source, b"hvc1", b"amve", ambient := struct.pack(">I2H", 3140000, 15635, 16450))
    filler = bytes.fromhex("01f000fccf 01 260001 000c 4c01ffffffffffffffffff80")  # in place of a second layer's headers
    add_box(source, b"hvc1", b"lhvC", filler)
    output = mien.edit(source, model)
    assert b"amve" + ambient in output.read_bytes() and tags(output)["CompressorID"] == "hvc1"
    assert b"lhvC" not in output.read_bytes() and "second eye" in caplog.text and "ambient light" not in caplog.text
    assert len(frame_times(mien.edit(source, model, tmp_path / "out.mkv"))) == 3 and "ambient light" in caplog.text


@slow
def test_a_crop_stays_and_grows_with_the_picture(clip, tmp_path):
    source = variant(clip, tmp_path / "in.mov", "-s 64x48")
    add_box(source, b"avc1", b"clap", struct.pack(">8i", 40, 1, 44, 1, 4, 1, 0, 1))
    found = tags(mien.upscale(source))
    assert [found[f"CleanAperture{key}"] for key in ("Width", "Height", "OffsetX", "OffsetY")] == [80, 88, 8, 0]
    found = tags(mien.upscale(source, tmp_path / "out.mkv"))
    assert [found[f"Crop{side}"] for side in ("Left", "Right", "Top", "Bottom")] == [32, 16, 4, 4]


def test_videotoolbox_is_asked_for_a_constant_quality_only_on_apple_silicon(monkeypatch):
    monkeypatch.setattr(platform, "machine", lambda: "arm64")
    assert make_quality_options("h264_videotoolbox", 50)["flags"] == "+qscale"
    monkeypatch.setattr(platform, "machine", lambda: "x86_64")
    low, usual = (make_quality_options("h264_videotoolbox", quality, 1920 * 1080 * 30) for quality in (50, None))
    assert usual.keys() == {"b"} and 10e6 < int(usual["b"]) < 20e6 and int(low["b"]) < int(usual["b"]) / 2
