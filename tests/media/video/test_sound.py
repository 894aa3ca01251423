"""Sound is there, in step and at its own level, in a codec that the output's players play."""

import struct

import numpy as np
import pytest
from support import ffmpeg, frame_times, packets, streams

import mien

PCM = {"pcm_s16le", "pcm_s16be", "pcm_s24le", "pcm_f32le"}
EVERYWHERE = {"aac", "mp3", "ac3", "eac3", "alac"}
PLAYED = {
    ".mp4": EVERYWHERE | {"flac"},
    ".mov": EVERYWHERE | PCM,
    ".mkv": EVERYWHERE | PCM | {"flac", "opus", "vorbis", "mp2", "dts"},
    ".webm": {"opus", "vorbis"},
}
SOURCES = {
    "mp4": "aac libmp3lame ac3 eac3 alac libopus libvorbis mp2",
    "mov": "aac pcm_s16le pcm_s16be pcm_s24le pcm_f32le pcm_mulaw",
    "mkv": "aac pcm_s16le pcm_s24le flac libvorbis libopus ac3 dca",
    "webm": "libopus libvorbis",
    "avi": "pcm_s16le libmp3lame adpcm_ms",
    "ts": "aac mp2 ac3",
    "mpg": "mp2 pcm_s16be",
    "flv": "aac",
    "wmv": "wmav2",
    "mxf": "pcm_s24le",
}
PAIRS = [f"{codec}.{suffix}" for suffix, codecs in SOURCES.items() for codec in codecs.split()]
QUICK = [("pcm_s16le.avi", ".mp4"), ("pcm_s24le.mov", ".mp4"), ("libvorbis.mp4", ".mp4"), ("aac.mp4", ".mkv")]
RATE = 16000


def make_video(photo, path, levels, *options, seconds=1.2, tone="between(t,0.4,0.9)", layout="stereo"):
    """A still face, and on each channel a tone at that channel's level."""
    sound = "|".join(f"{level}*sin(2*PI*440*t)*{tone}" for level in levels)
    inputs = ("-loop", 1, "-r", 5, "-i", photo, "-f", "lavfi", "-i", f"aevalsrc='{sound}':s=48000:c={layout}")
    rate = ("-r", 25) if path.suffix in (".mpg", ".mxf") else ()
    ffmpeg(*inputs, "-t", seconds, "-vf", "scale=160:128,format=yuv420p", *rate, "-strict", -2, *options, path)
    return path


def listen(path):
    """(samples, channels), and the time of the first sample after that of the first frame."""
    (sound,), (picture,) = streams(path, "a"), streams(path, "v")
    raw = ffmpeg("-copyts", "-i", path, "-af", f"aresample={RATE}:first_pts=0:async=1", "-vn", "-f", "f32le", "-")
    return np.frombuffer(raw, np.float32).reshape(-1, sound["channels"]), -float(picture["start_time"])


def measure_tone(path):
    """When it begins and ends, and its level on each channel."""
    samples, start = listen(path)
    loud = np.flatnonzero(np.abs(samples).max(axis=1) > 0.1)
    middle = samples[loud[0] + RATE // 10 : loud[-1] - RATE // 10]
    return start + loud[[0, -1]] / RATE, middle.std(axis=0) * 2**0.5


@pytest.fixture(scope="module")
def make_source(photo, tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("sounds"), {}

    def make(name):
        if name not in made:
            source = make_video(photo, folder / name, (0.5, 0.2), "-c:a", name.partition(".")[0])
            made[name] = source, measure_tone(source)
        return made[name]

    return make


@pytest.mark.parametrize(
    ("name", "suffix"),
    [
        pytest.param(name, suffix, marks=() if (name, suffix) in QUICK else pytest.mark.slow)
        for name in PAIRS
        for suffix in PLAYED
    ],
)
def test_each_pairing_reaches_each_container(name, suffix, make_source, model, tmp_path, caplog):
    source, (times, levels) = make_source(name)
    output = mien.edit(source, model, tmp_path / f"out{suffix}")
    new_times, new_levels = measure_tone(output)
    assert new_times == pytest.approx(times, abs=0.012) and new_levels == pytest.approx(levels, rel=0.04)
    old, new = (streams(path, "a")[0]["codec_name"] for path in (source, output))
    copied = old in PLAYED[suffix] and name != "mp2.mp4"  # which is labelled as MP3
    assert new == old if copied else new in ("aac", "opus")
    assert ("re-encoded" in caplog.text) != copied


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".mp4", ".webm"])
@pytest.mark.parametrize(
    ("layout", "levels", "expected"),
    [
        ("mono", [0.5], [0.5]),
        ("3.0", [0.5, 0.4, 0.3], [0.5, 0.4, 0.3, 0, 0, 0]),
        ("quad", [0.5, 0.4, 0.3, 0.2], [0.5, 0.4, 0, 0, 0.3, 0.2]),
        ("5.1(side)", [0.5, 0.4, 0.3, 0, 0.2, 0.15], [0.5, 0.4, 0.3, 0, 0.2, 0.15]),
    ],
)
def test_each_channel_keeps_its_place_and_level(layout, levels, expected, suffix, photo, model, tmp_path):
    source = make_video(photo, tmp_path / "in.mov", levels, "-c:a", "pcm_s16le", layout=layout)
    assert measure_tone(mien.edit(source, model, tmp_path / f"out{suffix}"))[1] == pytest.approx(expected, abs=0.02)


