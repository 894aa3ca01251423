"""What a swap takes from the face that it replaces: pose, expression, light, and the insides of eyes and mouth.

All of it follows from the landmarks by fixed rules, so nothing here can learn to pass on who the face belongs to.
Places run from -1 to 1 across the crop, and colours are logarithms relative to the skin's tone.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor, nn
from torch.nn import functional

from mien.training.warps import CELLS, fit_flow, make_axis, make_grid, warp_maps

SIZE = 128
BLACK = 16.0
LIGHTS = 4
# The upper and the lower edge of each eye and of the gap between the lips, from left to right.
EDGES = (
    *((36, 37, 38, 39, 39), (42, 43, 44, 45, 45), (60, 61, 62, 63, 64)),
    *((36, 41, 40, 39, 39), (42, 47, 46, 45, 45), (60, 67, 66, 65, 64)),
)
MARGIN = 2.5  # pixels of a 128 px crop that are seen round each opening
KEPT_RIMS = 0.5, 2.5  # the same, that are kept round the eyes and the mouth
EXPRESSIONS = (2 * 54, 2 * 48), (2 * 66 + 1, 2 * 62 + 1)  # the mouth's width and its gap, among the 136 numbers
WARINESS = 100
SNUG, LOOSE = 0.023, 0.055  # how near to each landmark a map follows it


def to_unit(points: Tensor, side: int) -> Tensor:
    return (points + 0.5) * (2 / side) - 1


def measure_openings(points: Tensor, side: int) -> tuple[Tensor, Tensor]:
    """(N, 1, side, side) each: how far a pixel lies outside the eyes, and outside the mouth's gap."""
    line = make_axis(side) * (SIZE / 2)
    x, y = (points[:, torch.tensor(EDGES)] * (SIZE / 2))[..., None].unbind(3)
    along = ((line - x[:, :, :-1]) / (x[:, :, 1:] - x[:, :, :-1]).clamp(min=0.1)).clamp(0, 1)
    top, bottom = (y[:, :, 0] + (along * (y[:, :, 1:] - y[:, :, :-1])).sum(2)).split(3, 1)
    beyond = torch.maximum(x[:, :3, 0] - line, line - x[:, :3, -1]).relu()
    # Lids and lips bulge between their points.
    half = (bottom - top).relu() * 0.56 - beyond
    left, right, mouth = ((line[:, None] - ((top + bottom) / 2)[:, :, None]).abs() - half[:, :, None]).split(1, 1)
    return torch.minimum(left, right), mouth


def open_windows(eyes: Tensor, mouth: Tensor, margin: Tensor | float = MARGIN) -> tuple[Tensor, Tensor, Tensor]:
    """From those distances to maps of 0 to 1: where the face's own colours are seen, and its eyes and mouth kept."""
    in_eyes, in_mouth = (
        ((rim - each) * (1 / 1.5)).clamp(0, 1) for rim, each in zip(KEPT_RIMS, (eyes, mouth), strict=True)
    )
    return ((margin - torch.minimum(eyes, mouth)) * 0.5).clamp(0, 1), in_eyes, in_mouth


def to_log(planes: Tensor, tone: Tensor) -> Tensor:
    return (planes + BLACK).div_(tone).log_()


class ShapeModel(nn.Module):
    """How faces' points vary between people, and between pictures of one person."""

    rest: Tensor
    between: Tensor
    within: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("rest", torch.zeros(68, 2))
        self.register_buffer("between", torch.zeros(136, 136))
        self.register_buffer("within", torch.eye(136))

    def learn(self, points: Tensor, people: Tensor) -> None:
        gaps = (points[:, 65:68, 1] - points[:, 61:64, 1]).mean(1)
        self.rest.copy_(points[gaps <= gaps.quantile(0.3)].mean(0))
        flat, (_, owner, counts) = points.flatten(1), people.unique(return_inverse=True, return_counts=True)
        means = flat.new_zeros(len(counts), 136).index_add_(0, owner, flat) / counts[:, None]
        own = flat - means[owner]
        self.within.copy_(own.T @ own / max(len(flat) - len(counts), 1) + torch.eye(136) * 1e-6)
        values, vectors = torch.linalg.eigh(means.T.cov() - self.within * (1 / counts).mean())
        self.between.copy_(vectors * values.clamp(min=0) @ vectors.T)

    def project_shape(self, boldness: float = 1.0, steepness: float = 1.0, *, wary: bool = False) -> Tensor:
        """(136, 136): from a face's offsets, as a row, to the part of them that is the person's face shape.

        If `wary`, a smile or an open mouth is never taken for shape, although some people wear one in every picture.
        """
        within = self.within.double()
        for first, second in EXPRESSIONS if wary else ():
            way = self.within[first] - self.within[second]
            within = within + way[:, None] * way * (WARINESS / (way[first] - way[second]))
        root = torch.linalg.cholesky(within)
        whiten = root.inverse()
        ratios, ways = torch.linalg.eigh(whiten @ self.between.double() @ whiten.T)
        odds = (ratios.clamp(min=0) * boldness) ** steepness
        return (whiten.T @ (ways * (odds / (1 + odds))) @ ways.T @ root.T).float()

    def sample_shapes(self, count: int) -> Tensor:
        """(count, 136): the face shapes of random people."""
        values, vectors = torch.linalg.eigh(self.between)
        return torch.randn(count, 136) * values.clamp(min=0).sqrt() @ vectors.T


