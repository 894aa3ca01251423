"""`mien edit before.jpg --with older --with smile`, from Python."""

import sys
from pathlib import Path

from portraits import side_by_side

import mien


def main(folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    side_by_side().save(before := folder / "before.jpg", quality=90)
    after = mien.edit(before, ["older", "smile"], folder / "after.jpg", overwrite=True)
    print(f"Open {before} and {after}.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
