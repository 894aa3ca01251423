"""Inputs are made, and outputs read, by the ffmpeg and ffprobe programs."""

import json
import tempfile
from pathlib import Path

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import ffmpeg, frame_times, landmarks, packets, probe, shared, shown_frames, state, streams, tags

import mien
from mien.analysis.face_file import FoundFaces
from mien.media.video.reader import Video

KEPT = (
    "width",
    "height",
    "pix_fmt",
    "sample_aspect_ratio",
    "color_range",
    "color_space",
    "color_transfer",
    "color_primaries",
)
X264 = "-c:v libx264 -crf 12 -c:a copy"
X265 = "-c:v libx265 -preset ultrafast -crf 10 -pix_fmt yuv420p10le -c:a copy -x265-params log-level=none"
WIDE = "-color_primaries bt2020 -colorspace bt2020nc -color_trc"
TO_HDR = "-vf zscale=tin=bt709:pin=bt709:min=170m:t={}:p=2020:m=2020_ncl:npl=203,format=yuv420p10le"
MASTERING = "master-display=G(13250,34500)B(7500,3000)R(34000,16000)WP(15635,16450)L(10000000,50):max-cll=900,300"
CASES = {
    "plain.mp4": "-c copy",
    "film.mp4": f"-r 24000/1001 {X264}",
    "variable.mp4": f"-vf select=not(mod(n\\,3))+between(n\\,10\\,15) -fps_mode vfr {X264}",
    "variable.mkv": f"-vf select=not(mod(n\\,3))+between(n\\,10\\,15) -fps_mode vfr {X264}",
    "late-picture.mp4": f"-vf setpts=PTS+0.5/TB -fps_mode passthrough {X264}",
    "late-sound.mov": "-af asetpts=PTS+0.37/TB -c:v copy -c:a aac",
    "late-both.mkv": "-output_ts_offset 7 -c copy",
    "odd.webm": "-vf format=yuv444p,crop=287:223:0:0,format=yuv420p -c:v libvpx-vp9 -crf 10 -cpu-used 8 -c:a libopus",
    "odd.mp4": f"-vf format=yuv444p,crop=287:223:0:0 {X264}",
    "anamorphic.mp4": f"-vf scale=216:224,setsar=4/3 {X264}",
    "anamorphic.mkv": f"-vf scale=216:224,setsar=4/3 {X264}",
    "full-range.mkv": f"-pix_fmt yuvj420p {X264}",
    "bt709.mp4": f"-vf scale=out_color_matrix=bt709 -color_primaries bt709 -colorspace bt709 -color_trc bt709 {X264}",
    "ten-bit.mp4": X265,
    "hlg.mov": f"{TO_HDR.format('arib-std-b67')} {WIDE} arib-std-b67 {X265}",
    "hdr10.mp4": f"{TO_HDR.format('smpte2084')} {WIDE} smpte2084 {X265}:{MASTERING}",
    "prores.mov": "-c:v prores_ks -pix_fmt yuv422p10le -c:a pcm_s24le",
    "top-first.mp4": f"-vf setfield=tff -flags +ildct+ilme {X264}",
    "bottom-first.mkv": f"-vf setfield=bff -flags +ildct+ilme {X264}",
    "two-sounds.mkv": "-map 0 -map 0:a -c:v copy -c:a:0 flac -c:a:1 ac3 -metadata:s:a:1 language=fra",
}


def variant(clip, path, options):
    ffmpeg("-i", clip, *options.split(), path)
    return path


def first_frame(path):
    (frame,) = probe(path, "-select_streams", "v:0", "-show_frames", "-read_intervals", "%+#1")["frames"]
    hdr = [
        each
        for each in frame.get("side_data_list", [])
        if each["side_data_type"].startswith(("Mastering", "Content light"))
    ]
    return frame["interlaced_frame"], frame["top_field_first"], hdr


