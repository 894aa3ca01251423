"""Inputs of every size, made from one clip and one folder of portraits, and kept for the next run."""

import itertools
import math
import multiprocessing
import shutil
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageOps

FFMPEG = ["ffmpeg", "-v", "error", "-y"]
X264 = ["-c:v", "libx264", "-preset", "veryfast", "-crf", "18"]


def fitted(height: int) -> str:
    width = height * 16 // 9
    return f"scale={width}:{height}:force_original_aspect_ratio=increase,crop={width}:{height},setsar=1"


def save_scenery(path: Path) -> None:
    from skimage import data

    Image.fromarray(data.coffee()).save(path)


@dataclass(frozen=True)
class Inputs:
    clip: Path
    portraits: Path
    folder: Path

    def made(self, name: str, make: Callable[[Path], object]) -> Path:
        if not (path := self.folder / name).exists():
            # In a process of its own, or the memory that it took would count toward every later command's peak.
            draft = path.with_name(f"draft-{name}")
            (maker := multiprocessing.get_context("fork").Process(target=make, args=[draft])).start()
            maker.join()
            if maker.exitcode:
                raise SystemExit(f"{name} could not be made")
            draft.rename(path)
        return path

    def encoded(self, name: str, seconds: int, *arguments: str | Path) -> Path:
        output = ["-t", str(seconds), *X264, "-pix_fmt", "yuv420p"]
        return self.made(
            f"{name}-{seconds}s.mp4", lambda path: subprocess.run([*FFMPEG, *arguments, *output, path], check=True)
        )

    def video(self, height: int, seconds: int) -> Path:
        return self.encoded(f"{height}p", seconds, "-stream_loop", "-1", "-i", self.clip, "-vf", fitted(height))

    def crowd_video(self, across: int, seconds: int, *, hurried: bool = False) -> Path:
        """720p at 60 frames a second, none repeated: new ones are interpolated, or else the clip is `hurried`."""
        count, retimed = across**2, "setpts=N/60/TB" if hurried else "minterpolate=60"
        graph = fitted(720 // across) + f",settb=1/60000,{retimed}"
        tile = self.encoded(
            f"tile-{count}-{hurried}", 6, "-stream_loop", "-1", "-i", self.clip, "-vf", graph, "-an", "-r", "60"
        )
        starts = [("-stream_loop", "-1", "-ss", f"{at * 2 / count:.1f}", "-i", tile) for at in range(count)]
        stack = ["-filter_complex", f"xstack=grid={across}x{across}", "-r", "60"]
        return self.encoded(f"{count}-faces{'-hurried' * hurried}", seconds, *itertools.chain(*starts), *stack)

    def empty_video(self, height: int, seconds: int) -> Path:
        """The clip for a tenth of the time, and then a slow pan over a still life."""
        scenery = self.made("scenery.png", save_scenery)
        pan = "scale=3000:2000,crop=2400:1350:300+280*sin(t/3):300+280*cos(t/4)"
        graph = f"[0:v]fps=25,trim=end={seconds / 10},{fitted(height)}[a];[1:v]{pan},{fitted(height)}[b];[a][b]concat"
        sources = ["-stream_loop", "-1", "-i", self.clip, "-loop", "1", "-r", "25", "-i", scenery]
        return self.encoded(f"empty-{height}p", seconds, *sources, "-filter_complex", graph, "-an", "-r", "25")

    def portrait(self, number: int, side: int) -> Image.Image:
        paths = sorted(self.portraits.glob("*.jpg"))
        return ImageOps.fit(Image.open(paths[number % len(paths)]), (side, side))

    def photo(self, megapixels: float, number: int = 0) -> Path:
        side = round(math.sqrt(megapixels * 1e6))
        return self.made(
            f"{number}-{megapixels}mp.jpg", lambda path: self.portrait(number, side).save(path, quality=92)
        )

    def photos(self, count: int, megapixels: float) -> Path:
        def fill(folder: Path) -> None:
            folder.mkdir(exist_ok=True)
            for number in range(count):
                shutil.copyfile(self.photo(megapixels, number % 25), folder / f"{number}.jpg")

        return self.made(f"{count}-photos-{round(megapixels * 1000)}kp", fill)

    def crowd_photo(self, count: int) -> Path:
        """Room for 100 people, of whom `count` have come."""

        def draw(path: Path) -> None:
            sheet = Image.new("RGB", (3000, 3000), "grey")
            for number, corner in zip(range(count), itertools.product(range(0, 3000, 300), repeat=2), strict=False):
                sheet.paste(self.portrait(number, 300), corner)
            sheet.save(path, quality=92)

        return self.made(f"crowd-{count}.jpg", draw)
