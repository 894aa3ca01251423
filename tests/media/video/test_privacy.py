"""Nothing that tells where a video was made, or shows a face unedited, reaches the output."""

from pathlib import Path

import matplotlib
import pytest
from PIL import Image
from support import ffmpeg, probe, streams, tags

import mien
from mien.media.video.tags import is_telemetry

TELEMETRY = [
    "HOME(10.0001,-20.0002) GPS(10.0003,-20.0004,16) ISO:100",
    "F/2.8, SS 141.87, ISO 110, EV 0, DZOOM 1.000, GPS (8.6, 49.8, 19), D 2.1m",
    '<font size="28">FrameCnt: 1 [iso : 100] [latitude: 41.42] [longtitude: 2.23] [rel_alt: 1.3]</font>',
    "$GPRMC,123519,A,4807.038,N,01131.000,E,022.4,084.4,230394,003.1,W*6A",
    "2024/05/06 07:08:09 N48.856 E2.352 54 km/h",
    "48°51'24\"N 2°21'08\"E",
    "48.856 N, 2.352 E",
    "-33.85678, 151.21530",
    '{"lat": 48.85, "lon": 2.35}',
]
SPEECH = [
    "The GPS says 2 more miles to home.",
    "It went from 10.50 to 20.25, at a latitude of 50 or so.",
    "I shot it at ISO 800.",
    "It is 30° outside, and I'm home: at last.",
    r"0,0,Default,,0,0,0,,{\pos(120.12345,80.54321)}A sign",
    r"0,0,Default,,0,0,0,,{\an7\p1}m 1.23456 2.34567 l 3.45678 4.56789{\p0}",
]


def write_subtitles(path, *lines):
    cues = (f"{n + 1}\n00:00:00,{n}00 --> 00:00:00,{n}90\n{line}\n\n" for n, line in enumerate(lines))
    path.write_text("".join(cues), "utf-8")
    return path


@pytest.mark.parametrize("cue", TELEMETRY + SPEECH)
def test_a_log_is_told_from_speech(cue):
    assert is_telemetry([cue.encode()]) == (cue in TELEMETRY)


@pytest.mark.parametrize(
    ("name", "codec"), [("drone.mp4", "mov_text"), pytest.param("drone.mkv", "ass", marks=pytest.mark.slow)]
)
def test_telemetry_goes_and_subtitles_stay(name, codec, clip, model, tmp_path, caplog):
    log = write_subtitles(tmp_path / "log.srt", "Waiting", *TELEMETRY[:2])
    words = write_subtitles(tmp_path / "words.srt", *SPEECH[:3], "Steer for 12.3456, 65.4321!")
    maps = "-map 0 -map 1 -map 2 -c copy -c:s".split()  # noqa: SIM905
    ffmpeg("-i", clip, "-i", log, "-i", words, *maps, codec, source := tmp_path / name)
    output = mien.edit(source, model, end=0.5)
    assert b"10.0003" not in output.read_bytes() and "without telemetry" in caplog.text
    assert len(streams(output, "s")) == 1
    assert ffmpeg("-i", output, "-f", "srt", "-") == ffmpeg("-i", source, "-map", "0:s:1", "-f", "srt", "-")


def test_fonts_stay_and_pictures_go_whatever_they_are_called(clip, photo, model, tmp_path, caplog):
    font = Path(matplotlib.get_data_path(), "fonts", "ttf", "cmr10.ttf")
    Image.open(photo).save(cover := tmp_path / "cover.webp")
    attached = [(font, "application/octet-stream"), (cover, "image/webp"), (cover, "font/ttf"), (photo, "image/png")]
    options = [
        word
        for number, (path, kind) in enumerate(attached)
        for word in ("-attach", path, f"-metadata:s:t:{number}", f"mimetype={kind}")
    ]
    ffmpeg("-i", clip, *options, "-metadata:s:t:0", "title=Elm Street", "-c", "copy", tmp_path / "in.mkv")
    output = mien.edit(tmp_path / "in.mkv", model, end=0.3)
    content = output.read_bytes()
    assert font.read_bytes() in content and b"WEBP" not in content and b"IHDR" not in content and b"Elm" not in content
    assert [each["tags"]["filename"] for each in streams(output, "t")] == [font.name]
    assert "not a font" in caplog.text and "a cover picture" in caplog.text


@pytest.mark.parametrize("name", ["in.mov", "in.mkv"])
def test_only_tags_known_to_be_safe_stay(name, clip, model, tmp_path, caplog):
    private = ["title", "comment", "description", "keywords", "city", "CameraSerial", "com.example.owner", "location"]
    secrets = "".join(f"{key}=Elm Street\n" for key in private)
    (notes := tmp_path / "notes.txt").write_text(
        f";FFMETADATA1\n{secrets}copyright=Mine\nartist=Me\ncom.apple.quicktime.creationdate=2020-02-03T04:05:06\n"
        "[CHAPTER]\nTIMEBASE=1/1000\nSTART=0\nEND=900\ntitle=Opening\nplace=Elm Street\n"
    )
    on_streams = ["title=Elm Street", "handler_name=Elm Street", "owner=Elm Street"]
    options = [word for tag in on_streams for word in ("-metadata:s:v", tag)]
    options += ["-metadata:s:a", "language=fra", "-metadata:s:a", "owner=Elm Street", "-movflags", "use_metadata_tags"]
    ffmpeg("-i", clip, "-i", notes, "-map_metadata", 1, "-c", "copy", *options, source := tmp_path / name)
    output = mien.edit(source, model, end=0.3)
    assert b"Elm" in source.read_bytes() and b"Elm" not in output.read_bytes() and "Elm" not in str(tags(output))
    assert not caplog.text
    found = probe(output, "-show_format", "-show_chapters")
    kept = {key.lower(): text for key, text in found["format"]["tags"].items()}
    assert (kept["copyright"], kept["artist"], kept["com.apple.quicktime.creationdate"][:4]) == ("Mine", "Me", "2020")
    assert found["chapters"][0]["tags"] == {"title": "Opening"} and streams(output, "a")[0]["tags"]["language"] == "fra"
