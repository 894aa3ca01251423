"""Pictures that show where a landmark network fails, and what it has learned."""

from collections.abc import Sequence

import cv2
import numpy as np
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch import nn

from mien.core.geometry import scaling, transform
from mien.media.sheet import contact_sheet

TILE, CASES = 256, 4
TRUE_COLOUR, FOUND_COLOUR = (0, 255, 0), (255, 0, 0)
POINTS_CAPTION = "Labelled points are green and predicted points are red."
SHOWN_FILTERS, SHOWN_INPUTS, FILTER_TILE = 32, 3, 21


def dotted(crop: np.ndarray, true: np.ndarray, found: np.ndarray | None = None, label: str = "") -> np.ndarray:
    tile, enlarge = cv2.resize(crop, (TILE, TILE)), scaling(TILE / len(crop), TILE / len(crop))
    for points, colour in ((true, TRUE_COLOUR), (found, FOUND_COLOUR)):
        for point in (
            [] if points is None else transform(enlarge, points).round().clip(-9, TILE + 9).astype(int).tolist()
        ):
            cv2.circle(tile, point, 1 if len(true) > 9 else 3, colour, -1)
    return cv2.putText(tile, label, (6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 0), 2)


def cumulative_curve(errors: np.ndarray, unit: str) -> np.ndarray:
    figure = Figure(figsize=(5, 3.2), layout="constrained")
    axes, canvas = figure.subplots(), FigureCanvasAgg(figure)
    axes.ecdf(errors)
    axes.set(xlabel=f"error, {unit}", ylabel="share of faces within it", xlim=(0, None))
    axes.grid()
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def filter_rows(net: nn.Module) -> np.ndarray:
    rows = []
    for name, layer in net.named_modules():
        if isinstance(layer, nn.Conv2d):
            weights = layer.weight.detach().numpy(force=True)
            shown = weights[:SHOWN_FILTERS, :SHOWN_INPUTS].transpose(0, 2, 3, 1)
            levels = (shown / (np.abs(shown).max() + 1e-12) * 127 + 128).astype(np.uint8)
            row = np.full((FILTER_TILE + 3, (FILTER_TILE + 2) * SHOWN_FILTERS + 330, 3), 255, np.uint8)
            for number, kernel in enumerate(levels):
                left = 330 + number * (FILTER_TILE + 2)
                row[:FILTER_TILE, left : left + FILTER_TILE] = np.atleast_3d(
                    cv2.resize(kernel, (FILTER_TILE, FILTER_TILE), interpolation=cv2.INTER_NEAREST)
                )
            rows.append(
                cv2.putText(row, f"{name[-32:]} {weights.shape}", (0, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.38, (0, 0, 0))
            )
    return np.vstack(rows)


def landmark_figures(
    net: nn.Module,
    inputs: Sequence[tuple[np.ndarray, np.ndarray]],
    cases: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]],
    errors: np.ndarray,
    unit: str,
) -> dict[str, np.ndarray]:
    """`inputs` are training crops with their points; `cases` are held-out crops with true and found points."""

    def sheet(indices: np.ndarray) -> np.ndarray:
        return contact_sheet([dotted(*cases[index], f"{errors[index]:.2f}") for index in indices[:CASES]], CASES)

    return {
        "Training inputs, augmented, with their true points": contact_sheet([dotted(*each) for each in inputs], CASES),
        "Best validation cases": sheet(np.argsort(errors)),
        "Worst validation cases": sheet(np.argsort(-errors)),
        "Cumulative error": cumulative_curve(errors, unit),
        "Learned filters: each convolution's first few, with three of its inputs as red, green and blue": filter_rows(
            net
        ),
    }