def test_sound_that_changes_its_channels_plays_on(photo, model, tmp_path):
    parts = [
        make_video(photo, tmp_path / f"{layout}.ts", levels, "-c:a", "mp2", layout=layout)
        for layout, levels in (("stereo", [0.5, 0.5]), ("mono", [0.5]))
    ]
    (tmp_path / "both.ts").write_bytes(b"".join(part.read_bytes() for part in parts))
    output = mien.edit(tmp_path / "both.ts", model)
    assert measure_tone(output)[0] == pytest.approx([0.4, frame_times(output)[6] + 0.9], abs=0.03)


def set_edit_lists(path, stretches):
    """Keep these (start, length) seconds of each track. The header must be last, so that no sample moves."""
    content = bytearray(path.read_bytes())
    movie = at = content.rindex(b"moov")
    for _ in range(content[movie:].count(b"elst")):
        at = content.index(b"elst", at + 1)
        (scale,) = struct.unpack_from(">I", content, content.index(b"mdhd", at) + 16)
        (first,) = struct.unpack_from(">I", content, at + 16)
        edits = (struct.pack(">3I", int(span * 1000), first + int(start * scale), 2**16) for start, span in stretches)
        content[at + 8 : at + 24] = struct.pack(">I", len(stretches)) + b"".join(edits)
        for box in (movie, content.rindex(b"trak", 0, at), content.rindex(b"edts", 0, at), at):
            (size,) = struct.unpack_from(">I", content, box - 4)
            struct.pack_into(">I", content, box - 4, size + 12 * (len(stretches) - 1))
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("codec", "suffix"),
    [
        ("aac", ".mov"),
        *(pytest.param("aac", suffix, marks=pytest.mark.slow) for suffix in (".mp4", ".mkv", ".webm")),
        *(pytest.param("pcm_s16le", suffix, marks=pytest.mark.slow) for suffix in PLAYED),
    ],
)
def test_sound_that_its_author_cut_stays_cut(codec, suffix, photo, model, tmp_path):
    secrets = "(lt(t,0.9)+between(t,2.1,2.9)+gt(t,4.1))"
    source = make_video(photo, tmp_path / "in.mov", [0.5, 0.5], "-c:a", codec, "-g", 5, seconds=5, tone=secrets)
    set_edit_lists(source, [(1, 1), (3, 1)])
    output = mien.edit(source, model, tmp_path / f"out{suffix}")
    # Even for a reader that pays edit lists no heed.
    unlisted = ("-ignore_editlist", 1) if suffix in (".mp4", ".mov") else ()
    samples = np.frombuffer(ffmpeg(*unlisted, "-i", output, "-ar", RATE, "-ac", 1, "-f", "f32le", "-"), np.float32)
    assert np.abs(samples).max() < 0.01 and len(samples) / RATE == pytest.approx(2, abs=0.07)
    assert len(frame_times(output)) == 10 and packets(output, "a")[-1][0] == pytest.approx(1.98, abs=0.04)
