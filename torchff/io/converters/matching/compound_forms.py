"""Solves the formulas of compound bonds for the parameters of AMOEBA's valence terms."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator

from ....expressions.algebra_polynomials import Atom, Polynomial, equal
from ....expressions.patterns import Expansion, calls, line
from .bonded_forms import anharmonic, harmonic
from .compound_geometry import POINT_ANGLE, along_chain
from .reading import require, some
from .solution import Solution

_TWOFOLD = ("2*sin(x)^2", "1 - cos(2*x)", "2 - 2*cos(x)^2")


def _springs(formula: Expansion) -> Iterator[tuple[Polynomial, Polynomial, list[float]]]:
    """The rest angle, k and the anharmonic coefficients."""
    x = formula.algebra[POINT_ANGLE]
    if found := harmonic(formula, x):
        yield found[0], found[1] / 2, [0.0] * 4
    yield from anharmonic(formula, x, 6)


def _in_plane(formula: Expansion) -> Solution | None:
    for theta0, k, higher in _springs(formula):
        return Solution("in_plane_angle", "in_plane_angle", [{"theta0": theta0, "k": k}], higher)
    return None


def _out_of_plane(formula: Expansion) -> Solution | None:
    for rest, k, higher in _springs(formula):
        if not rest:
            return Solution("out_of_plane_bend", "out_of_plane_bend", [{"k": k}], higher)
    return None


def _orbitals(formula: Expansion) -> Solution | None:
    for text in _TWOFOLD:
        if (k := formula.multiple_of(text, x=formula.algebra[POINT_ANGLE])) is not None:
            return Solution("pi_torsion", "pi_torsion", [{"k": k}])
    return None


def _chain(formula: Expansion) -> Solution | None:
    measured = formula.algebra.coordinates
    if along_chain("dihedral", 0) not in measured:
        return _stretch_bend(formula)
    if any(along_chain("angle", start) in measured for start in range(2)):
        return _coupled_torsion(formula, "angle_torsion", "angle", "theta", 2)
    return _coupled_torsion(formula, "stretch_torsion", "distance", "b", 3)


def _stretch_bend(formula: Expansion) -> Solution | None:
    theta = formula.algebra[along_chain("angle", 0)]
    amplitude = _slope(formula.whole, theta.atoms[0])
    require(amplitude.varies)
    row = _deviations(formula, amplitude, "distance", "b", 2)
    for theta0 in _rests(formula, theta):
        if equal(formula.whole, amplitude * (theta - theta0)):
            return Solution("stretch_bend", "stretch_bend", [row | {"theta0": theta0}])
    return None


def _coupled_torsion(
    formula: Expansion, form: str, function: str, rest: str, count: int
) -> Solution | None:
    algebra = formula.algebra
    rows, total = [], algebra.lift(0)
    for cosine in calls(formula.whole, "cos"):
        n, root = some(line(cosine.arguments[0], algebra[along_chain("dihedral", 0)]))
        amplitude = _slope(formula.whole, cosine)
        require(amplitude.varies)
        row = _deviations(formula, amplitude, function, rest, count)
        rows.append(row | {"periodicity": n, "phase": n * root})
        total += amplitude * (algebra.lift(cosine) + 1)
    return Solution(form, form, rows) if rows and equal(formula.whole, total) else None


def _slope(polynomial: Polynomial, atom: Atom) -> Polynomial:
    """The coefficient of the atom's first power."""
    held = ((factors, weight) for factors, weight in polynomial if (atom, 1) in factors)
    return Polynomial(
        polynomial.algebra,
        ((tuple(f for f in factors if f[0] is not atom), weight) for factors, weight in held),
    )


def _rests(formula: Expansion, x: Polynomial) -> list[Polynomial]:
    """Where x may be at rest. A sum of several deviations does not tell, so these are the roots
    of the subexpressions that the formula was written in."""
    roots = [*(root for _, root in formula.lines(x)), formula.algebra.lift(0)]
    return list({root.tree(): root for root in roots}.values())


def _deviations(
    formula: Expansion, amplitude: Polynomial, function: str, rest: str, count: int
) -> dict[str, Polynomial]:
    """Each kᵢ and rest value that make it Σ kᵢ·(xᵢ − restᵢ), over the bonds or angles of a row."""
    algebra = formula.algebra
    xs = [algebra[along_chain(function, start)] for start in range(count)]
    ks = [_slope(amplitude, x.atoms[0]) for x in xs]
    require(not any(k.varies for k in ks))

    def holds(rests: tuple[Polynomial, ...]) -> bool:
        parts = (k * (x - x0) for k, x, x0 in zip(ks, xs, rests, strict=True))
        return equal(amplitude, sum(parts, algebra.lift(0)))

    choices = itertools.product(*(_rests(formula, x) for x in xs))
    rests = some(next(filter(holds, choices), None))
    named = (("k", ks), (rest, rests))
    return {f"{name}{i}": each for name, values in named for i, each in enumerate(values, 1)}


SOLVERS: dict[str, Callable[[Expansion], Solution | None]] = {
    "chain": _chain,
    "in plane": _in_plane,
    "out of plane": _out_of_plane,
    "orbitals": _orbitals,
}
