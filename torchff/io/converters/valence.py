"""AMOEBA's torsion-torsions."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from ...model import Model
from ...terms import Term, arrays
from ...terms.torsion_torsion import TorsionTorsion
from ..tables import table
from .base import Conversion, Converter

_DEGREES = 180 / math.pi


class _Grid(NamedTuple):
    energies: np.ndarray
    limit: float | None


def _read_grid(force: Any, index: int) -> _Grid | None:
    """None unless its knots are evenly spaced about zero, alike for both angles.

    OpenMM has filled in any derivatives that were not given. They are per degree.
    """
    given = force.getTorsionTorsionGrid(index)
    size = len(given)
    if size < 2 or any(len(row) != size or {*map(len, row)} != {6} for row in given):
        return None
    grid = np.array(given, dtype=np.float64)
    reach = grid[-1, -1, 0]
    knots = np.stack(np.meshgrid(*[np.linspace(-reach, reach, size)] * 2, indexing="ij"), -1)
    if not (reach > 0 and np.allclose(grid[..., :2], knots, rtol=0, atol=1e-10)):
        return None
    energies = grid[..., 2:] * [1, _DEGREES, _DEGREES, _DEGREES**2]
    # One knot for −180° and 180° keeps the surface whole when it is trained.
    seams = np.abs([energies[0] - energies[-1], energies[:, 0] - energies[:, -1]])
    if reach == 180 and seams.max() <= 1e-13 * np.abs(energies).max():
        return _Grid(energies[:-1, :-1], None)
    return _Grid(energies, math.radians(reach))


def _read_rows(force: Any) -> np.ndarray:
    rows = table(force, "getTorsionTorsionParameters", force.getNumTorsionTorsions(), 7)
    return rows.astype(np.int64)


def _torsion_torsion(force: Any, conversion: Conversion) -> Term:
    rows = _read_rows(force)
    arrays.indices("maps", rows[:, 6], None, limit=force.getNumTorsionTorsionGrids())
    rows[:, 5] = np.where(rows[:, 5] < 0, rows[:, 3], rows[:, 5])
    alike: dict[tuple[int, float | None], dict[int, np.ndarray]] = defaultdict(dict)
    for index in range(force.getNumTorsionTorsionGrids()):
        if grid := _read_grid(force, index):
            alike[len(grid.energies), grid.limit][index] = grid.energies

    def term(limit: float | None, grids: dict[int, np.ndarray]) -> Term:
        own = rows[np.isin(rows[:, 6], list(grids))]
        return TorsionTorsion(
            own[:, :6],
            np.searchsorted(list(grids), own[:, 6]),
            np.stack(list(grids.values())),
            limit=limit,
            periodic=force.usesPeriodicBoundaryConditions(),
            dtype=conversion.dtype,
        )

    # A term needs a grid, even if it has no rows.
    used = [key for key, grids in alike.items() if np.isin(rows[:, 6], list(grids)).any()]
    if len(used) > 1:
        return Model({f"grids_{min(alike[key])}": term(key[1], alike[key]) for key in used})
    key = next(iter([*used, *alike]), (1, None))
    return term(key[1], alike.get(key, {0: np.zeros((1, 1, 4))}))


def _unsupported(force: Any) -> Iterator[str]:
    used = np.intersect1d(_read_rows(force)[:, 6], range(force.getNumTorsionTorsionGrids()))
    if any(_read_grid(force, int(index)) is None for index in used):
        yield "a grid that is not square, evenly spaced and centred on zero"


CONVERTERS = {
    "AmoebaTorsionTorsionForce": Converter("torsion_torsion", _torsion_torsion, _unsupported),
}
