"""Swap the faces of two public-domain portraits: Eileen Collins (NASA) and Grace Hopper (US Navy)."""

import sys
from pathlib import Path

from matplotlib import cbook
from PIL import Image
from skimage import data

import mien
from mien.cli.reporting import reporting

MINUTES = 0.5


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    collins, hopper = Image.fromarray(data.astronaut()), Image.open(cbook.get_sample_data("grace_hopper.jpg"))
    portraits = {"collins": collins.crop((96, 0, 352, 300)).resize(hopper.size), "hopper": hopper}
    sources = [folder / f"{name}.png" for name in portraits]
    for image, source in zip(portraits.values(), sources, strict=True):
        image.save(source)
    sheet = Image.new("RGB", (2 * hopper.width, hopper.height))
    for column, image in enumerate(portraits.values()):
        sheet.paste(image, (column * hopper.width, 0))
    with reporting() as progress:
        models = mien.train("swap", *sources, output=folder / "pair", minutes=MINUTES, progress=progress)
        # Each model changes only the person it was trained from.
        swapped = mien.edit(sheet, models, folder / "swapped.jpg", overwrite=True)
    print(f"Open {swapped}, and {folder / 'pair' / 'report.html'} to see how training went.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
