"""The checkpoint: weights, optimiser state and history in one safetensors file. The one before it is kept too."""

import logging
from pathlib import Path

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from mien.core.files import whole_file
from mien.errors import FileError, blame
from mien.model_files.run_state import CHECKPOINT_NAME, PREVIOUS_NAME, RunState, read_states
from mien.training.recipe import Recipe

log = logging.getLogger(__name__)

LARGEST_WEIGHT = 1e4  # those of the bundled models are under 10


def measure_weights(net: torch.nn.Module) -> float:
    """The largest magnitude of a parameter, or infinity if anything in the network is not a number."""
    if not all(each.isfinite().all() for each in net.state_dict().values()):
        return torch.inf
    return max(each.abs().max().item() for each in net.parameters())


def save_checkpoint(folder: Path, recipe: Recipe, state: RunState) -> None:
    groups = {"net": recipe.net.state_dict(), "optimiser": recipe.optimiser.collect_state()}
    tensors = {f"{group}/{name}": value.contiguous() for group in groups for name, value in groups[group].items()}
    path = folder / CHECKPOINT_NAME
    with whole_file(path, overwrite=True) as draft, blame(path, "cannot be written", SafetensorError):
        save_file(tensors, draft, state.to_metadata())
        if path in read_states(folder):
            path.replace(folder / PREVIOUS_NAME)


def load_checkpoint(folder: Path, recipe: Recipe) -> RunState:
    """The newest that is whole and has not diverged."""
    for path, state in read_states(folder).items():
        with blame(path, "does not fit this recipe", RuntimeError, LookupError), safe_open(path, "pt") as file:
            net, optimiser = (
                {key.removeprefix(group): file.get_tensor(key) for key in file.keys() if key.startswith(group)}  # noqa: SIM118
                for group in ("net/", "optimiser/")
            )
            recipe.net.load_state_dict(net)
            # A finished run starts a new schedule, and so warms up again.
            recipe.optimiser.load_state(optimiser, state.step if state.progress < 1 else 0)
        if measure_weights(recipe.net) < LARGEST_WEIGHT:
            if path.name == PREVIOUS_NAME:
                log.warning("%s: is damaged or missing, so the one before it is used", folder / CHECKPOINT_NAME)
            return state
    raise FileError(folder, "training diverged, and no checkpoint from before that is left to go back to")
