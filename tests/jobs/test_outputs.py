"""Nothing lost, nothing leaked."""

import os
import signal
import socket
import subprocess
import sys
import textwrap

import pytest
from PIL import Image
from support import MIEN, ffmpeg, frame_times, linux_only, packets, posix_only, run_mien, shown_frames, state, tool

import mien

SIGKILL = 9


def names(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())


@pytest.mark.slow
def test_a_folder_is_mirrored_past_strays_and_bad_files(photo, clip, model, tmp_path):
    (folder := tmp_path / "in" / "trip").mkdir(parents=True)
    for name, content in {
        ".DS_Store": b"\0",
        "Thumbs.db": b"\xd0\xcf",
        "notes.txt": b"hi",
        "._a.jpg": b"x",
        "bad.jpg": b"x",
    }.items():
        (folder / name).write_bytes(content)
    for name, source in {"a.png": photo, "a.jpg": photo, "B": photo, "c.MP4": clip}.items():
        (folder / name).write_bytes(source.read_bytes())
    result = run_mien("edit", tmp_path / "in", "--with", model)
    assert names(tmp_path / "in-mien") == ["trip/B.png", "trip/a-2.png", "trip/a.png", "trip/c.MP4"]
    assert result.returncode == 1 and len(result.stdout.splitlines()) == 4
    assert "bad.jpg" in result.stderr.splitlines()[0] and result.stderr.splitlines()[1:] == [
        "mien: 1 of 5 files failed"
    ]


def test_inputs_of_one_name_do_not_collide(photo, model, tmp_path):
    for folder in "ab":
        (tmp_path / folder).mkdir()
        Image.open(photo).save(tmp_path / folder / "same.png")
    written = mien.edit([tmp_path / "a" / "same.png", tmp_path / "b" / "same.png"], model, tmp_path / "out")
    assert [path.name for path in written] == ["same.png", "same-2.png"]


@posix_only
def test_nothing_is_replaced_unasked_and_an_input_never(photo, model, tmp_path):
    (output := tmp_path / "out.png").write_text("precious")
    with pytest.raises(mien.FileError, match="already exists"):
        mien.edit(photo, model, output)
    assert output.read_text() == "precious"
    assert state(mien.edit(photo, model, output, overwrite=True)) == "Valid"
    (tmp_path / "link.png").symlink_to(output)
    with pytest.raises(mien.FileError, match="is an input"):
        mien.edit(tmp_path / "link.png", model, output, overwrite=True)


@pytest.mark.parametrize("name", ["out.png", "out.mp4"])
@posix_only
@pytest.mark.slow
def test_a_full_disk_leaves_no_output(name, photo, clip, model, tmp_path):
    import resource

    mien.edit(photo, model, tmp_path / "makes-the-key.jpg").unlink()
    source = photo if name == "out.png" else clip
    result = run_mien(
        "edit",
        source,
        "--with",
        model,
        "-o",
        tmp_path / name,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20000,) * 2),
    )
    assert result.returncode == 1 and len(result.stderr.splitlines()) == 1 and name in result.stderr, result.stderr
    assert "File too large" in result.stderr and names(tmp_path) == []


@pytest.fixture(scope="module")
def long_clip(clip, tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.mp4"
    ffmpeg("-stream_loop", 14, "-i", clip, "-vf", "scale=144:112", "-c:v", "libx264", "-preset", "veryfast", path)
    return path


def stopped_late(number, *arguments):
    """Run the command line, and have it send itself a signal 28 s into the video."""
    script = f"""
        import os
        from mien.cli import main
        from mien.media.video.writer import VideoWriter
        def write(self, frame, edited, write=VideoWriter.write):
            os.kill(os.getpid(), {number}) if frame.time > 28 else write(self, frame, edited)
        VideoWriter.write = write
        main()
    """
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)], capture_output=True, text=True
    )


