"""A visitor's training runs. Each entry holds its footage, who is who, and in `out` the folder of `mien train`."""

import json
from pathlib import Path

from mien.core.files import write_whole
from mien.errors import FileError, blame
from mien.web.storage import RUNS, Visitor, made_at

OPTIONS_NAME, OPTIONS_FORMAT = "options.json", 1
SIDES = {"a": "Person A", "b": "Person B"}
MODEL_TITLES = {"a-to-b.onnx": "B's face on A", "b-to-a.onnx": "A's face on B", "model.onnx": "B's face on anyone"}


def portrait_file(entry: Path, side: str) -> Path:
    return entry / f"{SIDES[side]}.jpg"


def make_title(entry: Path) -> str:
    """The first file of each person, and when the run began."""
    names = (min(entry.glob(f"{folder}/*"), default=None) for folder in SIDES.values())
    return " and ".join(path.stem for path in names if path) + f", {made_at(entry):%H:%M}"


def keep_options(entry: Path, size: int) -> None:
    """Those that a run must be continued with."""
    write_whole(entry / OPTIONS_NAME, json.dumps({"format": OPTIONS_FORMAT, "size": size}).encode(), overwrite=True)


def command(entry: Path, minutes: float) -> list[object]:
    with blame(entry / OPTIONS_NAME, "cannot be read", ValueError):
        options = json.loads((entry / OPTIONS_NAME).read_bytes())
    if options["format"] > OPTIONS_FORMAT:
        raise FileError(entry / OPTIONS_NAME, "was written by a newer mien; upgrade to continue this run")
    sides = [side for side in SIDES if portrait_file(entry, side).exists()]
    words = ["train", "swap" if len(sides) == 2 else "face", *(entry / SIDES[side] for side in sides)]
    who = [word for side in sides for word in (f"--{side}-is", portrait_file(entry, side))]
    return [*words, *who, "-o", entry / "out", "--minutes", minutes, "--size", options["size"]]


def list_models(visitor: Visitor) -> dict[str, str]:
    """Titles, by key."""
    return {
        visitor.key(model): f"{MODEL_TITLES[model.name]} ({make_title(entry)})"
        for entry in visitor.entries(RUNS)
        for model in sorted(entry.glob("out/*.onnx"))
        if model.name in MODEL_TITLES
    }
