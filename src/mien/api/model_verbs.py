"""The verbs that make, score and describe models."""

import os
from pathlib import Path
from typing import Any, Unpack

from mien.api.arguments import PathName, Paths, optional_path, to_list, to_paths
from mien.core.options import ExportOptions, resolve_options
from mien.core.settings import ModelName, Progress, no_progress
from mien.errors import needing_extra
from mien.media.credentials.history import describe_credentials
from mien.media.sources import is_photo, read_kind
from mien.model_files.store import list_bundled, load_model
from mien.training.registry import make_settings


def train(
    recipe: str, *data: PathName, output: PathName, progress: Progress = no_progress, **options: Any
) -> list[Path]:
    """Train, or resume, in the folder `output`, and return the model files.

    Every recipe takes `minutes`, `arch`, `tuning` (numbers by name), `start_from` (a model) and `device`.
    A swap takes two sources as `data`, and a face one; both take `size`, `base`, and in `who` a photo for each source
    that says which person to learn. A look takes two sources, or a folder and a table with the column `attribute`;
    `names` go on its two cards. To distill, `data` is a model and then footage.
    """
    settings = make_settings(recipe, data, Path(output), options)
    with needing_extra("train"):
        from mien.training.start import start

        return start(settings, progress)


def evaluate(model: ModelName, data: Paths, *more: PathName, progress: Progress = no_progress) -> dict[str, float]:
    """Score a detector, landmarker, identity, mask or upscaler on a labelled set.

    For a swap, `data` is footage to change, which footage of the person whose face it draws may follow.
    """
    from mien.evaluation.scores import evaluate

    return evaluate(model, to_paths([*to_list(data), *more]), progress)


def export(model: ModelName, output: PathName | None = None, **options: Unpack[ExportOptions]) -> dict[str, Any]:
    """Write a smaller model, and return its path, size, speed and difference from `model` on the faces in `data`.

    Raises FileError, and writes nothing, where the result would be visibly worse.
    """
    with needing_extra("export"):
        from mien.exporting.job import export_model

    options = resolve_options(ExportOptions, options)
    return export_model(model, optional_path(output), [Path(name) for name in to_list(options["data"])], options)


def models() -> list[dict[str, Any]]:
    """The cards of the bundled models."""
    return [load_model(name).card.summary() for name in list_bundled()]


def inspect(file: ModelName) -> dict[str, Any]:
    """A model's card, or a photo's or video's Content Credentials (None where it has none)."""
    name = os.fspath(file)
    if name in list_bundled() or name.startswith("hf://") or name.lower().endswith((".onnx", ".ort")):
        model = load_model(file)
        return {"file": name, "kind": "model", "sha256": model.digest, **model.card.summary()}
    kind = read_kind(Path(name))
    return {
        "file": name,
        "kind": "photo" if is_photo(kind) else "video",
        "credentials": describe_credentials(Path(name), kind),
    }
