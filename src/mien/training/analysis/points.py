"""What the landmark recipes share: their scores, and pictures of where a network fails and what it has learned."""

from abc import abstractmethod
from collections.abc import Sequence

import cv2
import numpy as np
import torch
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from torch import nn

from mien.core.face import measure_span
from mien.core.geometry import scaling, transform
from mien.media.sheet import make_contact_sheet
from mien.training.recipe import Recipe

TILE, CASES = 256, 4
TRUE_COLOUR, FOUND_COLOUR = (0, 255, 0), (255, 0, 0)
SHOWN_FILTERS, SHOWN_INPUTS, FILTER_TILE = 32, 3, 21

Labelled = tuple[np.ndarray, np.ndarray]  # a picture and its points


def draw_points(crop: np.ndarray, *point_sets: np.ndarray, label: str = "") -> np.ndarray:
    """The true points, and perhaps the found ones, each (points, 2) in the crop's pixels."""
    tile, enlarge = cv2.resize(crop, (TILE, TILE)), scaling(TILE / len(crop), TILE / len(crop))
    for points, colour in zip(point_sets, (TRUE_COLOUR, FOUND_COLOUR), strict=False):
        for point in transform(enlarge, points).round().clip(-9, TILE + 9).astype(int).tolist():
            cv2.circle(tile, point, 1 if len(points) > 9 else 3, colour, -1)
    return cv2.putText(tile, label, (6, 20), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (255, 255, 0), 2)


def plot_errors(errors: np.ndarray, unit: str) -> np.ndarray:
    figure = Figure(figsize=(5, 3.2), layout="constrained")
    axes, canvas = figure.subplots(), FigureCanvasAgg(figure)
    axes.ecdf(errors)
    axes.set(xlabel=f"error, {unit}", ylabel="share of faces within it", xlim=(0, None))
    axes.grid()
    canvas.draw()
    return np.array(canvas.buffer_rgba())[..., :3]


def draw_filters(net: nn.Module) -> np.ndarray:
    rows = []
    for name, layer in net.named_modules():
        if isinstance(layer, nn.Conv2d):
            weights = layer.weight.detach().numpy(force=True)
            shown = weights[:SHOWN_FILTERS, :SHOWN_INPUTS].transpose(0, 2, 3, 1)
            levels = (shown / (np.abs(shown).max() + 1e-12) * 127 + 128).astype(np.uint8)
            row = np.full((FILTER_TILE + 3, (FILTER_TILE + 2) * SHOWN_FILTERS + 330, 3), 255, np.uint8)
            for number, kernel in enumerate(levels):
                left = 330 + number * (FILTER_TILE + 2)
                tile = cv2.resize(kernel, (FILTER_TILE, FILTER_TILE), interpolation=cv2.INTER_NEAREST)
                row[:FILTER_TILE, left : left + FILTER_TILE] = np.atleast_3d(tile)
            title = f"{name[-32:]} {weights.shape}"
            rows.append(cv2.putText(row, title, (0, 15), cv2.FONT_HERSHEY_SIMPLEX, 0.38, (0, 0, 0)))
    return np.vstack(rows)


class PointsRecipe(Recipe):
    preview_caption = "Held-out faces. Labelled points are green and predicted points are red."
    held_out: Sequence[Sequence[np.ndarray]]  # each begins with a crop and its true points
    unit = "% of eye distance"

    @abstractmethod
    def predict(self, crops: torch.Tensor) -> torch.Tensor:
        """From (N, size, size, 3) uint8 to (N, points, 2) in their pixels."""

    @abstractmethod
    def sample(self, rng: np.random.Generator) -> Labelled:
        """An augmented training crop, and its points."""

    def find_points(self, count: int | None = None) -> np.ndarray:
        crops = torch.as_tensor(np.stack([each[0] for each in self.held_out[:count]]))
        return torch.cat([self.predict(part) for part in crops.split(8)]).numpy(force=True)

    def measure_units(self, true: np.ndarray) -> np.ndarray:
        return measure_span(true)

    def measure_errors(self, found: np.ndarray) -> np.ndarray:
        true = np.stack([each[1] for each in self.held_out])
        return np.linalg.norm(found - true, axis=-1).mean(axis=1) / self.measure_units(true) * 100

    def validate(self) -> dict[str, float]:
        return {f"held-out error, {self.unit}": float(self.measure_errors(self.find_points()).mean())}

    def preview(self) -> np.ndarray:
        cases = zip(self.held_out, self.find_points(2 * CASES), strict=False)
        return make_contact_sheet([draw_points(*each[:2], found) for each, found in cases], CASES)

    def draw_figures(self) -> dict[str, np.ndarray]:
        errors, rng = self.measure_errors(found := self.find_points()), np.random.default_rng(0)
        best, worst = (
            [draw_points(*self.held_out[at][:2], found[at], label=f"{errors[at]:.2f}") for at in order[:CASES]]
            for order in (np.argsort(errors), np.argsort(-errors))
        )
        inputs = [draw_points(*self.sample(rng)) for _ in range(2 * CASES)]
        filters = "Learned filters: each convolution's first few, with three of its inputs as red, green and blue"
        return {
            "Training inputs, augmented, with their true points": make_contact_sheet(inputs, CASES),
            "Best validation cases": make_contact_sheet(best, CASES),
            "Worst validation cases": make_contact_sheet(worst, CASES),
            "Cumulative error": plot_errors(errors, self.unit),
            filters: draw_filters(self.net),
        }