def assert_intact(source, output, tolerance=0.0011):
    before, after = streams(source, "v")[0], streams(output, "v")[0]
    assert {key: after.get(key) for key in KEPT if key in before} == {key: before[key] for key in KEPT if key in before}
    assert first_frame(output) == first_frame(source)
    assert frame_times(output) == pytest.approx(frame_times(source), abs=tolerance)
    for number, (old, new) in enumerate(zip(streams(source, "a"), streams(output, "a"), strict=True)):
        (old_times, old_hashes), (new_times, new_hashes) = (
            zip(*packets(path, f"a:{number}"), strict=True) for path in (source, output)
        )
        assert new_hashes == old_hashes and new_times == pytest.approx(old_times, abs=tolerance)
        assert all(
            new["tags"].get(key, "und") == old["tags"][key]
            for key in ("language", "title")
            if key in old.get("tags", {})
        )
    assert state(output) == "Valid"


def assert_only_the_face_changed(source, output):
    difference = np.abs(shown_frames(source) - shown_frames(output))
    assert difference[:, 50:75, 62:82].mean(axis=(1, 2)).min() > 3
    assert difference[..., 120:].mean() < 2


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name == "plain.mp4" else pytest.mark.slow) for name in CASES]
)
def test_all_but_the_face_is_kept(name, clip, model, tmp_path):
    source = variant(clip, tmp_path / name, CASES[name])
    output = mien.edit(source, model)
    assert_intact(source, output)
    assert_only_the_face_changed(source, output)
    assert np.linalg.norm(landmarks(source) - landmarks(clip), axis=1).max() < 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "degrees", "mirror"),
    [(".mp4", 90, False), (".mov", 180, False), (".mp4", 270, True), (".mkv", 90, False), (".mp4", 0, True)],
)
def test_rotation_and_mirroring_are_kept(suffix, degrees, mirror, clip, model, tmp_path):

    stored = {90: "transpose=1", 180: "hflip,vflip", 270: "transpose=2", 0: "null"}[degrees]
    lying = variant(clip, tmp_path / "lying.mp4", f"-vf {'hflip,' * mirror}{stored} -an {X264}")
    with av.open(lying) as reader, av.open(source := tmp_path / f"tagged{suffix}", "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0], opaque=True)
        stream.set_display_rotation(degrees, hflip=mirror)
        for packet in reader.demux():
            if packet.size:
                packet.stream = stream
                writer.mux(packet)
    output = mien.edit(source, model)
    assert np.linalg.norm(landmarks(source) - landmarks(clip), axis=1).max() < 2
    with av.open(output) as reader, av.open(source) as original:
        old, new = (bytes(next(each.decode(video=0)).side_data["DISPLAYMATRIX"]) for each in (original, reader))
    assert new == old
    assert_intact(source, output)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "bt601.mov",
        "bear-vp9-odd-dimensions.webm",
        "roadtrip-vp92-10bit.webm",
        "sample_rotate_and_reflect.mp4",
        "hlg10-color-test.mp4",
    ],
)
def test_real_files_are_kept(name, astronaut, tmp_path):
    source, faces = shared(f"formats/video/{name}"), tmp_path / "faces.jsonl"
    # They show nobody, so a face is claimed for the first frame.

    faces.write_text(json.dumps(FoundFaces(name, 0, 0, next(mien.detect(astronaut[60:, 100:])).faces).to_dict()))
    output = mien.overlay(source, tmp_path / name, faces=faces)
    assert_intact(source, output)
    assert np.abs(shown_frames(source) - shown_frames(output))[1:].mean() < 2
    assert not [tag for tag in tags(output) if "GPS" in tag or "Location" in tag]


