"""All that the page shows of a visitor's files is made by the macros of `views.html`, which escape every value."""

import base64
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from mien.media.credentials.history import phrase_credentials

ASSETS = Path(__file__).with_name("assets")


def data_url(jpeg: bytes) -> str:
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg).decode()}"


def duration(seconds: float) -> str:
    return f"{seconds:.0f} s" if seconds < 100 else f"{seconds / 60:.0f} min"


def polyline(curve: list[tuple[float, float]]) -> str:
    """Points that fill an SVG box of 100 x 40."""
    last, values = max(seconds for seconds, _ in curve) or 1, [value for _, value in curve]
    low, span = min(values), max(values) - min(values) or 1
    return " ".join(f"{100 * seconds / last:.1f},{40 - 40 * (value - low) / span:.1f}" for seconds, value in curve)


def load_views() -> Any:
    environment = Environment(loader=FileSystemLoader(ASSETS), autoescape=True, undefined=StrictUndefined)
    environment.filters |= {"data_url": data_url, "duration": duration, "polyline": polyline}
    environment.filters["phrase_credentials"] = phrase_credentials
    return environment.get_template("views.html").module


views = load_views()
