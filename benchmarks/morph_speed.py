"""Time a 60-frame morph at 1024 px against encoding the same frames from raw pixels, whole process, in one run."""

import argparse
import statistics
import sys
import tempfile
from pathlib import Path

from edit_speed import timed


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("photos", nargs=2, type=Path)
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        video, raw, encoded = (Path(folder) / name for name in ("morph.mp4", "frames.rgb", "encoded.mp4"))
        morph = [sys.executable, "-m", "mien", "morph", *arguments.photos, "-o", video, "--overwrite"]
        ffmpeg, pixels = ["ffmpeg", "-v", "error", "-y"], ["-f", "rawvideo", "-pix_fmt", "rgb24"]
        x264 = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18", "-pix_fmt", "yuv420p"]
        timed(morph)
        timed([*ffmpeg, "-i", video, *pixels, raw])
        encode = [*ffmpeg, *pixels, "-s", "1024x1024", "-r", "30", "-i", raw, *x264, encoded]
        runs = [(timed(encode)[0], timed(morph)[0]) for _ in range(arguments.runs)]
    encoding, morphing = map(statistics.median, zip(*runs, strict=True))
    print(f"ffmpeg {encoding:.2f} s, mien {morphing:.2f} s, ratio {morphing / encoding:.2f}")


if __name__ == "__main__":
    main()
