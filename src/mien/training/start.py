"""Starting or resuming a run by its recipe's name."""

import hashlib
import logging
import shlex
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from mien.errors import FileError, UsageError, blame
from mien.settings import Progress, TrainSettings
from mien.training.checkpoint import RunState, read_state
from mien.training.loop import Run
from mien.training.processor import working_on
from mien.training.recipe import Recipe

log = logging.getLogger(__name__)


# Recipes whose reference methods have a module of their own.
REFERENCE_MODULES = {"landmarks": "keypoints", "look": "cyclegan"}


def recipe_class(settings: TrainSettings) -> Callable[[Sequence[Path], TrainSettings, Progress], Recipe]:
    name = REFERENCE_MODULES.get(settings.recipe, settings.recipe) if settings.arch else settings.recipe
    return getattr(import_module(f"mien.training.recipes.{name}"), f"{name.title()}Recipe")


def data_digest(sources: Sequence[Path | None]) -> str:
    """Of the files' sizes, so that data may be moved, copied or renamed."""
    sizes = []
    for source in filter(None, sources):
        if not source.exists():
            raise FileError(source, "does not exist")
        files = [path for path in source.rglob("[!.]*") if path.name != "Thumbs.db"] if source.is_dir() else [source]
        sizes.append(sorted(path.stat().st_size for path in files if path.is_file()))
    return hashlib.sha256(str(sizes).encode()).hexdigest()


def state_to_resume(name: str, digest: str, folder: Path) -> RunState:
    state = read_state(folder)
    if state is None:
        if any(folder.glob("*.onnx")):
            raise FileError(folder, "holds models but no checkpoint to resume them from; choose another folder")
        return RunState(name, digest)
    if (state.recipe, state.data_digest) != (name, digest):
        raise FileError(folder, f"holds a {state.recipe} run with other data or settings; choose another folder")
    log.info("%s: resuming after %.1f minutes of training", folder, state.seconds / 60)
    return state


def start(sources: Sequence[Path], settings: TrainSettings, progress: Progress) -> list[Path]:
    settings.check_sources(len(sources))
    name, folder = settings.recipe, settings.folder
    if any(folder.resolve().is_relative_to(source.resolve()) for source in sources):
        raise UsageError(f"{folder}: lies inside the training data, where its previews would be trained on")
    with blame(folder, "cannot be used for training"), working_on(settings.device):
        digest = data_digest([*sources, *settings.who])
        state = state_to_resume(shlex.join([name, *settings.method]), digest, folder)
        torch.manual_seed(settings.seed)
        recipe = recipe_class(settings)(sources, settings, progress)
        # Only the last part of each path: cards travel with models, and paths name their owner.
        names = [Path(settings.teacher).name] * bool(settings.teacher) + [
            path.resolve().name for path in (*sources, folder)
        ]
        command = shlex.join(
            ["mien", "train", name, *names[:-1], "-o", names[-1], "--minutes", f"{settings.minutes:g}"]
            + settings.method
            + ["--names", *settings.names] * bool(settings.names)
        )
        folder.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(folder / ".lock", timeout=0):
                for abandoned in folder.rglob(".mien-*.part"):
                    abandoned.unlink()
                return Run(recipe, state, settings, command).train(progress)
        except Timeout:
            raise FileError(folder, "is being trained in by another mien") from None
