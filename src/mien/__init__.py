"""Edit faces in photos and video on an ordinary computer."""

from typing import TYPE_CHECKING, Any

from mien.errors import BatchError, FileError, MienError, NoFaceError, UsageError

if TYPE_CHECKING:
    from mien.api import detect, edit, evaluate, export, extract, inspect, models, morph, overlay, train, upscale

__all__ = [
    "BatchError",
    "FileError",
    "MienError",
    "NoFaceError",
    "UsageError",
    "detect",
    "edit",
    "evaluate",
    "export",
    "extract",
    "inspect",
    "models",
    "morph",
    "overlay",
    "train",
    "upscale",
]


def __getattr__(name: str) -> Any:
    """The verbs load their libraries on first use, so that `mien --help` need not."""
    if name not in __all__:
        raise AttributeError(f"module 'mien' has no attribute {name!r}")
    from mien import api

    return getattr(api, name)