@dataclass(frozen=True)
class Guides:
    points: Tensor  # (N, 68, 2)
    to_rest: Tensor  # (N, 2, CELLS, CELLS): from each cell of the crop to its place on the face at rest
    gestures: Tensor  # (N, 136): the points' offsets, with the person's face shape removed
    light: Tensor  # (N, LIGHTS)
    tone: Tensor  # (N, 3, 1, 1), with BLACK added
    skin: Tensor  # (N, 1, CELLS, CELLS): weights on the middle of the face, which add up to 1
    own: Tensor  # (N, 3, side, side): the crop's colours
    window: Tensor  # (N, 1, side, side), 0 to 1: where they are seen
    eyes: Tensor  # where they are kept...
    mouth: Tensor  # ...whatever is drawn
    from_mouth: Tensor  # how far each pixel lies outside the gap between the lips

    @cached_property
    def iris(self) -> Tensor:
        """What is dark in an open eye may take the new person's colour. A closed lid is not dark, and stays a lid."""
        return self.eyes * (self.own[:, 1:2] * -3 - 0.75).clamp(0, 1)

    @cached_property
    def free(self) -> Tensor:
        """Where a generator may draw."""
        return 1 - self.eyes - self.mouth + self.iris

    def halve(self) -> "Guides":
        own, window, eyes, mouth = (
            functional.avg_pool2d(each, 2) for each in (self.own, self.window, self.eyes, self.mouth)
        )
        return replace(self, own=own, window=window, eyes=eyes, mouth=mouth)


class Guide(nn.Module):
    rest: Tensor
    to_gestures: Tensor

    def __init__(self, shapes: ShapeModel) -> None:
        super().__init__()
        self.register_buffer("rest", shapes.rest.clone())
        self.register_buffer("to_gestures", (torch.eye(136) - shapes.project_shape()) * 20)

    def forward(self, planes: Tensor, points: Tensor, margin: Tensor | float = MARGIN, side: int = SIZE) -> Guides:
        """From (N, 3, side, side) values of 0 to 255, and points in their pixels."""
        points = to_unit(points, side)
        to_rest, (eyes, mouth) = fit_flow(points, self.rest, SNUG), measure_openings(points, side)
        window, in_eyes, in_mouth = open_windows(eyes, mouth, margin)
        x, y = (to_rest + make_grid(CELLS)).split(1, 1)
        cells, covered = (functional.avg_pool2d(each, side // CELLS) for each in (planes, window))
        skin = (1 - x * x * 3 - y * y * 2.2).relu() * (1 - covered) + 1e-6
        skin = skin / skin.sum((2, 3), keepdim=True)
        tone = (cells * skin).sum((2, 3), keepdim=True) + BLACK
        light = (torch.cat([x, y, x * y * 3, x * x * 3], 1) * (to_log(cells, tone)[:, 1:2] * skin)).sum((2, 3))
        gestures = (points - self.rest).flatten(1) @ self.to_gestures
        own = to_log(planes, tone)
        return Guides(points, to_rest, gestures, light * 20, tone, skin, own, window, in_eyes, in_mouth, mouth)

    def warp_to_rest(self, maps: Tensor, guides: Guides, side: int = SIZE, mode: str = "bilinear") -> Tensor:
        """`maps` of the crop, laid on the face at rest."""
        return warp_maps(maps, fit_flow(self.rest.expand_as(guides.points), guides.points, SNUG), side, mode)