@pytest.fixture
def rich_video(clip, photo, tmp_path):
    (tmp_path / "words.srt").write_text(
        "1\n00:00:00,200 --> 00:00:00,900\nHéllo\n\n2\n00:00:01,200 --> 00:00:01,800\nAgain\n", "utf-8"
    )
    chapters = "".join(
        f"[CHAPTER]\nTIMEBASE=1/1000\nSTART={start}\nEND={start + 1000}\ntitle=Part {start}\n" for start in (0, 1000)
    )
    (tmp_path / "notes.txt").write_text(
        f";FFMETADATA1\ncopyright=Mine\ncreation_time=2020-02-03T04:05:06Z\nlocation=+48.85+002.35/\n{chapters}"
    )
    inputs = (
        "-i",
        clip,
        "-i",
        tmp_path / "words.srt",
        "-i",
        tmp_path / "notes.txt",
        "-attach",
        photo,
        "-metadata:s:t",
        "mimetype=image/png",
    )
    ffmpeg(*inputs, "-map", 0, "-map", 1, "-map_metadata", 2, "-c:v", "copy", "-c:a", "pcm_u8", tmp_path / "rich.mkv")
    return tmp_path / "rich.mkv"


@pytest.mark.slow
@pytest.mark.parametrize("suffix", [".mkv", ".mp4", ".mov", ".webm"])
def test_subtitles_chapters_and_notes_cross_to_any_container(suffix, rich_video, model, tmp_path, caplog):
    output = mien.edit(rich_video, model, tmp_path / f"out{suffix}")
    assert ffmpeg("-copyts", "-i", output, "-f", "srt", "-") == ffmpeg("-i", rich_video, "-f", "srt", "-")
    found = probe(output, "-show_chapters", "-show_format")
    assert [(float(each["start_time"]), each["tags"]["title"]) for each in found["chapters"]] == [
        (0, "Part 0"),
        (1, "Part 1000"),
    ]
    notes = {name.lower(): text for name, text in found["format"]["tags"].items()}
    assert notes["copyright"] == "Mine" and notes["creation_time"].startswith("2020-02-03T04:05:06")
    assert "48.85" not in str(notes) and len(streams(output, "v")) == 1
    assert ("audio stream 1 is re-encoded" in caplog.text) == (suffix in (".mp4", ".webm"))
    sound = np.frombuffer(ffmpeg("-i", output, "-ar", 8000, "-f", "s16le", "-"), np.int16)
    assert len(sound) == pytest.approx(16000, abs=500) and np.abs(np.fft.rfft(sound[4000:12000])).argmax() == 440


@pytest.mark.slow
@pytest.mark.parametrize("name", ["old.avi", "old.flv", "old.mpg", "old.ts", "old.wmv", "old.gif"])
def test_other_containers_become_mp4_in_step(name, clip, model, tmp_path):
    source = variant(clip, tmp_path / name, "-vf fps=25 -q:v 2")
    output = mien.edit(source, model, tmp_path / "out.mp4")
    assert np.diff(frame_times(output)) == pytest.approx(np.diff(frame_times(source)), abs=0.002)
    assert_only_the_face_changed(source, output)
    if name in ("old.avi", "old.flv"):  # the others are re-encoded, and their packets do not compare
        old, new = (float(streams(path, "v")[0]["start_time"]) - packets(path, "a")[0][0] for path in (source, output))
        assert new == pytest.approx(old, abs=0.025)


