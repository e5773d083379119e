"""Solves the computed values of a generalized Born model: the integral, and the Born radius."""

from __future__ import annotations

from collections.abc import Sequence
from fractions import Fraction
from typing import NamedTuple

from ....expressions.algebra import Algebra
from ....expressions.algebra_polynomials import GROUP, Polynomial, equal
from ....expressions.patterns import (
    Expansion,
    calls,
    coefficients,
    constant,
    factor,
    line,
    quotient,
)
from .reading import NoMatch, require, some

_SHELLS = (
    "step(r + s - a)/2 * (1/L - 1/U + (r - s^2/r)*(1/U^2 - 1/L^2)/4 + log(L/U)/(2*r) + C);"
    "C = engulfed * 2*(1/a - 1/L)*step(s - r - a); L = max(a, abs(r - s)); U = r + s"
)
_NECK = "step(end - r) / (1 + d^2 + 0.3*d^6); d = 10*(r - d0)"


class Particles(NamedTuple):
    """What a particle has, by name; and the integral and the Born radius of a pair's first."""

    algebra: Algebra
    names: Sequence[str]
    integral: Polynomial
    born: Polynomial

    def second(self, value: Polynomial) -> Polynomial:
        """What `value` is for the first particle of a pair."""
        renamed = {name + "1": self.algebra[name + "2"] for name in self.names}
        return self.algebra.expand(value.tree(), renamed)


class SolvedNeck(NamedTuple):
    d0: Polynomial
    m0: Polynomial
    scale: Fraction
    beyond_inner: Fraction  # where it ends, less the two inner radii


class Integral(NamedTuple):
    """It starts at the first particle's `inner` radius, and covers the second's `outer` one."""

    inner: Polynomial
    outer: Polynomial
    engulfed: bool
    neck: SolvedNeck | None


class BornRadius(NamedTuple):
    rescaling: tuple[Polynomial, Polynomial, Polynomial] | None
    offset: Fraction | None


def solve_integral(formula: Expansion, particles: Particles) -> Integral:
    algebra, whole = formula.algebra, formula.whole
    r, maxima, distances = algebra["r"], calls(whole, "max"), calls(whole, "abs")
    require(len(maxima) == len(distances) == 1)
    inner = min(maxima[0].arguments, key=lambda each: each.varies)
    outer = some(line(distances[0].arguments[0], r))[1]
    require(not inner.varies and _only_of(inner, "1") and _only_of(outer, "2"))

    (overlaps,) = algebra.call("step", r + outer - inner).atoms
    rest = Polynomial(algebra, (term for term in whole if overlaps not in dict(term[0])))
    for engulfed in (False, True):
        shells = formula.pattern(_SHELLS, a=inner, s=outer, engulfed=int(engulfed))
        if equal(whole - rest, shells):
            both = inner + particles.second(inner)
            return Integral(inner, outer, engulfed, _neck(formula, rest, both) if rest else None)
    raise NoMatch


def _only_of(value: Polynomial, side: str) -> bool:
    return all(name.endswith(side) for name in value.names)


def _neck(formula: Expansion, neck: Polynomial, inner_radii: Polynomial) -> SolvedNeck:
    r, steps, divisors = formula.algebra["r"], calls(neck, "step"), calls(neck, GROUP)
    require(len(steps) == len(divisors) == 1)
    end = some(line(steps[0].arguments[0], r))[1]
    series = some(coefficients(divisors[0].arguments[0], r, 6))
    d0 = quotient(-series[5], series[6] * 6)
    height = some(factor(neck, formula.pattern(_NECK, end=end, d0=d0)))
    scale = next(weight for _, weight in height) if len(height) == 1 else Fraction(1)
    return SolvedNeck(d0, height / scale, scale, some(constant(end - inner_radii)))


def solve_born_radius(formula: Expansion, particles: Particles, inner: Polynomial) -> BornRadius:
    algebra, integral = formula.algebra, particles.integral
    inverse = formula.whole**-1
    if equal(inverse, inner**-1 - integral):
        return BornRadius(None, None)
    found = calls(inverse, "tanh")
    require(len(found) == 1)
    share = algebra.lift(found[0])
    none, *series = some(coefficients(found[0].arguments[0], integral, 3))
    require(not none)
    radius = -(some(coefficients(inverse, share, 1))[1] ** -1)
    for sign in (1, -1):
        offset = constant(radius * sign - inner)
        if offset is not None and equal(inverse, inner**-1 - share * sign / (inner + offset)):
            alpha, beta, gamma = (quotient(c * sign, inner**n) for n, c in enumerate(series, 1))
            return BornRadius((alpha, -beta, gamma), offset)
    raise NoMatch
