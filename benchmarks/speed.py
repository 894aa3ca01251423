"""Time whole processes against their floors, and print a table of time, peak memory and ratio. It needs Linux.

python benchmarks/speed.py CLIP PORTRAITS --swap MODEL --targets    the rows that have a target
python benchmarks/speed.py CLIP PORTRAITS --swap MODEL              every row
"""

import argparse
import json
import os
import re
import shlex
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from inputs import FFMPEG, X264, Inputs

HERE = Path(__file__).resolve().parent
MIEN = [sys.executable, "-m", "mien"]
LOOKS = ("smile", "neutral", "older", "younger", "feminine", "masculine")
OWN_X264 = [*X264, "-crf", "17.5", "-partitions", "i8x8,i4x4", "-motion-est", "dia"]
ARRAYS = """
import sys, numpy, mien, PIL.Image
pixels = numpy.array(PIL.Image.open(sys.argv[1]))
for _ in range(100):
    mien.edit(pixels, "smile")
"""

Command = list[str | Path]  # it runs in an empty folder, and writes there


@dataclass(frozen=True)
class Trial:
    work: Command
    floor: Command | None = None
    floor_name: str = ""


@dataclass(frozen=True)
class Row:
    name: str
    trial: Callable[[], Trial]  # makes its inputs
    target: str = ""


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float
    mebibytes: float
    bytes_written: float


def cost_of(command: Command, folder: Path, *, quiet: bool = True) -> Cost:
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    # An installed copy has its bytecode.
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    with tempfile.TemporaryFile() as messages:
        began = time.perf_counter()
        results = subprocess.DEVNULL if quiet else None
        process = subprocess.Popen(
            command, stdin=subprocess.DEVNULL, stdout=results, stderr=messages, cwd=folder, env=environment
        )
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - began
        if status:
            messages.seek(0)
            sys.exit(f"{shlex.join(map(str, command))} failed:\n{messages.read().decode()}")
    written = sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
    return Cost(seconds, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024, written)


def median(costs: list[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*(vars(each).values() for each in costs), strict=True)))


def transcode(video: Path, x264: list[str] = X264) -> Command:
    return [*FFMPEG, "-i", video, *x264, "-c:a", "copy", "out.mp4"]


def against_floor(source: Path, verb: str, *options: str) -> Trial:
    work = [*MIEN, verb, source, *options, "-o", "out"]
    if source.suffix == ".mp4":
        return Trial(work, transcode(source), "transcode")
    return Trial(work, [sys.executable, HERE / "resave.py", source, "out"], "Pillow")


def edit(source: Path, *models: str) -> Trial:
    return against_floor(source, "edit", *(word for model in models or ["smile"] for word in ("--with", model)))


def tenfold(made: Callable[[int], Path], count: int) -> Trial:
    return Trial(edit(made(10 * count)).work, edit(made(count)).work, "a tenth")


def looking(verb: str, video: Path, *options: str) -> Trial:
    return Trial([*MIEN, verb, video, *options], [*FFMPEG, "-i", video, "-f", "null", "-"], "decoding")


def morph(inputs: Inputs) -> Trial:
    work: Command = [*MIEN, "morph", inputs.photo(2), inputs.photo(2, 1), "-o"]
    video = inputs.made("morph.mp4", lambda path: subprocess.run([*work, path], check=True, capture_output=True))
    pixels = ["-f", "rawvideo", "-pix_fmt", "rgb24"]
    raw = inputs.made("morph.rgb", lambda path: subprocess.run([*FFMPEG, "-i", video, *pixels, path], check=True))
    encode = [*FFMPEG, *pixels, "-s", "1024x1024", "-r", "30", "-i", raw, *X264, "-pix_fmt", "yuv420p", "out.mp4"]
    return Trial([*work, "out.mp4"], encode, "encoding")


