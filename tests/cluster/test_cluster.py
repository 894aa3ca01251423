"""A cluster of two workers against one machine."""

import json
import os
import shutil
import signal
import socket
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from local_cluster import TOKEN, local_cluster
from PIL import Image
from support import ffmpeg, flat_model, frame_times, packets, posix_only, run_mien, shown_frames, state, streams

import mien
from mien.cluster import driver, following, segments, workers
from mien.cluster.excerpts import Excerpt
from mien.media.video.reader import Video

RATE, SECONDS = 10, 7
WIDTH, HEIGHT = 448, 224

pytestmark = pytest.mark.cluster


@pytest.fixture(scope="module")
def cluster():
    with pytest.MonkeyPatch.context() as patch, local_cluster() as (address, home):
        for name, value in TOKEN.items():
            patch.setenv(name, value)
        patch.setattr(segments, "SEGMENT_SECONDS", 2)
        with workers.connect(address):
            yield address
        assert not (home / "mien").exists(), "a worker made a signing key"
        assert not [path for path in home.glob("tmp*") if path.is_file()], "a worker left footage behind"


@pytest.fixture(scope="module")
def pair(cluster, tmp_path_factory, photo, hopper):
    """One person who sways, and another who comes late, with uneven frame times."""
    folder = tmp_path_factory.mktemp("pair")
    Image.fromarray(hopper).save(folder / "hopper.png")
    ffmpeg(
        *("-loop", 1, "-r", RATE, "-i", photo, "-loop", 1, "-r", RATE, "-i", folder / "hopper.png"),
        *("-f", "lavfi", "-i", "sine=440:r=44100", "-t", SECONDS, "-filter_complex"),
        f"[0]crop=224:224:48+12*sin(t):0,pad={WIDTH}:{HEIGHT}[a];[1]scale=224:224[b];"
        "[a][b]overlay=224:0:enable='gte(t,4.5)',select='mod(n,17)-5',format=yuv420p",
        *("-fps_mode", "vfr", "-c:v", "libx264", "-crf", 14, "-g", RATE, "-c:a", "aac", folder / "pair.mp4"),
    )
    with Video(folder / "pair.mp4") as video:
        assert len(segments.divide_video(video, 0, SECONDS)) >= 3
    return folder / "pair.mp4"


@pytest.fixture(scope="module")
def alone(pair, model):
    return mien.edit(pair, model, pair.with_name("alone.mp4"))


def assert_alike(spread, alone):
    assert frame_times(spread).tolist() == frame_times(alone).tolist()
    assert packets(spread, "a") == packets(alone, "a")
    assert np.abs(shown_frames(spread) - shown_frames(alone)).mean(axis=(1, 2)).max() < 1
    assert state(spread) == "Valid"
    assert mien.inspect(spread)["credentials"]["edits"] == mien.inspect(alone)["credentials"]["edits"]


def test_only_the_chosen_person_is_edited_as_on_one_machine(cluster, pair, model, photo, tmp_path):
    spread = mien.edit(pair, model, tmp_path / "spread.mp4", only=photo, cluster=cluster)
    assert_alike(spread, mien.edit(pair, model, tmp_path / "alone.mp4", only=photo))
    change = np.abs(shown_frames(spread) - shown_frames(pair))
    assert change[:, :, :72].max(axis=(1, 2)).min() > 40 and change[:, :, 76:].max() < 20


def test_tracks_cross_joins_with_their_numbers_and_without_a_jump(cluster, pair):
    spread, alone = list(mien.detect(pair, cluster=cluster)), list(mien.detect(pair))

    def outline(frames):
        return [(each.file, each.frame, each.time, [face.track for face in each.faces]) for each in frames]

    assert outline(spread) == outline(alone) and len(alone[-1].faces) == 2
    apart = np.array(
        [one.faces[0].landmarks - other.faces[0].landmarks for one, other in zip(spread, alone, strict=True)]
    )
    assert np.abs(np.diff(apart, axis=0)).mean(axis=(1, 2)).max() < 0.5


def test_a_stretch_with_faces_from_a_file_in_another_codec(cluster, pair, model, tmp_path):
    lines = [found.to_dict() for found in mien.detect(pair)]
    (tmp_path / "faces").write_text("\n".join(json.dumps(line) for line in lines if line["frame"] % 3))
    options = {"faces": tmp_path / "faces", "start": 1.25, "end": 6.5, "encoder": "libx265"}
    spread = mien.edit(pair, model, tmp_path / "spread.mkv", cluster=cluster, **options)
    assert_alike(spread, mien.edit(pair, model, tmp_path / "alone.mkv", **options))
    assert streams(spread, "v")[0]["codec_name"] == "hevc"


