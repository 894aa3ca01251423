"""Resuming, privacy and races, where results become files."""

import json
import os
import shutil
import stat
import tempfile
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image
from support import ffmpeg, flat_model, posix_only, shown_frames

import mien
from mien.analysis.identity import Embedder
from mien.errors import blame
from mien.media.video.journal import Journal, unpack_packet

RATE = 5
QUICK = {"encoder": "ffv1"}  # whose packets come without delay, and whose keyframes come often


def film(path, pictures):
    with av.open(path, "w") as container:
        height, width = pictures[0].shape[:2]
        stream = container.add_stream("libx264", RATE, {"crf": "10", "preset": "ultrafast"}, width=width, height=height)
        for picture in pictures:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(picture)))
        container.mux(stream.encode())
    return path


def interrupt(at, *arguments, **options):
    def stop(label, done, total):
        if done >= at:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        mien.edit(*arguments, progress=stop, **QUICK, **options)


def modes(folder):
    return {path.suffix: stat.S_IMODE(path.stat().st_mode) for path in folder.iterdir()}


@pytest.mark.slow
def test_a_resumed_run_still_refuses_two_people_in_turn(astronaut, hopper, tmp_path, caplog):
    first = astronaut[:, 32:288]
    source = film(tmp_path / "turns.mp4", [first] * 10 + [first * 0] * 70 + [hopper] * 5)
    arguments = source, flat_model(tmp_path / "anyone.onnx", defaults={"anyone": 1}), tmp_path / "out.mkv"
    interrupt(7, *arguments)
    with caplog.at_level("INFO", "mien"), pytest.raises(mien.FileError, match="several people"):
        mien.edit(*arguments, **QUICK)
    assert "resuming at" in caplog.text and not arguments[2].exists()


@pytest.mark.slow
def test_a_resumed_run_still_leaves_a_look_alike_alone(astronaut, hopper, model, tmp_path, caplog, monkeypatch):
    """The second person passes for the first, and is found out only while both are seen."""
    monkeypatch.setattr(Embedder, "threshold", property(lambda _: -1, lambda *_: None), raising=False)
    both, one = np.hstack([astronaut, hopper]), np.hstack([astronaut * 0, hopper])
    source = film(tmp_path / "both.mp4", [both] * 5 + [one] * 35)
    # Listed, so that the tracks are the same whatever the threshold.
    faces = next(mien.detect(both)).to_dict()["faces"]
    alike = [face for face in faces if face["box"][0] > 320]
    lines = [{"file": str(source), "frame": each, "faces": faces if each < 5 else alike} for each in range(40)]
    (listed := tmp_path / "faces.jsonl").write_text("\n".join(map(json.dumps, lines)))
    arguments, options = (source, model, tmp_path / "out.mkv"), {"only": astronaut, "faces": listed}
    interrupt(6, *arguments, **options)
    with caplog.at_level("INFO", "mien"):
        change = np.abs(shown_frames(mien.edit(*arguments, **QUICK, **options)) - shown_frames(source))
    assert "resuming at" in caplog.text and len(change) == 40
    assert change[:5, :, :80].max() > 40 and change[..., 80:].max() < 5


@posix_only
def test_the_journal_is_private_and_the_result_no_wider_than_its_input(clip, model, tmp_path):
    source, seen = Path(shutil.copy(clip, tmp_path)), {}
    source.chmod(0o640)
    mien.edit(source, model, tmp_path / "out", end=0.3, progress=lambda *_: seen.update(modes(tmp_path / "out")))
    assert seen == {".resume": 0o600, ".part": 0o600} and modes(tmp_path / "out")[".mp4"] & ~0o640 == 0


@posix_only
def test_no_verb_writes_wider_than_its_input(photo, model, tmp_path):
    (source := Path(shutil.copy(photo, tmp_path))).chmod(0o600)
    out = tmp_path / "out"
    mien.edit(source, model, out)
    mien.overlay(source, out / "drawn.png")
    mien.extract(source, out / "people", size=64)
    for name in ("frames", "morph.mp4", "morph.gif"):
        mien.morph([source, photo], out / name, frames=2, size=64)
    assert {path.stat().st_mode & 0o077 for path in (out, *out.rglob("*"))} == {0}


@pytest.mark.parametrize("name", ["edit.mp4", "edit.png", "morph.mp4", "morph.gif"])
def test_an_output_that_appears_meanwhile_is_not_replaced(name, photo, clip, tmp_path):
    output = tmp_path / name

    def meddle(*_):
        output.write_text("precious")

    with pytest.raises(mien.FileError, match="already exists"):
        if name.startswith("morph"):
            mien.morph([photo, photo], output, frames=2, size=64, progress=meddle)
        else:
            mien.overlay(clip if name.endswith("mp4") else photo, output, on_faces=meddle)
    assert output.read_text() == "precious"


@posix_only
def test_a_read_only_folder_is_named_as_the_cause(clip):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o555)
        user, output = os.geteuid(), Path(folder, "out.mp4")
        os.seteuid(user or 65534)  # root may write anywhere
        try:
            with pytest.raises(mien.FileError, match="Permission denied"), blame(output, "cannot be written"):
                Journal(output, "job", clip)
        finally:
            os.seteuid(user)


@pytest.mark.parametrize(("torn", "kept"), [(0, 6), (30, 6), (200, 3), (500, 0)])
def test_a_torn_journal_goes_on_from_its_last_whole_keyframe(torn, kept, tmp_path):
    output = tmp_path / "out.mp4"
    with pytest.raises(KeyboardInterrupt), Journal(output, "job", tmp_path) as journal:
        for number in range(8):
            journal.add(unpack_packet((number, number, 1, number % 3 == 0, bytes([number]) * 64)), True)
        raise KeyboardInterrupt
    journal.path.write_bytes(journal.path.read_bytes()[: -torn or None] + bytes(torn))
    with Journal(output, "job", tmp_path) as journal:
        assert [bytes(packet)[0] for packet in journal.packets()] == list(range(kept))
        assert journal.next_pts == (kept or None)


@pytest.mark.parametrize("verb", ["photo", "video", "morph"])
def test_faces_from_a_picture_of_another_size_are_refused(verb, photo, clip, model, tmp_path):
    source = tmp_path / ("a.mp4" if verb == "video" else "a.png")
    line = next(mien.detect(photo)).to_dict() | {"file": str(source)}
    (faces := tmp_path / "faces.jsonl").write_text(json.dumps(line))
    ffmpeg("-i", clip, "-c", "copy", source) if verb == "video" else Image.open(photo).resize((640, 512)).save(source)
    with pytest.raises(mien.FileError, match="another size"):
        if verb == "morph":
            mien.morph(source, tmp_path / "mean.png", average=True, faces=faces)
        else:
            mien.edit(source, model, faces=faces)
