"""Reads the tables and settings of OpenMM's objects, without their units."""

from __future__ import annotations

from typing import Any

import numpy as np

from .extras import require


def table(owner: Any, getter: str, rows: int, columns: int) -> np.ndarray:
    """`owner.getter(row)` for each row, in OpenMM's units."""
    # The Python methods only attach units to what these return, at several times the cost.
    get = getattr(require("openmm._openmm"), f"{type(owner).__name__}_{getter}")
    values = [get(owner, row) for row in range(rows)]
    return np.array(values, dtype=np.float64).reshape(rows, columns)


def plain(quantity: Any) -> Any:
    """A quantity's value in nm, ps, kJ/mol and e."""
    return quantity.value_in_unit_system(require("openmm.unit").md_unit_system)


def default_box(system: Any) -> np.ndarray:
    return np.array([plain(vector) for vector in system.getDefaultPeriodicBoxVectors()])


def cutoff_of(force: Any) -> float | None:
    has_cutoff = force.getNonbondedMethod() != force.NoCutoff
    return plain(force.getCutoffDistance()) if has_cutoff else None


def switch_distance_of(force: Any) -> float | None:
    is_switched = cutoff_of(force) is not None and force.getUseSwitchingFunction()
    return plain(force.getSwitchingDistance()) if is_switched else None


def exception_table(system: Any) -> np.ndarray:
    """Of its first NonbondedForce: two atoms, the product of their charges, σ and ε."""
    force = next(each for each in system.getForces() if type(each).__name__ == "NonbondedForce")
    return table(force, "getExceptionParameters", force.getNumExceptions(), 5)
