"""Solves the formulas of bonds, angles and restraints for the parameters of built-in terms."""

from __future__ import annotations

from collections.abc import Iterator

from ....expressions.algebra_polynomials import Polynomial, ratio
from ....expressions.patterns import (
    Expansion,
    calls,
    coefficients,
    collect,
    even_root,
    in_powers,
    line,
    quotient,
    taylor,
)
from ....terms.electrostatics import COULOMB_CONSTANT
from .solution import Condition, Solution

# In nm. A far larger σ comes with an ε so small that float32 loses their product.
MAX_SIGMA = 10.0


def bond(formula: Expansion) -> Solution | None:
    r = formula.algebra["r"]
    if found := harmonic(formula, r):
        return Solution("bond", "harmonic_bond", [{"b0": found[0], "k": found[1]}])
    for b0, k, higher in anharmonic(formula, r, 4):
        return Solution("bond", "amoeba_bond", [{"b0": b0, "k": k}], higher)
    return _morse(formula, r) or _pairs(formula, r)


def angle(formula: Expansion) -> Solution | None:
    algebra = formula.algebra
    theta = algebra["theta"]
    if found := harmonic(formula, theta):
        return Solution("angle", "harmonic_angle", [{"theta0": found[0], "k": found[1]}])
    for theta0, k, higher in anharmonic(formula, theta, 6):
        return Solution("angle", "amoeba_angle", [{"theta0": theta0, "k": k}], higher)
    if not (found := harmonic(formula, algebra.call("cos", theta))):
        return None
    cosine, k = found
    for atom in cosine.atoms:
        if atom.function == "cos" and ratio(cosine, algebra.lift(atom)) == 1:
            return Solution("angle", "cosine_angle", [{"theta0": atom.arguments[0], "k": k}])
    row = {"theta0": algebra.call("acos", cosine), "k": k}
    return Solution("angle", "cosine_angle", [row], conditions=[Condition(cosine, -1, 1)])


def restraint(formula: Expansion) -> Solution | None:
    found = collect(formula.whole)
    axes = {name: formula.algebra[name].atoms[0] for name in "xyz"}
    if ((axes["x"], 2),) not in found:
        return None
    k, zero = found[((axes["x"], 2),)] * 2, formula.algebra.lift(0)
    row = {f"{name}0": quotient(-found.get(((x, 1),), zero), k) for name, x in axes.items()}
    if not formula.equals("k/2 * ((x-x0)^2 + (y-y0)^2 + (z-z0)^2)", k=k, **row):
        return None
    return Solution("restraints", "restraint", [row | {"k": k}])


def harmonic(formula: Expansion, x: Polynomial) -> tuple[Polynomial, Polynomial] | None:
    """x0 and k, if it is ½·k·(x − x0)² with nothing left over."""
    series = coefficients(formula.whole, x, 2)
    if series is None or not series[2]:
        return None
    k = series[2] * 2
    x0 = quotient(-series[1], k)
    return (x0, k) if formula.equals("k/2 * (x-x0)^2", k=k, x=x, x0=x0) else None


def anharmonic(
    formula: Expansion, x: Polynomial, most: int
) -> Iterator[tuple[Polynomial, Polynomial, list[float]]]:
    """x0, k and the numbers c that make it k·d²·(1 + c₁·d + c₂·d² + …), with d = x − x0."""
    series = coefficients(formula.whole, x, most)
    degree = max((n for n, c in enumerate(series or ()) if c), default=0)
    if series is None or degree < 3:
        return
    # The mean of the roots is x0 plus a number.
    mean = quotient(-series[degree - 1], series[degree] * degree)
    centres = [mean - mean.terms.get((), 0), *(root for _, root in formula.lines(x))]
    for x0 in centres:
        k = taylor(series, x0, 2)
        ratios = [ratio(taylor(series, x0, n), k) for n in range(3, most + 1)]
        higher = [each for each in ratios if each is not None]
        if len(higher) == len(ratios):
            terms = ((x - x0) ** n * c for n, c in enumerate(higher, 3))
            if formula.equals("k*shape", k=k, shape=sum(terms, (x - x0) ** 2)):
                yield x0, k, [float(each) for each in higher]


def _morse(formula: Expansion, r: Polynomial) -> Solution | None:
    for atom in calls(formula.whole, "exp"):
        if found := line(atom.arguments[0], r):
            beta, b0 = -found[0], found[1]
            d = formula.multiple_of("(1 - exp(-beta*(r-b0)))^2", beta=beta, b0=b0)
            if d is not None:
                row = {"b0": b0, "k": d * beta**2 * 2, "d": d}
                return Solution("bond", "morse_bond", [row], (), [Condition(beta), Condition(d)])
    return None


def _pairs(formula: Expansion, r: Polynomial) -> Solution | None:
    found = in_powers(formula.whole, r)
    if found is None or set(found) not in ({-12, -6}, {-12, -6, -1}, {-1}):
        return None
    zero = formula.algebra.lift(0)
    sigma, epsilon = sigma_and_epsilon(found[-12], -found[-6]) if -6 in found else (zero + 1, zero)
    constant = coulomb_constant(found.get(-1, zero))
    row = {"sigma": sigma, "epsilon": epsilon, "charge_products": found.get(-1, zero) / constant}
    solved_by_root = any(power.denominator != 1 for factors, _ in sigma for _, power in factors)
    conditions = [Condition(sigma, 0, MAX_SIGMA)] if solved_by_root else []
    return Solution("pairs", "pairs", [row], [constant], conditions)


def sigma_and_epsilon(c12: Polynomial, c6: Polynomial) -> tuple[Polynomial, Polynomial]:
    """Those of c12/r¹² − c6/r⁶."""
    sixth = quotient(c12, c6)
    return even_root(sixth, 6), quotient(c6, sixth * 4)


def coulomb_constant(coefficient: Polynomial) -> float:
    """The rounding of it that the coefficient of 1/r was written with, or else the usual one."""
    weights = [float(weight) for _, weight in coefficient]
    return next((w for w in weights if abs(w / COULOMB_CONSTANT - 1) < 1e-3), COULOMB_CONSTANT)
