"""Time `mien edit` against a bare transcode of the same video, whole process, in one run."""

import argparse
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path


def timed(command: list[str | Path]) -> tuple[float, float]:
    """Seconds, and peak megabytes."""
    began = time.perf_counter()
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{command[0]} failed")
    return time.perf_counter() - began, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("model")
    parser.add_argument("--runs", type=int, default=3)
    arguments, edit_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as folder:
        outputs = {name: Path(folder) / f"{name}.mp4" for name in ("ffmpeg", "mien")}
        transcode = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-c:a", "copy"]
        edit = ["edit", arguments.video, "--with", arguments.model, "--overwrite", *edit_options]
        commands = {
            "ffmpeg": ["ffmpeg", "-v", "error", "-y", "-i", arguments.video, *transcode, outputs["ffmpeg"]],
            "mien": [sys.executable, "-m", "mien", *edit, "-o", outputs["mien"]],
        }
        # Alternated, so that a slow spell falls on both.
        runs = [{name: timed(command) for name, command in commands.items()} for _ in range(arguments.runs)]
        sizes = {name: path.stat().st_size / 1e6 for name, path in outputs.items()}
    seconds = {name: statistics.median(run[name][0] for run in runs) for name in commands}
    for name in commands:
        peak = max(run[name][1] for run in runs)
        print(f"{name:<7}{seconds[name]:7.2f} s{sizes[name]:8.2f} MB file{peak:6.0f} MiB peak")
    print(f"ratio  {seconds['mien'] / seconds['ffmpeg']:7.2f}  {sizes['mien'] / sizes['ffmpeg']:8.2f}")


if __name__ == "__main__":
    main()
