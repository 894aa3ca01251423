"""Starting or resuming a run by its recipe's name."""

import hashlib
import logging
import os
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import torch
from filelock import FileLock, Timeout

from mien.core.settings import Progress, TrainSettings
from mien.errors import FileError, UsageError, blame
from mien.training import distributed
from mien.training.checkpoint import LEAN_SWAP, RunState, read_state
from mien.training.loop import Run
from mien.training.processor import on_gpu, working_on
from mien.training.recipe import Recipe

log = logging.getLogger(__name__)

SAMPLED_BYTES = 4096
# Recipes whose reference methods have a module of their own.
REFERENCE_MODULES = {"landmarks": "keypoints", "look": "cyclegan"}
MODULES = {
    **{name: f"analysis.{name}" for name in ("detector", "landmarks", "identity", "mask")},
    **{name: f"reference.{name}" for name in ("cyclegan", "keypoints", "mtcnn")},
    **{name: f"repair.{name}" for name in ("blender", "restore", "upscaler")},
    **{
        "look": "looks.recipe",
        "distill": "distill.recipe",
        "swap": "swap.recipe",
        "base": "swap.base",
        "face": "swap.face",
    },
}


def recipe_class(settings: TrainSettings) -> Callable[[Sequence[Path], TrainSettings, Progress], Recipe]:
    name = REFERENCE_MODULES.get(settings.recipe, settings.recipe) if settings.arch else settings.recipe
    return getattr(import_module(f"mien.training.{MODULES[name]}"), f"{name.title()}Recipe")


def middle_of(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(size - SAMPLED_BYTES, 0) // 2)
        return hashlib.sha256(file.read(SAMPLED_BYTES)).digest()


def data_digests(sources: Sequence[Path | None]) -> tuple[str, str]:
    """Of the files' sizes and of their middles, so that data may be moved, copied or renamed."""
    sizes, middles = [], []
    for source in filter(None, sources):
        if not source.exists():
            raise FileError(source, "does not exist")
        files = [path for path in source.rglob("[!.]*") if path.name != "Thumbs.db"] if source.is_dir() else [source]
        lengths = {path: path.stat().st_size for path in files if path.is_file()}
        sizes.append(sorted(lengths.values()))
        middles += sorted(middle_of(*each) for each in lengths.items() if os.access(each[0], os.R_OK))
    return hashlib.sha256(str(sizes).encode()).hexdigest(), hashlib.sha256(b"".join(middles)).hexdigest()


def state_to_resume(fresh: RunState, saved: RunState | None, folder: Path) -> RunState:
    if saved is None:
        if any(folder.glob("*.onnx")):
            raise FileError(folder, "holds models but no checkpoint to resume them from; choose another folder")
        return fresh
    saved.content_digest = saved.content_digest or fresh.content_digest
    if replace(saved, step=0, seconds=0, progress=0, history=[]) != fresh:
        raise FileError(folder, f"holds a {saved.recipe} run with other data or settings; choose another folder")
    log.info("%s: resuming after %.1f minutes of training", folder, saved.seconds / 60)
    return saved


def command_of(sources: Sequence[Path], settings: TrainSettings) -> str:
    """With only the last part of each path: cards travel with models, and paths name their owner."""
    *data, folder = (path.resolve().name for path in (*sources, settings.folder))
    return shlex.join(
        ["mien", "train", settings.recipe, *settings.teacher_name, *data, "-o", folder]
        + ["--minutes", f"{settings.minutes:g}", *settings.method]
        + ["--names", *settings.names] * bool(settings.names)
        + ["--device", "cuda"] * on_gpu()
    )


@contextmanager
def owning(folder: Path) -> Iterator[None]:
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / ".lock", timeout=0):
            for abandoned in folder.rglob(".mien-*.part"):
                abandoned.unlink()
            yield
    except Timeout:
        raise FileError(folder, "is being trained in by another mien") from None


def start(sources: Sequence[Path], settings: TrainSettings, progress: Progress) -> list[Path]:
    settings.check_sources(len(sources))
    folder = settings.folder
    if any(folder.resolve().is_relative_to(source.resolve()) for source in sources):
        raise UsageError(f"{folder}: lies inside the training data, where its previews would be trained on")
    with blame(folder, "cannot be used for training"), distributed.joined(settings.device), working_on(settings.device):
        saved = read_state(folder)
        # The command that began a run in format 1 named no arch.
        if saved and saved.recipe == LEAN_SWAP and settings.recipe == "swap" and not settings.method:
            settings = replace(settings, arch="lean")
        name = shlex.join([settings.recipe, *settings.teacher_name, *settings.method])
        state = state_to_resume(RunState(name, *data_digests([*sources, *settings.who])), saved, folder)
        torch.manual_seed(settings.seed)
        run = Run(recipe_class(settings)(sources, settings, progress), state, settings, command_of(sources, settings))
        with owning(folder) if run.leads else nullcontext():
            return run.train(progress)