def rows_for(inputs: Inputs, swap: str | None) -> list[Row]:
    video, photo, photos = inputs.video, inputs.photo, inputs.photos
    full_hd, hd = partial(video, 1080, 10), partial(video, 720, 10)
    edit_in_python = [sys.executable, "-c", "import sys, mien; mien.edit(sys.argv[1], 'smile', 'out.mp4')"]
    swaps = [
        Row("1080p, a swap", lambda: edit(full_hd(), swap or ""), "1.4x"),
        Row("720p, a swap", lambda: edit(hd(), swap or "")),
    ]
    return [
        Row("1080p, `smile`", lambda: edit(full_hd()), "1.4x"),
        *(swaps if swap else []),
        Row("720p at 60 frames a second, four faces", lambda: edit(inputs.crowd_video(2, 10)), "2.5x"),
        Row("720p, no face in nine tenths", lambda: edit(inputs.empty_video(720, 20)), "1.15x"),
        Row("1,000 photos of 2 megapixels", lambda: edit(photos(1000, 2)), "1.5x"),
        Row("`mien --help`", lambda: Trial([*MIEN, "--help"]), "0.15 s"),
        Row("A photo of 2 megapixels", lambda: edit(photo(2)), "0.7 s"),
        Row("Ten times the frames: 30 s of 360p", lambda: tenfold(partial(video, 360), 3), "11x"),
        Row("Ten times the photos: 500 thumbnails", lambda: tenfold(lambda count: photos(count, 0.04), 50), "11x"),
        Row("Ten times the faces: 100 in a photo", lambda: tenfold(inputs.crowd_photo, 10), "11x"),
        *(Row(f"1080p, `{look}`", lambda look=look: edit(full_hd(), look)) for look in (*LOOKS[1:], "restore")),
        Row("1080p, three looks", lambda: edit(full_hd(), "older", "masculine", "smile")),
        Row(
            "1080p, against mien's own x264 settings",
            lambda: Trial(edit(full_hd()).work, transcode(full_hd(), OWN_X264), "transcode"),
        ),
        Row("1080p, no face in nine tenths", lambda: edit(inputs.empty_video(1080, 20))),
        Row("360p", lambda: edit(video(360, 30))),
        Row("720p", lambda: edit(hd())),
        Row("4K", lambda: edit(video(2160, 4))),
        Row("Four faces, moving 2.4 times as fast", lambda: edit(inputs.crowd_video(2, 10, hurried=True))),
        Row("Sixteen faces", lambda: edit(inputs.crowd_video(4, 4))),
        Row("A thumbnail", lambda: edit(photo(0.04))),
        Row("A photo of 48 megapixels", lambda: edit(photo(48))),
        Row("1,000 thumbnails", lambda: edit(photos(1000, 0.04))),
        Row("100 photos of 12 megapixels", lambda: edit(photos(100, 12))),
        Row("Python: 1080p", lambda: Trial([*edit_in_python, full_hd()], transcode(full_hd()), "transcode")),
        Row("Python: 100 arrays of 2 megapixels", lambda: Trial([sys.executable, "-c", ARRAYS, photo(2)])),
        Row("`detect`, 720p", lambda: looking("detect", hd(), "--json")),
        Row("`detect -o`, 720p", lambda: against_floor(hd(), "detect")),
        Row("`detect`, 100 photos of 2 megapixels", lambda: Trial([*MIEN, "detect", photos(100, 2), "--json"])),
        Row("`extract`, 720p", lambda: looking("extract", hd(), "-o", "out")),
        Row("`morph`, 60 frames of 1024 px", lambda: morph(inputs)),
        Row(
            "`morph --average`, 100 photos", lambda: Trial([*MIEN, "morph", photos(100, 2), "--average", "-o", "a.jpg"])
        ),
        Row("`upscale`, 2 megapixels", lambda: against_floor(photo(2), "upscale")),
        Row("`upscale`, 3 s of 360p", lambda: against_floor(video(360, 3), "upscale")),
        Row("`evaluate upscaler`, 50 thumbnails", lambda: Trial([*MIEN, "evaluate", "upscaler", photos(50, 0.04)])),
        Row("`export smile`", lambda: Trial([*MIEN, "export", "smile"])),
        Row("`inspect`, 1080p", lambda: Trial([*MIEN, "inspect", full_hd()])),
        Row("`models`", lambda: Trial([*MIEN, "models"])),
    ]


