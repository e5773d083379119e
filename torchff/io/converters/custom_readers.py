"""Reads the contents of OpenMM's custom forces into NumPy."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from ...expressions.tabulated import TabulatedFunction
from ..extras import require
from ..tables import table

# What each force calls its items.
_ITEMS = {
    "CustomBondForce": "Bond",
    "CustomAngleForce": "Angle",
    "CustomTorsionForce": "Torsion",
    "CustomExternalForce": "Particle",
    "CustomCompoundBondForce": "Bond",
    "CustomCentroidBondForce": "Bond",
    "CustomNonbondedForce": "Particle",
    "CustomGBForce": "Particle",
}
_WIDTHS = {
    "CustomBondForce": 2,
    "CustomAngleForce": 3,
    "CustomTorsionForce": 4,
    "CustomExternalForce": 1,
    "CustomNonbondedForce": 0,
    "CustomGBForce": 0,
}


class Items(NamedTuple):
    """The bonds, angles, torsions or particles of a force."""

    atoms: np.ndarray  # (M, width): groups for a centroid force, and no columns for one over pairs
    parameters: dict[str, np.ndarray]  # (M,) each


def rows_of(force: Any, getter: str, count: int) -> list[Any]:
    """`force.getter(row)` for each row, without the Python wrapper's cost."""
    get = getattr(require("openmm._openmm"), f"{type(force).__name__}_{getter}")
    return [get(force, row) for row in range(count)]


def read_items(force: Any) -> Items:
    kind = type(force).__name__
    item = _ITEMS[kind]
    rows = rows_of(force, f"get{item}Parameters", getattr(force, f"getNum{item}s")())
    width = _WIDTHS.get(kind)
    if width is None:
        centroids = kind == "CustomCentroidBondForce"
        width = force.getNumGroupsPerBond() if centroids else force.getNumParticlesPerBond()
        atoms = [row[0] for row in rows]
    else:
        atoms = [row[:width] for row in rows]
    values = [row[-1] for row in rows] if width else rows
    return Items(
        np.array(atoms, dtype=np.int64).reshape(len(rows), width), by_name(force, item, values)
    )


def by_name(force: Any, item: str, rows: list[Any]) -> dict[str, np.ndarray]:
    """The columns of the parameters that a force has for each `item`."""
    count = getattr(force, f"getNumPer{item}Parameters")()
    names = rows_of(force, f"getPer{item}ParameterName", count)
    if len(set(names)) < count:
        raise ValueError(f"the parameters must have different names, got {', '.join(names)}")
    for i, row in enumerate(rows):
        if len(row) != count:
            raise ValueError(f"{item.lower()} {i} must have {count} parameters, got {len(row)}")
    columns = np.array(rows, dtype=np.float64).reshape(len(rows), count).T
    return dict(zip(names, columns.copy(), strict=True))


def read_exclusions(force: Any) -> np.ndarray:
    return table(force, "getExclusionParticles", force.getNumExclusions(), 2).astype(np.int64)


def read_functions(force: Any) -> dict[str, TabulatedFunction]:
    """The tabulated functions, whose values have an axis for each argument: `values[x, y, z]`."""
    count = force.getNumTabulatedFunctions() if hasattr(force, "getTabulatedFunction") else 0
    return {
        force.getTabulatedFunctionName(i): _function(force.getTabulatedFunction(i))
        for i in range(count)
    }


def _function(function: Any) -> TabulatedFunction:
    kind, given = type(function).__name__, function.getFunctionParameters()
    if kind == "Discrete1DFunction":
        return TabulatedFunction(np.array(given, dtype=np.float64))
    sizes = 0 if kind == "Continuous1DFunction" else int(kind.removesuffix("DFunction")[-1])
    values = np.array(given[sizes], dtype=np.float64).reshape(given[:sizes] or -1, order="F")
    limits = given[sizes + 1 :]
    ranges = list(zip(limits[::2], limits[1::2], strict=True))
    # OpenMM leaves the flag of a discrete function unset.
    return TabulatedFunction(values, ranges or None, bool(ranges) and function.getPeriodic())
