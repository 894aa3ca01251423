"""Starting or resuming a run by its recipe's name."""

import hashlib
import logging
import shlex
from collections.abc import Callable, Sequence
from pathlib import Path

import torch

from mien.errors import FileError, blame
from mien.settings import Progress, TrainSettings
from mien.training.checkpoint import RunState, read_state
from mien.training.loop import Run
from mien.training.processor import keep_freed_memory
from mien.training.recipe import Recipe
from mien.training.recipes.detector import DetectorRecipe
from mien.training.recipes.landmarks import LandmarksRecipe

log = logging.getLogger(__name__)

RECIPES: dict[str, Callable[[Sequence[Path], Progress], Recipe]] = {
    "detector": DetectorRecipe,
    "landmarks": LandmarksRecipe,
}


def start(name: str, sources: Sequence[Path], settings: TrainSettings, progress: Progress) -> list[Path]:
    state = read_state(settings.folder) or RunState(name, "")
    keep_freed_memory()
    torch.manual_seed(settings.seed)
    recipe = RECIPES[name](sources, progress)
    # Only the last part of each path: cards travel with models, and paths name their owner.
    names = [path.resolve().name for path in (*sources, settings.folder)]
    command = shlex.join(["mien", "train", name, *names[:-1], "-o", names[-1], "--minutes", f"{settings.minutes:g}"])
    return Run(recipe, state, settings, command).train(progress)
