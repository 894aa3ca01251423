"""Bending square maps, by operations that ONNX Runtime does quickly. Places run from -1 to 1 across a map."""

import torch
from torch import Tensor
from torch.nn import functional

CELLS = 32
TABLE_SIDE = 512


def make_axis(side: int) -> Tensor:
    return (torch.arange(side) + 0.5) * (2 / side) - 1


def make_grid(side: int) -> Tensor:
    """(2, side, side): x and y."""
    return torch.stack(torch.meshgrid(make_axis(side), make_axis(side), indexing="xy"))


def fit_flow(start: Tensor, end: Tensor, reach: float) -> Tensor:
    """(N, 2, CELLS, CELLS): the smooth movement that takes (N, 68, 2) points from `start` to `end`.

    By moving least squares (Schaefer et al. 2006), which needs no solver and so runs in any ONNX runtime.
    """
    grid = make_grid(CELLS).flatten(1)
    (x, y), moves = start.split(1, 2), end - start
    cell_terms = torch.cat([torch.ones_like(grid[:1]), grid, grid.square().sum(0, keepdim=True)])
    nearness = torch.cat([x * x + y * y + reach**2, -2 * start, torch.ones_like(x)], 2) @ cell_terms
    terms = torch.cat([torch.ones_like(x), x, y, x * x, x * y, y * y, moves, moves * x, moves * y], 2)
    sums = terms.transpose(1, 2) @ nearness.reciprocal_().square_()
    x, y, xx, xy, yy, move, by_x, by_y = (sums[:, 1:] / sums[:, :1]).split([1, 1, 1, 1, 1, 2, 2, 2], 1)
    xx, xy, yy = xx - x * x + 1e-3, xy - x * y, yy - y * y + 1e-3
    across, down, area = grid[0] - x, grid[1] - y, xx * yy - xy * xy
    first, second = (across * yy - down * xy) / area, (down * xx - across * xy) / area
    return (move + (by_x - move * x) * first + (by_y - move * y) * second).reshape(-1, 2, CELLS, CELLS)


def resize(maps: Tensor, side: int) -> Tensor:
    """Enlarged bilinearly, as two products, which take a fifth of the time that a Resize does."""
    if (own := int(maps.shape[-1])) == side:
        return maps
    spots = ((make_axis(side) + 1) * (own / 2) - 0.5).clamp(0, own - 1)
    weights = (1 - (spots[:, None] - torch.arange(own)).abs()).relu()
    return weights @ (maps @ weights.T)


def look_up(maps: Tensor, shift: Tensor, side: int) -> Tensor:
    """The nearest entries of an enlarged copy, which a runtime makes once. GridSample takes ten times as long."""
    channels, own = int(maps.shape[1]), int(maps.shape[2])
    length = own * min(max(TABLE_SIDE // own, 2), 8)
    line = (make_axis(side) + 1) * (length / 2)
    column, row = (
        (resize(shift[:, axis] * (length / 2), side) + start).clamp(0, length - 1).int()
        for axis, start in enumerate((line, line[:, None]))
    )
    entries = (row * length + column).reshape(1, -1).long()
    found = resize(maps, length).reshape(channels, -1).gather(1, entries.expand(channels, -1))
    return found.reshape(channels, -1, side, side).transpose(0, 1)


def warp_maps(maps: Tensor, shift: Tensor, side: int, mode: str = "bilinear") -> Tensor:
    """(N or 1, channels, H, H) `maps` as seen through a (N, 2, CELLS, CELLS) flow, at `side` pixels."""
    if len(maps) == 1 and torch.jit.is_tracing():
        return look_up(maps, shift, side)
    grid = (resize(shift, side) + make_grid(side)).permute(0, 2, 3, 1)
    return functional.grid_sample(maps.expand(shift.shape[0], -1, -1, -1), grid, mode, "border", align_corners=False)


def mix(first: Tensor, second: Tensor, share: Tensor) -> Tensor:
    """`lerp`, whose traced form would work everything out twice."""
    return first + (second - first) * share if torch.jit.is_tracing() else first.lerp(second, share)
