"""The public verbs, shared by Python programs, the command line and the web app."""

from mien.api.model_verbs import evaluate, export, inspect, models, train
from mien.api.pictures import detect, edit, extract, morph, overlay, upscale

__all__ = [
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
