"""The checkpoint: weights, optimiser state and history in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save

from mien.errors import FileError, blame
from mien.files import write_whole
from mien.training.recipe import Recipe

CHECKPOINT_NAME = "checkpoint.safetensors"
CHECKPOINT_FORMAT = 1
STATE_KEY = "mien.checkpoint"


@dataclass
class RunState:
    """Where a run stands, over every command that has worked on it."""

    recipe: str
    data_digest: str
    step: int = 0
    seconds: float = 0.0
    progress: float = 0.0  # through the current time budget
    history: list[dict[str, float]] = field(default_factory=list)


def save_checkpoint(folder: Path, recipe: Recipe, state: RunState) -> None:
    groups = {"net": recipe.net.state_dict(), "optimiser": recipe.optimiser.tensors()}
    tensors = {f"{group}/{name}": value.contiguous() for group in groups for name, value in groups[group].items()}
    header = json.dumps({"format": CHECKPOINT_FORMAT, **asdict(state)})
    write_whole(folder / CHECKPOINT_NAME, save(tensors, {STATE_KEY: header}))


def read_state(folder: Path) -> RunState | None:
    path = folder / CHECKPOINT_NAME
    if not path.exists():
        return None
    with blame(
        path, "is a damaged checkpoint; delete it to start again", SafetensorError, KeyError, TypeError, ValueError
    ):
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[STATE_KEY])
        if header.pop("format") > CHECKPOINT_FORMAT:
            raise FileError(path, "was written by a newer mien; upgrade to resume it")
        return RunState(**header)


def load_weights(folder: Path, recipe: Recipe) -> None:
    path = folder / CHECKPOINT_NAME
    with blame(path, "does not fit this recipe", RuntimeError, LookupError), safe_open(path, "pt") as file:
        net, optimiser = (
            {key.removeprefix(group): file.get_tensor(key) for key in file.keys() if key.startswith(group)}  # noqa: SIM118
            for group in ("net/", "optimiser/")
        )
        recipe.net.load_state_dict(net)
        recipe.optimiser.load(optimiser)