@pytest.mark.slow
def test_joined_recordings_play_on_in_step(clip, model, tmp_path):
    part = variant(clip, tmp_path / "part.ts", "-c copy")
    (tmp_path / "joined.ts").write_bytes(part.read_bytes() * 2)
    output = mien.edit(tmp_path / "joined.ts", model)
    times, sound = frame_times(output), packets(output, "a")
    assert len(times) == 48 and np.diff(times).min() > 0.08 and times[-1] < 4.2
    assert times[24] - sound[len(sound) // 2][0] == pytest.approx(times[0] - sound[0][0], abs=0.002)


@pytest.mark.slow
@settings(max_examples=6)
@given(st.floats(0, 1.4), st.floats(0.2, 1), st.sampled_from([".mp4", ".mkv"]))
def test_any_cut_keeps_picture_and_sound_together(clip, model, start, length, suffix):
    with tempfile.TemporaryDirectory() as folder:
        output = mien.edit(clip, model, Path(folder) / f"cut{suffix}", start=start, end=start + length)
        times = frame_times(clip)
        assert frame_times(output) == pytest.approx(
            times[(times >= start) & (times < start + length)] - start, abs=0.002
        )
        old, new = packets(clip, "a"), packets(output, "a")
    for time, digest in new:
        assert any(digest == other and abs(then - start - time) < 0.002 for then, other in old)
    assert new[0][0] <= 0.001 and new[-1][0] > min(length, 2 - start) - 0.05


def test_a_cut_trims_chapters_and_subtitles(rich_video, model):
    output = mien.edit(rich_video, model, start=1.1)
    assert ffmpeg("-copyts", "-i", output, "-f", "srt", "-").decode().split()[1:] == [
        "00:00:00,100",
        "-->",
        "00:00:00,700",
        "Again",
    ]
    assert [(each["start_time"], each["end_time"]) for each in probe(output, "-show_chapters")["chapters"]] == [
        ("0.000000", "0.900000")
    ]


@pytest.mark.slow
def test_damage_is_reported_and_keeps_sound_in_step(model, tmp_path, caplog):
    source = shared("formats/video/damaged-midstream.mpg")
    output = mien.edit(source, model, tmp_path / "out.mp4")
    assert "is damaged between 2.5" in caplog.text
    assert frame_times(output)[[0, 60, -1]] == pytest.approx([0, 2.4, 2.96], abs=0.001)
    assert packets(output, "a")[-1][0] == pytest.approx(packets(source, "a")[-1][0], abs=0.024)  # a packet


@pytest.mark.slow
@pytest.mark.parametrize("name", ["hole.mp4", "hole.mkv", "hole.ts"])
def test_a_hole_in_a_file_is_reported_and_stepped_over(name, clip, model, tmp_path, caplog):
    source = variant(clip, tmp_path / name, "-c:v libx264 -g 4 -c:a copy -movflags faststart -cluster_time_limit 200")
    expected, content = frame_times(source), bytearray(source.read_bytes())
    content[len(content) // 2 : len(content) // 2 + 9000] = bytes(9000)
    source.write_bytes(content)
    times = frame_times(mien.edit(source, model, tmp_path / "out.mp4"))
    assert "is damaged between" in caplog.text
    assert len(times) > 15 and times[-1] - times[0] == pytest.approx(expected[-1] - expected[0], abs=0.002)


@pytest.mark.slow
def test_quality_sets_the_encoder(clip, model, tmp_path):
    low, high = (mien.edit(clip, model, tmp_path / f"{quality}.mp4", quality=quality) for quality in (30, 100))
    assert int(streams(low, "v")[0]["bit_rate"]) < int(streams(high, "v")[0]["bit_rate"]) / 2


@pytest.mark.slow
def test_a_long_video_is_sampled_from_end_to_end(clip, tmp_path):
    ffmpeg("-stream_loop", 59, "-i", clip, "-c", "copy", tmp_path / "long.mp4")
    with Video(tmp_path / "long.mp4") as video:
        times = [frame.time for run in video.sample(120) for frame in run]
    assert 100 <= len(set(times)) <= 140 and min(times) < 1 and max(times) > 100


def test_tags_that_are_not_utf8_keep_their_bytes(clip, model, tmp_path):
    source = variant(clip, tmp_path / "latin.mkv", "-c copy -metadata copyright=Ren_e -metadata:s:a title=Caf_")
    source.write_bytes(source.read_bytes().replace(b"Ren_e", b"Ren\xe9e").replace(b"Caf_", b"Caf\xe9"))
    written = mien.edit(source, model).read_bytes()
    assert b"Ren\xe9e" in written and b"Caf\xe9" in written
