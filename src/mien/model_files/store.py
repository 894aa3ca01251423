"""From a name, a path or an `hf://` address to a model."""

import os
from functools import cache
from pathlib import Path

from mien.core.settings import ModelName
from mien.errors import FileError, blame
from mien.model_files.safety import refuse_unsafe
from mien.model_files.session import Model

WEIGHTS = Path(__file__).with_name("weights")
LARGEST_MODEL_BYTES = 2**30


def list_bundled() -> list[str]:
    return sorted(path.stem for path in WEIGHTS.glob("*.onnx"))


@cache
def load_bundled(name: str, device: str = "auto") -> Model:
    return Model(name, locate_model(name).read_bytes(), device)


def download(address: str) -> Path:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import hf_hub_download

    parts = address.removeprefix("hf://").split("/", 2)
    if len(parts) < 3:
        raise FileError(address, "is not of the form hf://owner/repo/file.onnx")
    with blame(address, "cannot be downloaded", Exception):
        return Path(hf_hub_download("/".join(parts[:2]), parts[2]))


def is_bundled(reference: ModelName) -> bool:
    return isinstance(reference, str) and reference in list_bundled()


def locate_model(reference: ModelName) -> Path:
    if is_bundled(reference):
        return WEIGHTS / f"{reference}.onnx"
    origin = os.fspath(reference)
    return download(origin) if origin.startswith("hf://") else Path(origin)


def load_model(reference: ModelName, *tasks: str, device: str = "auto") -> Model:
    """The model that `reference` names. Its task must be one of `tasks`, if any are given."""
    origin = os.fspath(reference)
    if is_bundled(reference):
        model = load_bundled(origin, device)
    else:
        path = locate_model(reference)
        with blame(origin, "cannot be read"):
            if not path.is_file():
                raise FileError(origin, "is neither a model file nor a name that `mien models` lists")
            if path.stat().st_size > LARGEST_MODEL_BYTES:
                raise FileError(origin, "is over the limit of 1 GiB for a model")
            content = path.read_bytes()
        refuse_unsafe(origin, content)
        model = Model(origin, content, device)
    if tasks and model.card.task not in tasks:
        raise FileError(origin, f"is a {model.card.task!r} model, where a {' or '.join(tasks)} model is needed")
    return model
