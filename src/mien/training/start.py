"""Starting or resuming a run."""

import hashlib
import logging
import os
import pkgutil
import shlex
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path

import torch

from mien.core.files import make_folder, restrict
from mien.core.settings import Progress
from mien.core.system import try_lock
from mien.errors import FileError, UsageError, blame
from mien.model_files.run_state import RunState, find_implied_arch, read_state
from mien.model_files.store import load_model
from mien.training import distributed
from mien.training.loop import SEED, Run
from mien.training.processor import on_gpu, use_device
from mien.training.registry import RECIPES
from mien.training.settings import TrainSettings, spell
from mien.training.warm_start import ModelWeights

log = logging.getLogger(__name__)

SAMPLED_BYTES = 4096


def hash_middle(path: Path, size: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(size - SAMPLED_BYTES, 0) // 2)
        return hashlib.sha256(file.read(SAMPLED_BYTES)).digest()


def hash_data(sources: Sequence[Path]) -> tuple[str, str]:
    """Digests of the files' sizes and of their middles, so that data may be moved, copied or renamed."""
    sizes, middles = [], []
    for source in sources:
        if not source.exists():
            raise FileError(source, "does not exist")
        files = [path for path in source.rglob("[!.]*") if path.name != "Thumbs.db"] if source.is_dir() else [source]
        lengths = {path: path.stat().st_size for path in files if path.is_file()}
        sizes.append(sorted(lengths.values()))
        middles += sorted(hash_middle(*each) for each in lengths.items() if os.access(each[0], os.R_OK))
    return hashlib.sha256(str(sizes).encode()).hexdigest(), hashlib.sha256(b"".join(middles)).hexdigest()


def choose_state(fresh: RunState, saved: RunState | None, folder: Path) -> RunState:
    if saved is None:
        if any(folder.glob("*.onnx")):
            raise FileError(folder, "holds models but no checkpoint to resume them from; choose another folder")
        return fresh
    # What only one of them knows is no difference between them.
    saved.content_digest, fresh.origin = saved.content_digest or fresh.content_digest, fresh.origin or saved.origin
    if replace(saved, step=0, seconds=0, progress=0, history=[]) != fresh:
        raise FileError(folder, f"holds a {saved.recipe} run with other data or settings; choose another folder")
    log.info("%s: resuming after %.1f minutes of training", folder, saved.seconds / 60)
    return saved


def spell_method(settings: TrainSettings) -> list[str]:
    """As command-line words, the choices that a resumed run must share."""
    changes = [word for name, value in sorted(settings.changes.items()) for word in ("--set", f"{name}={value:g}")]
    return spell("--arch", settings.arch) + settings.spell_method() + changes


def name_run(settings: TrainSettings) -> str:
    return shlex.join([settings.recipe, *settings.spell_models(), *spell_method(settings)])


def spell_command(settings: TrainSettings) -> str:
    """With only the last part of each path: cards travel with models, and paths name their owner."""
    *data, folder = (path.resolve().name for path in (*settings.sources, settings.folder))
    words = ["mien", "train", settings.recipe, *settings.spell_models(), *data, "-o", folder]
    words += ["--minutes", f"{settings.minutes:g}", *spell_method(settings), *settings.spell_extras()]
    return shlex.join([*words, "--device", "cuda"] if on_gpu() else words)


@contextmanager
def lock_folder(folder: Path, inputs: Sequence[Path]) -> Iterator[None]:
    make_folder(folder, inputs)
    restrict([folder], inputs)  # which covers the logs, previews and checkpoints
    with (folder / ".lock").open("ab") as lock:
        if not try_lock(lock):
            raise FileError(folder, "is being trained in by another mien")
        for abandoned in folder.rglob(".mien-*.part"):
            abandoned.unlink()
        yield


def start(settings: TrainSettings, progress: Progress) -> list[Path]:
    folder, entry, device = settings.folder, RECIPES[settings.recipe], settings.device
    if any(folder.resolve().is_relative_to(source.resolve()) for source in settings.sources):
        raise UsageError(f"{folder}: lies inside the training data, where its previews would be trained on")
    with blame(folder, "cannot be used for training"), distributed.join_processes(device), use_device(device):
        saved, earlier = read_state(folder), None
        settings = replace(settings, arch=settings.arch or find_implied_arch(saved, name_run(settings)))
        fresh = RunState(name_run(settings), *hash_data(settings.inputs))
        if settings.start_from:
            earlier = ModelWeights(load_model(settings.start_from, *entry.tasks or [settings.recipe], device="cpu"))
            fresh.origin = earlier.describe()
        state = choose_state(fresh, saved, folder)
        torch.manual_seed(SEED)
        recipe = pkgutil.resolve_name(f"mien.training.{entry.archs[settings.arch].recipe_class}")(settings, progress)
        if earlier and not saved:
            recipe.start_from(earlier)
        run = Run(recipe, state, settings, spell_command(settings))
        with lock_folder(folder, settings.files_read) if run.leads else nullcontext():
            return run.train(progress)
