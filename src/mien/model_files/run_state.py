"""Where a training run stands, read from its checkpoints' headers without PyTorch. Old formats are migrated here."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from mien.errors import FileError

CHECKPOINT_NAME, PREVIOUS_NAME = "checkpoint.safetensors", "checkpoint-previous.safetensors"
CHECKPOINT_FORMAT = 3  # format 2 lacks `origin`, and format 1 `content_digest` too
STATE_KEY = "mien.checkpoint"
LEAN_SWAP = "swap --arch lean"  # the only swap of format 1, whose command named no arch


@dataclass
class RunState:
    """Over every command that has worked on the run."""

    recipe: str  # with the options that a resumed run must share
    data_digest: str  # of the files' sizes
    content_digest: str = ""  # of a part of each
    origin: dict[str, Any] = field(default_factory=dict)  # what the card of the model that it started from said
    step: int = 0
    seconds: float = 0.0
    progress: float = 0.0  # through the current time budget
    history: list[dict[str, float]] = field(default_factory=list)

    def to_metadata(self) -> dict[str, str]:
        return {STATE_KEY: json.dumps({"format": CHECKPOINT_FORMAT, **asdict(self)})}


def read_header(path: Path) -> RunState:
    with safe_open(path, "numpy") as file:
        header = json.loads(file.metadata()[STATE_KEY])
    if (version := header.pop("format")) > CHECKPOINT_FORMAT:
        raise FileError(path, "was written by a newer mien; upgrade to resume it")
    if version == 1 and header["recipe"] == "swap":
        header["recipe"] = LEAN_SWAP
    return RunState(**header)


def find_implied_arch(saved: RunState | None, recipe: str) -> str:
    """The arch that a command which names none meant when it began the `saved` run, if the default has changed."""
    return "lean" if saved and (saved.recipe, recipe) == (LEAN_SWAP, "swap") else ""


def read_states(folder: Path) -> dict[Path, RunState]:
    """Of the checkpoints that are whole, the newest first."""
    states, damage = {}, []
    for path in (folder / CHECKPOINT_NAME, folder / PREVIOUS_NAME):
        try:
            states[path] = read_header(path)
        except FileNotFoundError:
            continue
        except (SafetensorError, KeyError, TypeError, ValueError) as error:
            damage.append(FileError(path, f"is a damaged checkpoint; delete it to start again ({error})"))
    if damage and not states:
        raise damage[0]
    return states


def read_state(folder: Path) -> RunState | None:
    return next(iter(read_states(folder).values()), None)