def test_enlarging_keeps_rotation_and_open_groups_of_pictures(cluster, pair, tmp_path):
    ffmpeg("-i", pair, "-s", "96x48", "-c:v", "libx264", "-x264-params", "open-gop=1:keyint=10", tmp_path / "flat.mp4")
    ffmpeg("-i", tmp_path / "flat.mp4", "-c", "copy", "-metadata:s:v", "rotate=90", source := tmp_path / "turned.mov")
    spread = mien.upscale(source, tmp_path / "spread.mov", quality=100, cluster=cluster)
    assert_alike(spread, mien.upscale(source, tmp_path / "alone.mov", quality=100))
    assert streams(spread, "v")[0]["width"] == 192


def test_a_swap_for_anyone_refuses_people_who_never_share_a_segment(cluster, pair, tmp_path):
    anyone, turns = flat_model(tmp_path / "anyone.onnx", defaults={"anyone": 1}), tmp_path / "turns.mp4"
    ffmpeg(
        "-i", pair, "-vf", "crop=224:224:'224*gte(t,4.5)':0,drawbox=t=fill:enable='between(t,2,5.5)'", "-g", RATE, turns
    )
    for address in (None, cluster):
        with pytest.raises(mien.FileError, match=r"turns\.mp4: shows several people"):
            mien.edit(turns, anyone, tmp_path / "out" / "refused.mp4", cluster=address)
    assert not any((tmp_path / "out").iterdir())