def print_cells(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


def print_row(row: Row, runs: int, folder: Path) -> None:
    trial = row.trial()
    commands = [trial.work, trial.floor] if trial.floor else [trial.work]
    # Alternated, so that a slow spell falls on both.
    rounds = [[cost_of(command, folder) for command in commands] for _ in range(runs)]
    work, *floors = (median(list(costs)) for costs in zip(*rounds, strict=True))
    memory, ratios = f"{work.mebibytes:.0f}", ["", "", ""]
    for floor in floors:
        ratios[:2] = (
            f"{work.seconds / floor.seconds:.2f}x {trial.floor_name}",
            f"{work.cpu_seconds / floor.cpu_seconds:.2f}x",
        )
        if trial.floor_name == "a tenth":
            memory += f", from {floor.mebibytes:.0f}"
        elif floor.bytes_written:
            ratios[2] = f"{work.bytes_written / floor.bytes_written:.2f}x"
    print_cells(row.name, f"{work.seconds:.2f}", f"{work.cpu_seconds:.2f}", memory, *ratios, row.target)


def print_training(words: str, minutes: float, folder: Path) -> None:
    """Training takes as long as it is given, so what counts is how much it sees."""
    recipe, *rest = shlex.split(words)
    arguments = [Path(word).resolve() if Path(word).exists() else word for word in rest]
    cost = cost_of([*MIEN, "train", recipe, *arguments, "-o", "out", "--minutes", str(minutes)], folder)
    card = subprocess.check_output([*MIEN, "inspect", min(folder.glob("out/*.onnx")), "--json"])
    rate = json.loads(card)["training"]["samples"] / cost.seconds
    figures = f"{cost.seconds:.0f}", f"{cost.cpu_seconds:.0f}", f"{cost.mebibytes:.0f}", f"{rate:.0f} samples a second"
    print_cells(f"`train {recipe}`", *figures, "", "", "")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("clip", type=Path, help="a video of one person talking")
    parser.add_argument("portraits", type=Path, help="a folder of JPEG portraits")
    parser.add_argument("--swap", type=Path, help="a model that changes the person in the clip")
    parser.add_argument("--targets", action="store_true", help="only the rows that have a target")
    parser.add_argument("--rows", default="", metavar="PATTERN", help="only the rows whose names match")
    parser.add_argument("--runs", type=int, default=3)
    parser.add_argument("--inputs", type=Path, help="a folder that keeps the inputs for the next run")
    parser.add_argument("--train", action="append", default=[], metavar="'RECIPE DATA...'", help="add a training row")
    parser.add_argument("--minutes", type=float, default=2, help="for each training row")
    parser.add_argument("--web", action="store_true", help="also time the web app, through web_speed.py")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch, kept = Path(name, "scratch"), (options.inputs or Path(name)).resolve()
        kept.mkdir(parents=True, exist_ok=True)
        inputs = Inputs(options.clip.resolve(), options.portraits.resolve(), kept)
        cost_of(edit(inputs.video(360, 3)).work, scratch)  # fills the caches
        titles = "Work", "Seconds", "CPU seconds", "Peak MiB", "Over its floor", "In CPU time", "In size", "Target"
        print_cells(*titles)
        print_cells(*["---"] * len(titles))
        for row in rows_for(inputs, options.swap and str(options.swap.resolve())):
            if re.search(options.rows, row.name) and (row.target or not options.targets):
                print_row(row, options.runs, scratch)
        for words in options.train:
            print_training(words, options.minutes, scratch)
        if options.web:
            cost = cost_of([sys.executable, HERE / "web_speed.py", inputs.photo(12)], scratch, quiet=False)
            print(f"the largest process, of the server's and the browser's: {cost.mebibytes:.0f} MiB")


if __name__ == "__main__":
    main()
