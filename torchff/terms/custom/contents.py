"""The named arrays of a custom term."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from ...expressions.tabulated import TabulatedFunction, spline_coefficients
from .. import arrays
from ..arrays import Array
from ..global_parameters import NamedParameters


class Tables(NamedParameters):
    """The values of tabulated functions. A call gives them in the form that `Formula` takes."""

    ranges: list[list[tuple[float, float]]]
    periodic: list[bool]

    def __init__(self, functions: Mapping[str, TabulatedFunction], dtype: torch.dtype) -> None:
        super().__init__({name: _table(name, each, dtype) for name, each in functions.items()})
        self.ranges = [_ranges(name, each, self[name]) for name, each in functions.items()]
        self.periodic = [bool(each.periodic) for each in functions.values()]

    def forward(self) -> list[Tensor]:
        tables: list[Tensor] = []
        for i, values in enumerate(self.values):
            is_discrete = len(self.ranges[i]) == 0
            tables.append(values if is_discrete else spline_coefficients(values, self.periodic[i]))
        return tables

    def definitions(self) -> dict[str, TabulatedFunction]:
        rows = zip(self.names, self.values, self.ranges, self.periodic, strict=True)
        return {name: TabulatedFunction(v, r or None, periodic) for name, v, r, periodic in rows}


def kept_or_copied(
    name: str, values: Array, *shape: int | None, dtype: torch.dtype
) -> nn.Parameter:
    """An nn.Parameter that fits is kept, so that terms can share it."""
    copy = arrays.parameter(name, values, *shape, dtype=dtype)
    if isinstance(values, nn.Parameter) and (values.dtype, values.shape) == (dtype, copy.shape):
        return values
    return copy


def check_distinct(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if not isinstance(name, str):
            raise TypeError(f"a name must be a string, got {type(name).__name__}")
        if name in seen:
            raise ValueError(f"the name {name!r} has two meanings in the expression")
        seen.add(name)


def _table(name: str, function: TabulatedFunction, dtype: torch.dtype) -> nn.Parameter:
    if not isinstance(function, TabulatedFunction):
        raise TypeError(f"{name} must be a TabulatedFunction, got {type(function).__name__}")
    axes = arrays.axes(name, function.values)
    if not 1 <= axes <= 3:
        raise ValueError(f"the function {name} must have 1, 2 or 3 axes, got {axes}")
    values = kept_or_copied(name, function.values, *[None] * axes, dtype=dtype)
    least = 1 if function.ranges is None else 2
    if min(values.shape) < least:
        raise ValueError(
            f"the function {name} must have {least} or more values along each axis,"
            f" got shape {tuple(values.shape)}"
        )
    # A kept parameter may have been trained: its last values are never read, and stay behind.
    if function.periodic and values is not function.values:
        slack = 1e-6 * values.abs().max()
        if any(
            (values.select(k, 0) - values.select(k, -1)).abs().max() > slack for k in range(axes)
        ):
            raise ValueError(f"the periodic function {name} must end with its first values")
    return values


def _ranges(name: str, function: TabulatedFunction, values: Tensor) -> list[tuple[float, float]]:
    if function.ranges is None:
        if function.periodic:
            raise ValueError(f"the periodic function {name} must have ranges, got None")
        return []
    what = f"the ranges of {name}"
    ranges = arrays.reals_on_cpu(what, function.ranges, values.dim(), 2, dtype=torch.float64)
    if (ranges[:, 0] >= ranges[:, 1]).any():
        raise ValueError(f"{what} must run from low to high, got {ranges.tolist()}")
    return [(low, high) for low, high in ranges.tolist()]
