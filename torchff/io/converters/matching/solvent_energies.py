"""Solves the energy terms of a generalized Born model for its constants."""

from __future__ import annotations

import math
from fractions import Fraction
from typing import NamedTuple

from ....expressions.algebra_polynomials import Polynomial, equal, ratio, without_groups
from ....expressions.patterns import Expansion, calls, collect, constant, even_root
from ....terms.electrostatics import COULOMB_CONSTANT
from .reading import NoMatch, require, some
from .solvent_radii import Particles

# u and w are the Coulomb constant over the dielectric constants of the solute and the solvent.
_OWN = "-(u - w*exp(-kappa*B1)) * q1^2 / (2*B1)"
_PAIR = "-(u - w*exp(-kappa*f)) * q1*q2 * (1/f - shift); f = sqrt(r^2 + B1*B2*exp(-r^2/(4*B1*B2)))"
_USUAL_OFFSET, _USUAL_PROBE, _WATER = Fraction("0.009"), Fraction("0.14"), 78.5
_MAX_NUMBERS = 200  # among which two dielectric constants are sought, pair by pair


class Surface(NamedTuple):
    offset: Fraction
    tension: float
    probe: float


def solve_surface(
    singles: Polynomial, particles: Particles, inner: Polynomial, offset: Fraction | None
) -> tuple[Polynomial, Surface]:
    """The other terms of a single particle, and the surface term. It may settle the offset."""
    shape = particles.born**-6
    scale = _coefficient(singles, shape)
    if not scale:
        return singles, Surface(_USUAL_OFFSET if offset is None else offset, 0, float(_USUAL_PROBE))
    found = (constant(particles.algebra.lift(atom) - inner) for atom in scale.atoms)
    margins = [each for each in found if each is not None]
    for own in [*margins, _USUAL_OFFSET] if offset is None else [offset]:
        for outer in [own + _USUAL_PROBE, *margins]:
            if size := ratio(scale, (inner + outer) ** 2 * (inner + own) ** 6):
                surface = Surface(own, float(size) / (4 * math.pi), float(outer - own))
                return singles - scale.times(shape), surface
    raise NoMatch


def solve_polarization(
    own: Polynomial, pairs: Expansion, particles: Particles, numbers: list[float]
) -> tuple[Polynomial, dict[str, float]]:
    """The charge, and the options of `GeneralizedBorn`. The formulas are written in `numbers`."""
    algebra, born = particles.algebra, particles.born
    plain = _coefficient(own, born**-1)
    (opened,) = without_groups(plain, clear=False)
    plain = opened if len(opened) == 1 else plain
    require(len(plain) == 1)
    ((_, weight),) = plain
    charge, u = even_root(plain / weight, 2), -2 * weight
    kappa = w = Fraction(0)
    for atom in calls(own, "exp"):
        kappa = -some(ratio(atom.arguments[0], born))
        w = 2 * some(ratio(_coefficient(own, algebra.lift(atom) / born), charge**2))
    other = particles.second(charge)
    shift = some(ratio(_coefficient(pairs.whole, algebra.lift(1)), charge * other)) / u

    found = {"u": u, "w": w, "kappa": kappa, "shift": shift}
    values = {name: algebra.lift(each) for name, each in found.items()}
    values |= {"q1": charge, "q2": other, "B1": born, "B2": particles.second(born)}
    require(equal(own, pairs.pattern(_OWN, **values)) and pairs.equals(_PAIR, **values))
    return charge, {"kappa": float(kappa), "shift": float(shift), **_medium(u, w, numbers)}


def _coefficient(polynomial: Polynomial, shape: Polynomial) -> Polynomial:
    (key,) = shape.terms
    return collect(polynomial).get(key, polynomial.algebra.lift(0))


def _medium(u: Fraction, w: Fraction, numbers: list[float]) -> dict[str, float]:
    """The energy settles only quotients of these constants. The numbers as written split them."""
    candidates = (each * times for times in (1, 2) for each in numbers)
    coulomb = next(
        (c for c in candidates if abs(c / COULOMB_CONSTANT - 1) < 1e-4), COULOMB_CONSTANT
    )
    inside, outside = float(u) / coulomb, float(w) / coulomb  # their inverses
    if not w:  # without salt, u holds the difference
        written = [each for each in (1.0, *numbers) if each > 0][:_MAX_NUMBERS]
        fits = (b for b in written for a in written if math.isclose(1 / a - 1 / b, inside))
        outside = 1 / next(fits, _WATER)
        inside += outside
    return {
        "coulomb_constant": coulomb,
        "solute_dielectric": float(f"{1 / inside:.15g}"),
        "solvent_dielectric": float(f"{1 / outside:.15g}"),
    }
