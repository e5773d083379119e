"""CustomBondForce, CustomAngleForce, CustomTorsionForce and CustomExternalForce."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np

from .... import terms
from ....expressions.algebra import Algebra
from ....expressions.algebra_polynomials import Polynomial
from ....expressions.patterns import Expansion, collect, restrictions
from ....expressions.writer import to_text
from ....terms import Term
from ....terms.listed_pairs import ListedPairs
from ....terms.mapped import MappedTerm
from ....terms.mapped_forms import FORMS
from ....terms.torsions import RBTorsion
from ..base import Conversion, Match
from . import bonded_forms, torsion_forms
from .reading import Force, require, some
from .solution import Solution

_SOLVERS: dict[str, tuple[tuple[str, ...], Callable[[Expansion], Solution | None]]] = {
    "CustomBondForce": (("r",), bonded_forms.bond),
    "CustomAngleForce": (("theta",), bonded_forms.angle),
    "CustomTorsionForce": (("theta",), torsion_forms.torsion),
    "CustomExternalForce": (("x", "y", "z"), bonded_forms.restraint),
}

# Of b0 and its like. One that is farther off comes with a k too small for float32.
_MAX_PLACE = 1e9


def _rb_torsion(atoms: np.ndarray, periodic: bool, dtype: Any, **powers: np.ndarray) -> Term:
    return RBTorsion(atoms, np.stack(list(powers.values()), 1), periodic=periodic, dtype=dtype)


def _restraints(atoms: np.ndarray, k: np.ndarray, periodic: bool, dtype: Any, **axes: Any) -> Term:
    return terms.PositionRestraints(atoms[:, 0], np.stack(list(axes.values()), 1), k, dtype=dtype)


_TERMS: dict[str, Callable[..., Term]] = {
    "harmonic_bond": terms.HarmonicBond,
    "morse_bond": terms.MorseBond,
    "amoeba_bond": terms.AmoebaBond,
    "pairs": ListedPairs,
    "harmonic_angle": terms.HarmonicAngle,
    "cosine_angle": terms.CosineAngle,
    "amoeba_angle": terms.AmoebaAngle,
    "periodic_torsion": terms.PeriodicTorsion,
    "harmonic_torsion": terms.HarmonicTorsion,
    "unwrapped_torsion": partial(terms.HarmonicTorsion, wrap=False),
    "rb_torsion": _rb_torsion,
    "restraint": _restraints,
}


def match_bonded(force: Any, conversion: Conversion) -> Match:
    coordinates, solve = _SOLVERS[type(force).__name__]
    periodic = force.usesPeriodicBoundaryConditions()
    require(not (periodic and solve is bonded_forms.restraint))
    source = Force(force)
    require(((source.atoms >= 0) & (source.atoms < conversion.system.getNumParticles())).all())
    tree = source.parse(force.getEnergyFunction(), [*coordinates, *source.columns, *source.globals])
    formula = Expansion(Algebra(coordinates), tree)
    solution = some(solve(formula))
    build = _built_in if formula.whole.names.isdisjoint(source.globals) else _mapped
    return Match(solution.name, build(force, conversion, source, formula.whole, solution))


def _built_in(
    force: Any, conversion: Conversion, source: Force, energy: Polynomial, solution: Solution
) -> Term:
    form, values = FORMS[solution.form], evaluate_rows(source, solution)
    solved = solved_items(source, solution, values, form.scales)
    # Where the energy is zero throughout, b0 or σ may have come out as 0/0.
    absent = np.all([_evaluate(source, each) == 0 for each in collect(energy).values()], axis=0)
    require((solved | absent).all())
    for name, each in values.items():
        each[:, ~solved] = name not in form.scales
    if solution.form == "morse_bond":
        values["d"][:, absent] = 1
    return _TERMS[solution.form](
        np.tile(source.atoms, (len(solution.rows), 1)),
        **flat(values),
        **dict(zip(form.constants, solution.constants, strict=True)),
        periodic=force.usesPeriodicBoundaryConditions(),
        dtype=conversion.dtype,
    )


def _mapped(
    force: Any, conversion: Conversion, source: Force, energy: Polynomial, solution: Solution
) -> Term:
    """The solution must hold for all values of the global parameters, not just the present ones."""
    values = evaluate_rows(source, solution)
    require(solved_items(source, solution, values, FORMS[solution.form].scales).all())
    require(np.all(values.get("d", 1) > 0))
    rows = [{name: row[name] for name in FORMS[solution.form].parameters} for row in solution.rows]
    formulas = [each for row in rows for each in row.values()]
    used = frozenset().union(*(each.names for each in formulas))
    new_risks = set().union(*map(restrictions, formulas)) - restrictions(energy)
    require(all(atom.names.isdisjoint(source.globals) for atom, _ in new_risks))
    for value, low, high in solution.conditions:
        require(value.names.isdisjoint(source.globals))
        # At a bound, such as acos(−1), the form's parameter has no derivative for the force's.
        require(not (value.names and np.isin(_evaluate(source, value), (low, high)).any()))
    for integer in (row["periodicity"] for row in solution.rows if "periodicity" in row):
        require(integer.names.isdisjoint({*used, *source.globals}))
    return MappedTerm(
        solution.form,
        source.atoms,
        [{name: to_text(each.tree()) for name, each in row.items()} for row in rows],
        {name: each for name, each in source.columns.items() if name in used},
        conversion.global_parameters(force),
        constants=solution.constants,
        periodicity=flat(values).get("periodicity"),
        periodic=force.usesPeriodicBoundaryConditions(),
        dtype=conversion.dtype,
    )


def _evaluate(source: Force, value: Polynomial) -> np.ndarray:
    return source.evaluate(value, source.columns | source.globals, len(source.atoms))


def evaluate_rows(source: Force, solution: Solution) -> dict[str, np.ndarray]:
    """(rows for each item, items)"""
    rows = solution.rows
    return {name: np.stack([_evaluate(source, row[name]) for row in rows]) for name in rows[0]}


def solved_items(
    source: Force, solution: Solution, values: dict[str, np.ndarray], scales: Collection[str]
) -> np.ndarray:
    """For which items the built-in form is the formula."""
    checks = [
        (np.abs(v) < (np.inf if n in scales else _MAX_PLACE)).all(0) for n, v in values.items()
    ]
    for condition in solution.conditions:
        value = _evaluate(source, condition.value)
        checks.append((condition.low <= value) & (value <= condition.high))
    if (n := values.get("periodicity")) is not None:
        checks.append(((n == n.round()) & (np.abs(n) < 1 << 24)).all(0))
    return np.all(checks, axis=0)


def flat(values: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    types = {"periodicity": np.int64}
    return {name: each.ravel().astype(types.get(name, float)) for name, each in values.items()}