def test_a_folder_needs_no_shared_files_and_names_its_failures(cluster, photo, clip, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # where no worker stands
    Path("in").mkdir()
    for source in (photo, clip):
        shutil.copy(source, "in")
    Image.new("RGB", (64, 64)).save("in/blank.png")
    own = Path(shutil.copy(model, "own.onnx"))
    with pytest.raises(mien.BatchError) as raised:
        mien.edit("in", own, "out", cluster=cluster)
    assert [(type(each), str(each)) for each in raised.value.failures] == [
        (mien.NoFaceError, "in/blank.png: shows no face")
    ]
    assert [state(path) for path in raised.value.written] == ["Valid", "Valid"]
    assert np.array_equal(Image.open("out/astronaut.png"), Image.open(mien.edit(photo, own, "alone.png")))
    assert_alike("out/clip.mp4", mien.edit(clip, own, "alone.mp4"))
    Path("in/blank.png").unlink()
    drawn = run_mien("detect", "in", "--json", "-o", "drawn", "--cluster", cluster)
    assert drawn.returncode == 0 and state("drawn/clip.mp4") == "Valid"
    listed = [found.to_dict() for found in mien.detect("in", cluster=cluster)]
    assert [*map(json.loads, drawn.stdout.splitlines())] == listed == [found.to_dict() for found in mien.detect("in")]


@posix_only
def test_a_killed_worker_costs_only_its_segment(cluster, pair, alone, model, tmp_path, monkeypatch):
    log, paint = tmp_path / "log", driver.render_segment

    def mortal_paint(pipeline, source, span, *others):
        with log.open("a") as file:
            print(span[0], file=file)
        if 0 < span[0] < 4 and log.read_text().split().count(str(span[0])) == 1:
            os.kill(os.getpid(), signal.SIGKILL)
        return paint(pipeline, source, span, *others)

    monkeypatch.setattr(driver, "render_segment", mortal_paint)
    assert_alike(mien.edit(pair, model, tmp_path / "spread.mp4", cluster=cluster), alone)
    assert sorted(Counter(log.read_text().split()).values())[-3:] == [1, 1, 2]


def test_a_failed_run_goes_on_from_its_finished_segments(cluster, pair, alone, model, tmp_path, monkeypatch, caplog):
    paint, output = driver.render_segment, tmp_path / "spread.mp4"

    def failing_paint(pipeline, source, span, *others):
        if span[1] > SECONDS:
            raise OSError("no space")
        return paint(pipeline, source, span, *others)

    with monkeypatch.context() as patch, pytest.raises(mien.FileError, match=r"failed on the cluster .*no space"):
        patch.setattr(driver, "render_segment", failing_paint)
        mien.edit(pair, model, output, cluster=cluster)
    assert not output.exists()
    with caplog.at_level("INFO", "mien"):
        mien.edit(pair, model, output, cluster=cluster)
    assert "resuming at" in caplog.text
    assert_alike(output, alone)


def test_a_cluster_goes_on_from_one_machine_and_decides_as_an_unbroken_run(
    cluster, pair, model, photo, tmp_path, caplog
):
    def stop(label, done, total):
        if done > 3:
            raise KeyboardInterrupt

    options = {"only": photo, "encoder": "ffv1"}
    with pytest.raises(KeyboardInterrupt):
        mien.edit(pair, model, tmp_path / "spread.mkv", progress=stop, **options)
    with caplog.at_level("INFO", "mien"):
        spread = mien.edit(pair, model, tmp_path / "spread.mkv", cluster=cluster, **options)
    assert "resuming at" in caplog.text
    assert_alike(spread, mien.edit(pair, model, tmp_path / "alone.mkv", **options))


@pytest.mark.parametrize("name", ["interlaced.mp4", "growing.webm", "alpha.webm", "prores.mov"])
def test_unusual_video_is_edited_as_on_one_machine(name, cluster, pair, model, tmp_path):
    source, half = tmp_path / name, ("-i", pair, "-t", 2, "-g", 5, "-vf", "crop=224:224:0:0")
    vp9 = "-c:v", "libvpx-vp9", "-deadline", "realtime", "-c:a", "libopus"
    if name == "growing.webm":
        ffmpeg(*half, "-s", "112x112", *vp9, tmp_path / "small.webm")
        ffmpeg(*half, *vp9, tmp_path / "large.webm")
        (tmp_path / "list").write_text("file small.webm\nfile large.webm")
        ffmpeg("-f", "concat", "-i", tmp_path / "list", "-c", "copy", source)
    else:
        coding = {
            "interlaced.mp4": ("-flags", "+ildct+ilme", "-top", 1),
            "alpha.webm": ("-pix_fmt", "yuva420p", *vp9),
            "prores.mov": ("-c:v", "prores_ks"),
        }
        ffmpeg(*half, *coding[name], source)
    spread = mien.edit(source, model, tmp_path / "spread", quality=100, cluster=cluster)
    alone = mien.edit(source, model, tmp_path / "alone", quality=100)
    assert_alike(spread, alone)
    for fact in ("codec_name", "pix_fmt", "field_order", "width", "tags"):
        assert streams(spread, "v")[0].get(fact) == streams(alone, "v")[0].get(fact)
    assert streams(spread, "v")[0]["width"] == 224


def test_a_face_that_the_detector_has_lost_is_carried_over_a_join(cluster, pair, model, tmp_path, monkeypatch):
    follow = following.follow_faces

    def blind_follow(pipeline, source, span, known):
        sightings = follow(pipeline, source, span, known)
        return [replace(each, faces=[]) for each in sightings] if span[0] > 0 and known is None else sightings

    monkeypatch.setattr(following, "follow_faces", blind_follow)
    tracks = [[face.track for face in found.faces] for found in mien.detect(pair, cluster=cluster)]
    assert tracks == [[face.track for face in found.faces] for found in mien.detect(pair)]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.slow
def test_an_excerpt_is_a_small_part_of_its_file_and_gives_the_same_frames(tmp_path, suffix):
    source = (tmp_path / "noise").with_suffix(suffix)
    ffmpeg(
        "-f",
        "lavfi",
        "-i",
        "testsrc=128x96:30:d=30,noise=alls=60:allf=t",
        "-g",
        30,
        "-preset",
        "veryfast",
        "-pix_fmt",
        "yuv420p",
        source,
    )
    with Video(source) as video:
        excerpt = Excerpt.of_video(video, 15.5, 17)
        expected = [(frame.time, frame.decoded.to_ndarray().tobytes()) for frame in video.frames(15.5, 17)]
    with excerpt.laid_out() as path, Video(path) as video:
        frames = video.frames(15.5, 17, numbered=False)
        assert [(frame.time, frame.decoded.to_ndarray().tobytes()) for frame in frames] == expected
    assert len(expected) == 45 and sum(map(len, excerpt.blocks.values())) < excerpt.size / 2


def test_a_wrong_address_is_refused_at_once(photo, astronaut, tmp_path):
    for address in ("local", "", "127.0.0.1:port", "ray://127.0.0.1:1"):
        with pytest.raises(mien.UsageError, match="HOST:PORT"):
            mien.upscale(photo, tmp_path, cluster=address)
    with socket.socket() as unused, pytest.raises(mien.FileError, match="has no Ray cluster"):
        unused.bind(("127.0.0.1", 0))
        mien.upscale(photo, tmp_path, cluster=f"127.0.0.1:{unused.getsockname()[1]}")
    with pytest.raises(mien.UsageError, match="must be a file"):
        mien.upscale(astronaut, cluster="127.0.0.1:1")
