"""The checkpoint: weights, optimiser state and history in one safetensors file. The one before it is kept too."""

import json
import logging
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from mien.core.files import whole_file
from mien.errors import FileError, blame
from mien.training.recipe import Recipe

log = logging.getLogger(__name__)

CHECKPOINT_NAME, PREVIOUS_NAME = "checkpoint.safetensors", "checkpoint-previous.safetensors"
CHECKPOINT_FORMAT = 2
STATE_KEY = "mien.checkpoint"
LEAN_SWAP = "swap --arch lean"


@dataclass
class RunState:
    """Where a run stands, over every command that has worked on it."""

    recipe: str
    data_digest: str  # of the files' sizes
    content_digest: str = ""  # of a part of each; format 1 has none
    step: int = 0
    seconds: float = 0.0
    progress: float = 0.0  # through the current time budget
    history: list[dict[str, float]] = field(default_factory=list)


class DamagedCheckpointError(FileError):
    pass


def state_in(path: Path) -> RunState:
    try:
        with safe_open(path, "pt") as file:
            header = json.loads(file.metadata()[STATE_KEY])
        if (version := header.pop("format")) > CHECKPOINT_FORMAT:
            raise FileError(path, "was written by a newer mien; upgrade to resume it")
        if version == 1 and header["recipe"] == "swap":
            header["recipe"] = LEAN_SWAP
        return RunState(**header)
    except (SafetensorError, KeyError, TypeError, ValueError) as error:
        raise DamagedCheckpointError(path, f"is a damaged checkpoint; delete it to start again ({error})") from error


def last_good(folder: Path) -> tuple[Path, RunState] | None:
    damage = []
    for path in (folder / CHECKPOINT_NAME, folder / PREVIOUS_NAME):
        try:
            return path, state_in(path)
        except FileNotFoundError:
            continue
        except DamagedCheckpointError as error:
            damage.append(error)
    if damage:
        raise damage[0]
    return None


def read_state(folder: Path) -> RunState | None:
    return found[1] if (found := last_good(folder)) else None


def save_checkpoint(folder: Path, recipe: Recipe, state: RunState) -> None:
    groups = {"net": recipe.net.state_dict(), "optimiser": recipe.optimiser.tensors()}
    tensors = {f"{group}/{name}": value.contiguous() for group in groups for name, value in groups[group].items()}
    header, path = json.dumps({"format": CHECKPOINT_FORMAT, **asdict(state)}), folder / CHECKPOINT_NAME
    with whole_file(path) as draft, blame(path, "cannot be written", SafetensorError):
        save_file(tensors, draft, {STATE_KEY: header})
        if (found := last_good(folder)) and found[0] == path:
            path.replace(folder / PREVIOUS_NAME)


def load_checkpoint(folder: Path, recipe: Recipe) -> RunState | None:
    if (found := last_good(folder)) is None:
        return None
    path, state = found
    if path.name == PREVIOUS_NAME:
        log.warning("%s: is damaged or missing, so the one before it is used", folder / CHECKPOINT_NAME)
    with blame(path, "does not fit this recipe", RuntimeError, LookupError), safe_open(path, "pt") as file:
        net, optimiser = (
            {key.removeprefix(group): file.get_tensor(key) for key in file.keys() if key.startswith(group)}  # noqa: SIM118
            for group in ("net/", "optimiser/")
        )
        recipe.net.load_state_dict(net)
        # A finished run starts a new schedule, and so warms up again.
        recipe.optimiser.load(optimiser, state.step if state.progress < 1 else 0)
    return state