@pytest.mark.parametrize(("number", "name"), [(SIGKILL, "out.mp4"), (signal.SIGTERM, "out.mkv")])
@posix_only
@pytest.mark.slow
def test_an_interrupted_video_resumes(number, name, long_clip, model, tmp_path):
    command = ("edit", long_clip, "--with", model, "-o", output := tmp_path / name)
    stopped = stopped_late(number, *command)
    assert stopped.returncode in (130, -SIGKILL) and "Traceback" not in stopped.stderr and not output.exists()
    assert "resuming at 2" in run_mien(*command).stderr
    assert frame_times(output) == pytest.approx(frame_times(long_clip), abs=0.001)
    assert [digest for _, digest in packets(output, "a")] == [digest for _, digest in packets(long_clip, "a")]
    difference = abs(shown_frames(output) - shown_frames(long_clip))
    assert difference[..., 120:].mean(axis=(1, 2)).max() < 3 and difference[:, 50:75, 62:82].mean(axis=(1, 2)).min() > 3
    assert state(output) == "Valid" and not [each for each in names(tmp_path) if each.startswith(".")]


@posix_only
@pytest.mark.slow
def test_other_options_start_afresh(long_clip, model, tmp_path):
    command = ("edit", long_clip, "--with", model, "-o", tmp_path / "out.mp4")
    stopped_late(signal.SIGINT, *command)
    assert len(names(tmp_path)) == 1
    result = run_mien(*command, "--end", 1)
    assert (result.returncode, result.stderr, names(tmp_path)) == (0, "", ["out.mp4"])


@pytest.mark.slow
def test_a_second_run_cannot_write_the_same_video(clip, model, tmp_path):
    results = []

    def meddle(*_):
        results.extend([] if results else [run_mien("edit", clip, "--with", model, "-o", tmp_path / "out.mp4")])

    assert state(mien.edit(clip, model, tmp_path / "out.mp4", progress=meddle)) == "Valid"
    assert "being written by another mien" in results[0].stderr


def test_a_manifest_that_a_source_points_to_is_not_fetched(photo, model, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}"
        xmp = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
            <rdf:Description xmlns:dcterms="http://purl.org/dc/terms/"
            dcterms:provenance="{address}/m.c2pa"/></rdf:RDF></x:xmpmeta>"""
        Image.open(photo).save(tmp_path / "remote.jpg", xmp=xmp.encode())
        (tmp_path / "list.mp4").write_text(
            f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}/a.ts\n#EXT-X-ENDLIST\n"
        )
        assert state(mien.edit(tmp_path / "remote.jpg", model)) == "Valid"
        for call in (lambda: mien.inspect(tmp_path / "remote.jpg"), lambda: mien.edit(tmp_path / "list.mp4", model)):
            with pytest.raises(mien.FileError):
                call()
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@linux_only
@pytest.mark.slow
def test_no_command_opens_a_network_socket(photo, clip, model, tmp_path):
    commands = [
        ("edit", clip, photo, "--with", model, "-o", tmp_path / "out"),
        ("inspect", tmp_path / "out" / clip.name),
        ("train", "swap", photo, photo, "-o", tmp_path / "pair", "--minutes", 0.01),
    ]
    for command in commands:
        tool("strace", "-f", "--seccomp-bpf", "-e", "trace=socket", "-o", tmp_path / "calls", *MIEN, *command)
        assert "exited with 0" in (calls := (tmp_path / "calls").read_text()) and "AF_INET" not in calls


@pytest.mark.slow
def test_editing_needs_no_training_library_and_training_says_how_to_get_one(photo, model, tmp_path):
    script = "import sys; sys.modules.update(torch=None, onnx=None, scipy=None); import mien.__main__"

    def run(*arguments):
        return subprocess.run(
            [sys.executable, "-c", script, *map(os.fspath, arguments)], capture_output=True, text=True
        )

    assert run("edit", photo, "--with", model, "-o", tmp_path / "out.jpg").returncode == 0
    refused = run("train", "swap", photo, photo, "-o", tmp_path / "pair")
    assert (
        refused.returncode == 1 and 'pip install ".[train]"' in refused.stderr and len(refused.stderr.splitlines()) == 1
    )
