"""CustomNonbondedForce."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ....expressions.algebra import Algebra
from ....expressions.algebra_polynomials import Polynomial, ratio
from ....expressions.patterns import Expansion, calls, in_powers, line
from ....expressions.tree import Node, substitute
from ....terms import Buffered147, Nonbonded, Slater, TangToennies
from ....terms.inverse_powers import LennardJones1264
from ...tables import cutoff_of, switch_distance_of
from ..base import Conversion, Match
from ..custom_readers import read_exclusions
from .bonded_forms import MAX_SIGMA, sigma_and_epsilon
from .reading import (
    Columns,
    Force,
    NoMatch,
    of_both,
    of_particle,
    require,
    with_each,
    with_itself,
)

MAX_CLASSES = 1024  # of a table
MAX_MIXED_CLASSES = 8192  # for which a combining rule is checked, pair by pair
_BLOCK = 1 << 16  # pairs of classes at a time
_ROUNDING = 1e-13  # of a twelfth power

_BUFFERED = "(1.07*R/(r + 0.07*R))^7 * (1.12*R^7/(r^7 + 0.12*R^7) - 2)"
_SLATER = "(1 + u + u^2/3)*exp(-u); u = b*r"
_TANG_TOENNIES = "(exp(-u)*(1 + u + u^2/2 + u^3/6 + u^4/24 + u^5/120 + u^6/720) - 1)/r^6; u = b*r"


def match_nonbonded(force: Any, conversion: Conversion) -> Match:
    require(force.getNumInteractionGroups() == 0)
    require(force.getNumParticles() == conversion.system.getNumParticles() > 0)
    source = Force(force)
    formula = Expansion(Algebra(["r"]), _energy(force, source))
    periodic = force.usesPeriodicBoundaryConditions()
    options = {
        "cutoff": cutoff_of(force),
        "exclusions": read_exclusions(force),
        "periodic": periodic,
        "dtype": conversion.dtype,
    }
    tail: dict[str, Any] = {}
    if (switch_distance := switch_distance_of(force)) is not None:
        tail["switch_distance"] = switch_distance
    if periodic and force.getUseLongRangeCorrection():
        tail["dispersion_correction"] = True

    powers = in_powers(formula.whole, formula.algebra["r"])
    if powers is None:
        require(not tail)
        return _damped(formula, source, options)
    require(powers and powers.keys() <= {-12, -6, -4, -1})
    c12, c6, c4, c1 = (powers.get(-n, formula.algebra.lift(0)) for n in (12, 6, 4, 1))
    require(not (c1 and (tail or c4)))  # the built-in switch and correction leave Coulomb out
    if not c4 and (found := _lennard_jones(source, c12, -c6)):
        term = Nonbonded(**_charges(source, c1), **found, **options, **tail)
        return Match("nonbonded" if c1 else "lennard_jones", term)
    require(not c1)
    tables = _tables(source, c12=c12, c6=-c6, c4=-c4)
    return Match("lennard_jones_12_6_4", LennardJones1264(**tables, **options, **tail))


def _energy(force: Any, source: Force) -> Node:
    """With the computed values put in. Global parameters are not among the names it may use."""
    computed = dict(
        force.getComputedValueParameters(i) for i in range(force.getNumComputedValues())
    )
    known = ["r", *of_both([*source.columns, *computed])]
    require(source.globals.keys().isdisjoint([*known, *source.columns]))
    values = {
        name + side: of_particle(source.parse(text, source.columns), source.columns, side)
        for name, text in computed.items()
        for side in "12"
    }
    return substitute(source.parse(force.getEnergyFunction(), known), values)


def _charges(source: Force, c1: Polynomial) -> dict[str, Any]:
    if not c1:
        return {"charges": np.zeros(len(source.atoms))}
    for name, charges in source.columns.items():
        if constant := ratio(c1, c1.algebra[name + "1"] * c1.algebra[name + "2"]):
            return {"charges": charges, "coulomb_constant": float(constant)}
    raise NoMatch


def _lennard_jones(source: Force, c12: Polynomial, c6: Polynomial) -> dict[str, Any] | None:
    """The σ and ε of a `Nonbonded`, unless some pair only repels or only attracts."""
    if not (c12 and c6):
        return None if c12 or c6 else {"sigma": 1.0, "epsilon": 0.0}
    types, columns = source.classes(c12, c6)
    count = int(types.max()) + 1
    require(count <= MAX_MIXED_CLASSES)
    wanted = (c12, c6, *sigma_and_epsilon(c12, c6))

    own = _usable(*(source.evaluate(each, with_itself(columns), count) for each in wanted))
    if own is None:
        return None
    for rule in ("lorentz-berthelot", "geometric"):
        if (own[1] >= 0).all() and all(_follows(rule, *own, source, columns, c12, c6)):
            return {"sigma": own[0][types], "epsilon": own[1][types], "combining_rule": rule}
    require(count <= MAX_CLASSES)
    pairs = _usable(*(source.evaluate(each, with_each(columns), count, count) for each in wanted))
    if pairs is None:
        return None
    return {"atom_types": types, "sigma": _symmetric(pairs[0]), "epsilon": _symmetric(pairs[1])}


def _usable(
    c12: np.ndarray, c6: np.ndarray, sigma: np.ndarray, epsilon: np.ndarray
) -> tuple[np.ndarray, np.ndarray] | None:
    """σ and ε, which the coefficients leave open where both are zero."""
    sigma, absent = np.abs(sigma), (c12 == 0) & (c6 == 0)
    unset = absent & ~((sigma <= MAX_SIGMA) & np.isfinite(epsilon))
    sigma, epsilon = np.where(unset, 1.0, sigma), np.where(unset, 0.0, epsilon)
    return (sigma, epsilon) if (sigma <= MAX_SIGMA).all() and np.isfinite(epsilon).all() else None


def _follows(
    rule: str, sigma: np.ndarray, epsilon: np.ndarray, source: Force, columns: Columns,
    c12: Polynomial, c6: Polynomial,
) -> Iterator[bool]:  # fmt: skip
    """Whether the rule gives the coefficients of every pair of classes, block by block."""
    step = _BLOCK // len(sigma)
    for rows in (slice(start, start + step) for start in range(0, len(sigma), step)):
        first = sigma[rows, None]
        sixth = (first * sigma) ** 3 if rule == "geometric" else ((first + sigma) / 2) ** 6
        attraction = 4 * np.sqrt(epsilon[rows, None] * epsilon) * sixth
        for given, mixed in ((c6, attraction), (c12, attraction * sixth)):
            values = source.evaluate(given, with_each(columns, rows), *mixed.shape)
            yield np.allclose(values, mixed, rtol=_ROUNDING, atol=0)


def _tables(source: Force, **values: Polynomial) -> dict[str, Any]:
    types, columns = source.classes(*values.values())
    count = int(types.max()) + 1
    require(count <= MAX_CLASSES)
    tables = {n: source.evaluate(v, with_each(columns), count, count) for n, v in values.items()}
    return {"atom_types": types, **{name: _symmetric(each) for name, each in tables.items()}}


def _symmetric(table: np.ndarray) -> np.ndarray:
    require(np.isfinite(table).all() and np.allclose(table, table.T, rtol=_ROUNDING, atol=0))
    return (table + table.T) / 2


def _damped(formula: Expansion, source: Force, options: dict[str, Any]) -> Match:
    r = formula.algebra["r"]

    def tables(length: str, **values: Polynomial) -> dict[str, Any]:
        found = _tables(source, **values)
        require((found[length] > 0).all())
        return found | options

    for atom in calls(formula.whole, "exp")[:1]:
        if found := line(atom.arguments[0], r):
            b = -found[0]
            if (scale := formula.multiple_of(_SLATER, b=b)) is not None:
                return Match("slater", Slater(**tables("B", A=scale, B=b)))
            if (scale := formula.multiple_of(_TANG_TOENNIES, b=b)) is not None:
                return Match("dispersion", TangToennies(**tables("b", c6=scale, b=b)))
    for radius in (root / -0.07 for _, root in formula.lines(r) if root):
        if (scale := formula.multiple_of(_BUFFERED, R=radius)) is not None:
            return Match("vdw", Buffered147(**tables("radius", radius=radius, epsilon=scale)))
    raise NoMatch
