"""`report.html`: one page, with its pictures inside, that says how a run went."""

import base64
import io
from importlib.resources import files
from pathlib import Path

import cv2
import numpy as np
from jinja2 import Environment
from matplotlib.figure import Figure

from mien.model_files.card import Card
from mien.model_files.run_state import RunState


def plot_curves(history: list[dict[str, float]]) -> bytes:
    names = [name for name in history[-1] if name != "seconds"]
    figure = Figure(figsize=(3.2 * len(names), 2.8))
    figure.subplots_adjust(left=0.2 / len(names), right=0.98, bottom=0.18, wspace=0.3)
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        rows = [row for row in history if name in row]
        axes.plot([row["seconds"] / 60 for row in rows], [row[name] for row in rows], marker=".")
        axes.set(title=name, xlabel="minutes")
    picture = io.BytesIO()
    figure.savefig(picture, format="png")
    return picture.getvalue()


def render_report(
    folder: Path,
    state: RunState,
    cards: dict[str, Card],
    caption: str,
    figures: dict[str, np.ndarray],
    advice: list[str],
) -> str:
    previews = sorted((folder / "previews").glob("*.jpg"))
    environment = Environment(autoescape=True)
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.from_string((files(__package__) / "report.html").read_text(encoding="utf-8")).render(
        state=state,
        cards=cards,
        caption=caption,
        advice=advice,
        curves=plot_curves(state.history),
        figures={title: cv2.imencode(".png", picture[..., ::-1])[1] for title, picture in figures.items()},
        first=previews[0].read_bytes(),
        last=previews[-1].read_bytes(),
    )
