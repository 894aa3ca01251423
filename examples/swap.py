"""Train a short swap between the two portraits, and use it."""

import sys
from pathlib import Path

from portraits import portraits, side_by_side

import mien
from mien.cli.reporting import reporting

MINUTES = 0.5


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    sources = {folder / f"{name}.png": image for name, image in portraits().items()}
    for source, image in sources.items():
        image.save(source)
    with reporting() as progress:
        models = mien.train("swap", *sources, output=folder / "pair", minutes=MINUTES, progress=progress)
        # Each model changes only the person it was trained from.
        swapped = mien.edit(side_by_side(), models, folder / "swapped.jpg", overwrite=True)
    print(f"Open {swapped}, and {folder / 'pair' / 'report.html'} to see how training went.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
