"""The floor for photos: open and save them with Pillow, on as many threads as mien has.

python benchmarks/resave.py PHOTO_OR_FOLDER OUTPUT_FOLDER
"""

import os
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from PIL import Image

source, output = map(Path, sys.argv[1:])
output.mkdir(exist_ok=True)


def resave(path: Path) -> None:
    with Image.open(path) as image:
        image.save(output / path.name, quality="keep")


with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
    list(pool.map(resave, sorted(source.iterdir()) if source.is_dir() else [source]))
