"""Functions of one to three arguments that a table defines."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor


@dataclass(frozen=True, eq=False)
class TabulatedFunction:
    """`values[i, j, k]` has an axis for each argument.

    With `ranges`, a (low, high) for each axis, it is a natural cubic spline through evenly spaced
    points, and zero beyond them. A `periodic` one repeats instead, and its first and last values
    must agree. Without `ranges`, the arguments are rounded, and serve as indices.
    """

    values: Any
    ranges: Sequence[tuple[float, float]] | None = None
    periodic: bool = False


def spline_coefficients(values: Tensor, periodic: bool) -> Tensor:
    """Those of the cubic B-splines that interpolate the values: two more along each axis.

    They solve c[i−1] + 4·c[i] + c[i+1] = 6·y[i]. The inverse is a geometric series in each
    direction, whose first 64 terms six doublings sum. The rest is below 1e-36.
    """
    ratio = math.sqrt(3.0) - 2.0
    for axis in range(values.dim()):
        series = _extended(values.transpose(axis, -1), 64, periodic)
        for step in [1, 2, 4, 8, 16, 32]:
            series = series[..., step:] + ratio**step * series[..., :-step]
            series = series[..., :-step] + ratio**step * series[..., step:]
        values = (-6.0 * ratio * series).transpose(axis, -1)
    return values.contiguous()


def _extended(values: Tensor, margin: int, periodic: bool) -> Tensor:
    """Continues the last axis. Reflection through an end point leaves no curvature there."""
    last = values.shape[-1] - 1
    points = torch.arange(-margin, last + 1 + margin, device=values.device)
    if periodic:
        return values.index_select(-1, points % last)
    turns = torch.div(points + last, 2 * last, rounding_mode="floor")
    place = points - 2 * last * turns
    mirrored = (place < 0).long()
    ends = 2 * (mirrored - turns) * values[..., :1] + 2 * turns * values[..., -1:]
    return (1 - 2 * mirrored) * values.index_select(-1, place.abs()) + ends


def interpolate(
    coefficients: Tensor, arguments: list[Tensor], ranges: list[tuple[float, float]], periodic: bool
) -> Tensor:
    stencil = torch.arange(4, device=coefficients.device)
    index, weights, outside = stencil[:1], coefficients.new_ones(1), stencil[0] > 0
    for axis, x in enumerate(arguments):
        low, high = ranges[axis]
        size = coefficients.shape[axis]
        place = (x - low) / (high - low)
        if periodic:
            place = place - place.detach().floor()
        else:
            beyond = (x < low) | (x > high)
            place, outside = torch.where(beyond, 0.0, place), outside | beyond
        place = place * (size - 3)
        cell = place.detach().long().clamp(0, size - 4)
        index = ((index * size + cell.unsqueeze(-1)).unsqueeze(-1) + stencil).flatten(-2)
        weights = (weights.unsqueeze(-1) * _basis(place - cell).unsqueeze(-2)).flatten(-2)
    return torch.where(outside, 0.0, (_take(coefficients, index) * weights).sum(-1))


def _basis(t: Tensor) -> Tensor:
    s = 1 - t
    t2, s2 = t * t, s * s
    return torch.stack([s2 * s, 4 + t2 * (3 * t - 6), 4 + s2 * (3 * s - 6), t2 * t], -1) / 6


def look_up(values: Tensor, arguments: list[Tensor]) -> Tensor:
    index = torch.zeros((), dtype=torch.int64, device=values.device)
    for axis, x in enumerate(arguments):
        size = values.shape[axis]
        index = index * size + nearest_index(x, size)
    return _take(values, index)


def nearest_index(x: Tensor, size: int) -> Tensor:
    """Halves are rounded up, and an index beyond the table is that of its edge."""
    return (x.detach() + 0.5).clamp(0, size - 1).nan_to_num().long()


def _take(table: Tensor, index: Tensor) -> Tensor:
    return table.flatten().index_select(0, index.flatten()).view(index.shape)
