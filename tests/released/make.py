"""Run by an earlier mien, to write the files that today's must open. See README.md."""

import json
import lzma
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import onnx
from matplotlib import cbook
from PIL import Image
from skimage import data

MOST_KEPT_BYTES = 300_000
LARGE_TENSOR_BYTES = 1024


def mien(*words):
    return subprocess.run([sys.executable, "-m", "mien", *map(str, words)], check=True, stdout=subprocess.PIPE).stdout


def write_inputs():
    import mien

    with cbook.get_sample_data("grace_hopper.jpg") as file:
        hopper = Image.open(file).resize((256, 300))
    for name, picture in (("a", Image.fromarray(data.astronaut()[:256, 64:384])), ("b", hopper)):
        (folder := Path("people", name)).mkdir(parents=True)
        for number, view in enumerate((picture, picture.transpose(Image.Transpose.FLIP_LEFT_RIGHT)), 1):
            view.save(photo := folder / f"{name}{number}.jpg", quality=80)
            points = next(iter(mien.detect(photo))).faces[0].landmarks + 1
            np.savetxt(photo.with_suffix(".pts"), points, "%.1f")


def write_web_run():
    """As the Train tab lays a run out, and with the command that it starts."""
    from mien.web.runs import SIDES, command, keep_options, portrait_file
    from mien.web.storage import RUNS, Storage

    entry = Storage(Path("web")).visitor("visitor").new_entry(RUNS)
    keep_options(entry, 128)
    for side, title in SIDES.items():
        (entry / title).mkdir()
        shutil.copy(f"people/{side}/{side}1.jpg", entry / title)
        shutil.copy(f"people/{side}/{side}1.jpg", portrait_file(entry, side))
    mien(*command(entry, 0.001))


def write_runs(commit):
    write_inputs()
    once = ("--minutes", 0.001)
    mien("train", "landmarks", "people", "-o", "nose", "--arch", "nose", *once)
    mien("train", "look", "people/a/a1.jpg", "people/b/b1.jpg", "-o", "look", *once)
    Path("faces.jsonl").write_bytes(mien("detect", "people/a/a1.jpg", "--json"))
    if commit == "47d506b":
        mien("train", "swap", "people/a/a1.jpg", "people/b/b1.jpg", "-o", "swap", *once)
    else:
        mien("train", "base", "people", "-o", "base", "--set", "perceptual=0", *once)
        mien("train", "distill", "upscaler", "people/a/a1.jpg", "-o", "student", "--set", "width=0.25", *once)
        write_web_run()


def blank(path):
    """Zeros for the large tensors, which then compress to nothing. Headers, names and shapes stay."""
    if path.suffix == ".onnx":
        model = onnx.load(path)
        for tensor in model.graph.initializer:
            if tensor.name.endswith(".weight") and len(tensor.raw_data) > LARGE_TENSOR_BYTES:
                tensor.raw_data = bytes(len(tensor.raw_data))
        onnx.save(model, path)
    else:
        content = bytearray(path.read_bytes())
        start = 8 + int.from_bytes(content[:8], "little")
        for name, entry in json.loads(content[8:start]).items():
            first, last = entry.get("data_offsets", (0, 0))
            if last - first > LARGE_TENSOR_BYTES and ".shapes." not in name:  # a base's covariances must be invertible
                content[start + first : start + last] = bytes(last - first)
        path.write_bytes(content)


def pack(archive):
    def choose(entry):
        entry.uid, entry.gid, entry.uname, entry.gname = 0, 0, "", ""
        return None if Path(entry.name).name in ("logs", "report.html", "b-to-a.onnx", ".lock", "previews") else entry

    for path in ("base/model.onnx", "look/a-to-b.onnx"):  # their kinds are bundled
        Path(path).unlink(missing_ok=True)
    for path in (*Path().rglob("*.onnx"), *Path().rglob("*.safetensors")):
        if path.stat().st_size > MOST_KEPT_BYTES:
            blank(path)
    with tarfile.open(archive, "w:xz", preset=lzma.PRESET_EXTREME) as file:
        file.add(".", filter=choose)


if __name__ == "__main__":
    {"write": write_runs, "pack": pack}[sys.argv[1]](sys.argv[2])
