import os
import struct
import zlib

import numpy as np
import onnx
import pytest
from PIL import Image
from support import ffmpeg, flat_model, linux_only, run_mien

import mien
from mien.model_files.card import CARD_KEY


def huge_png(path, *_):
    def chunk(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    header = chunk(b"IHDR", struct.pack(">IIBBBBB", 40000, 40000, 8, 2, 0, 0, 0))
    path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", zlib.compress(bytes(10**6))) + chunk(b"IEND", b""))


def halved(path):
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])


def half_photo(path, photo, clip):
    Image.open(photo).save(path)
    halved(path)


def half_video(*options):
    def make(path, photo, clip):
        ffmpeg("-stream_loop", 3, "-i", clip, "-c", "copy", *options, path)
        halved(path)

    return make


BAD_INPUTS = {
    "missing.jpg": (lambda *_: None, "does not exist"),
    "empty.jpg": (lambda path, *_: path.touch(), "is empty"),
    "huge.png": (huge_png, "limit of 300 megapixels"),
    "huge.y4m": (lambda path, *_: path.write_bytes(b"YUV4MPEG2 W16000 H16000 F25:1 C420\nFRAME\n"), "limit of 8192"),
    **{f"half.{suffix}": (half_photo, "") for suffix in ("jpg", "png", "webp", "heic", "avif", "tif", "gif", "bmp")},
    "text.mp4": (lambda path, *_: path.write_text("Shopping list\n" * 99), "not a photo or a video"),
    "playlist.mp4": (
        lambda path, _, clip: path.write_text(f"ffconcat version 1.0\nfile {clip}\n"),
        "not a photo or a video",
    ),
    "sound.mp4": (lambda path, _, clip: ffmpeg("-i", clip, "-vn", path), "holds no picture"),
    "half.mp4": (half_video(), "not a photo or a video"),
    "half-streamable.mp4": (half_video("-movflags", "faststart"), "cut short"),
    "half.mkv": (half_video(), "cut short"),
    "pipe.jpg": (lambda path, *_: os.mkfifo(path), "not an ordinary file"),
    "faceless.png": (lambda path, *_: Image.linear_gradient("L").save(path), "shows no face"),
    "dot.png": (lambda path, *_: Image.new("RGB", (1, 1)).save(path), "shows no face"),
    "faceless.mp4": (lambda path, *_: ffmpeg("-f", "lavfi", "-i", "testsrc2=d=1:s=160x120", path), "shows no face"),
}


@linux_only
@pytest.mark.slow
@pytest.mark.parametrize("name", BAD_INPUTS)
def test_a_bad_input_gives_one_line_and_no_output(name, photo, clip, model, tmp_path):
    import resource

    make, cause = BAD_INPUTS[name]
    make(tmp_path / name, photo, clip)
    result = run_mien(
        "edit",
        tmp_path / name,
        "--with",
        model,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9,) * 2),
    )
    assert (result.returncode, result.stdout, len(result.stderr.splitlines())) == (1, "", 1), result.stderr
    assert name in result.stderr and cause in result.stderr
    assert {path.name for path in tmp_path.iterdir()} <= {name}


def changed(change):
    def make(path):
        graph = onnx.load(flat_model(path))
        change(graph)
        path.write_bytes(graph.SerializeToString())

    return make


def reads_a_file(model):
    tensor = model.graph.initializer[0]
    tensor.data_location = onnx.TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value="other.bin")


def sparse_file(path):
    with path.open("wb") as file:
        file.truncate(2**30 + 1)


BAD_MODELS = {
    "missing": (lambda path: None, "neither a model file"),
    "empty": (lambda path: path.touch(), "not an ONNX file"),
    "half": (lambda path: halved(flat_model(path)), "not a whole ONNX file"),
    "huge": (sparse_file, "limit of 1 GiB"),
    "no card": (changed(lambda model: model.ClearField("metadata_props")), "has no card"),
    "newer": (changed(lambda model: onnx.helper.set_model_props(model, {CARD_KEY: '{"format": 99}'})), "newer mien"),
    "external": (changed(reads_a_file), "reads weights from other files"),
    "custom": (changed(lambda model: setattr(model.graph.node[0], "domain", "com.example")), "custom operators"),
    "wrong size": (lambda path: flat_model(path, size=32), "failed to run"),
    "vast size": (lambda path: flat_model(path, size=10**6), "out of range"),
    "wrong task": (lambda path: flat_model(path, task="detector"), "where a swap or look or restore model is needed"),
    "not numbers": (lambda path: flat_model(path, level=np.nan), "not numbers"),
    "bad portrait": (lambda path: flat_model(path, subject=("AAAA",)), "damaged card"),
}


@pytest.mark.parametrize("name", BAD_MODELS)
def test_a_bad_model_is_named(name, photo, tmp_path):
    make, cause = BAD_MODELS[name]
    make(tmp_path / "bad.onnx")
    with pytest.raises(mien.FileError, match=rf"bad\.onnx: .*{cause}"):
        mien.edit(photo, tmp_path / "bad.onnx", tmp_path / "out.png")


def test_a_card_cannot_steer_the_terminal(tmp_path):
    result = run_mien("inspect", flat_model(tmp_path / "loud.onnx", description="\x1b[2J[bold]"))
    assert r"description: \x1b[2J[bold]" in result.stdout


@pytest.mark.parametrize(
    "options", [("--strength", 3), ("--quality", 101), ("--start", 2, "--end", 1), ("--color", "x"), ("-o", "out.txt")]
)
@pytest.mark.slow
def test_wrong_usage_exits_2(options, photo, model):
    assert run_mien("edit", photo, "--with", model, *options).returncode == 2
