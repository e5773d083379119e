"""Solves the formulas of torsions for the parameters of built-in terms."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from fractions import Fraction
from typing import NamedTuple

from ....expressions.algebra_polynomials import Atom, Polynomial, equal, is_close
from ....expressions.patterns import Expansion, calls, coefficients, collect, line
from .bonded_forms import harmonic
from .solution import Condition, Solution

_PI_TO_7_DIGITS = 5e-7
_MAX_WAVES = 12  # of a sum of cosines, and the highest power of one

# Ways to write the squared difference, taken the short way round.
_BY_MINIMUM = "min(d, 2*pi - d)^2; d = abs(theta - theta0)"
_BY_STEPS = "(d + 2*pi*step(-d - pi) - 2*pi*step(d - pi))^2; d = theta - theta0"
_BY_FLOOR = "(d - 2*pi*floor(d/(2*pi) + 0.5))^2; d = theta - theta0"
_BY_ARCS = ("acos(cos(theta - theta0))^2", "atan2(sin(d), cos(d))^2; d = theta - theta0")


class _Wave(NamedTuple):
    """weight·cos(n·θ − phase)"""

    weight: Polynomial
    n: Polynomial
    phase: Polynomial


def torsion(formula: Expansion) -> Solution | None:
    theta = formula.algebra["theta"]
    if found := harmonic(formula, theta):
        return Solution("improper", "unwrapped_torsion", [{"psi0": found[0], "k": found[1]}])
    return _wrapped(formula, theta) or _ryckaert_bellemans(formula, theta) or _periodic(formula)


def _wrapped(formula: Expansion, theta: Polynomial) -> Solution | None:
    for text, theta0, pi in _wrappings(formula, theta):
        if pi.number is None or abs(pi.number - math.pi) > _PI_TO_7_DIGITS:
            continue
        if (half := formula.multiple_of(text, theta0=theta0, pi=pi)) is not None:
            one_turn_only = text in (_BY_MINIMUM, _BY_STEPS)
            conditions = [Condition(theta0, -math.tau, math.tau)] if one_turn_only else []
            row = {"psi0": theta0, "k": half * 2}
            return Solution("improper", "harmonic_torsion", [row], (), conditions)
    return None


def _wrappings(
    formula: Expansion, theta: Polynomial
) -> Iterator[tuple[str, Polynomial, Polynomial]]:
    """What it might be a multiple of, with that pattern's θ0 and π."""

    def lines(function: str) -> list[tuple[Polynomial, Polynomial]]:
        found = (line(atom.arguments[0], theta) for atom in calls(formula.whole, function))
        return [each for each in found if each]

    for atom, (_, theta0) in itertools.product(calls(formula.whole, "min"), lines("abs")):
        yield _BY_MINIMUM, theta0, (atom.arguments[0] + atom.arguments[1]) / 2
    for (_, low), (_, high) in itertools.permutations(lines("step"), 2):
        yield _BY_STEPS, (low + high) / 2, (high - low) / 2
    for slope, root in lines("floor"):
        pi = (slope * 2) ** -1
        yield _BY_FLOOR, root + pi, pi
    if calls(formula.whole, "acos", "atan2"):
        for text, (_, theta0) in itertools.product(_BY_ARCS, lines("cos")):
            yield text, theta0, formula.algebra.lift(math.pi)


def _ryckaert_bellemans(formula: Expansion, theta: Polynomial) -> Solution | None:
    for atom in calls(formula.whole, "cos")[:1]:
        series = coefficients(formula.whole, formula.algebra.lift(atom), 5)
        argument = coefficients(atom.arguments[0], theta, 1)
        if series is None or argument is None or not any(series[2:]):
            return None
        shift, slope = (each.number for each in argument)
        if shift is None or slope not in (1, -1):
            return None
        if shift == 0 or is_close(abs(shift), Fraction(math.pi)):
            sign = 1 if shift else -1
            row = {f"c{n}": c * sign**n for n, c in enumerate(series)}
            return Solution("rb_torsion", "rb_torsion", [row])
    return None


def _periodic(formula: Expansion) -> Solution | None:
    waves, zero = _waves(formula), formula.algebra.lift(0)
    if waves is None:
        return None
    level = (w.weight * formula.algebra.call("cos", w.phase) for w in waves if not w.n)
    constant, waves = sum(level, zero), [each for each in waves if each.n]
    if not 0 < len(waves) <= _MAX_WAVES:
        return None
    # A row is k·(1 + cos), and −cos is a cosine too: some choice of signs may give the constant.
    for signs in itertools.islice(itertools.product((1, -1), repeat=len(waves)), 64):
        signed = [
            _Wave(w.weight * s, w.n, w.phase + (0 if s > 0 else math.pi))
            for w, s in zip(waves, signs, strict=True)
        ]
        if equal(sum((each.weight for each in signed), zero), constant):
            waves = signed
            break
    else:
        waves.append(_Wave((constant - sum((each.weight for each in waves), zero)) / 2, zero, zero))
    rows = [{"k": w.weight, "periodicity": w.n, "phase": w.phase} for w in waves]
    return Solution("torsion", "periodic_torsion", rows)


def _waves(formula: Expansion) -> list[_Wave] | None:
    """A polynomial in sines and cosines as a sum of cosines."""
    zero, total = formula.algebra.lift(0), []
    for factors, weight in collect(formula.whole).items():
        product = [_Wave(weight, zero, zero)]
        for atom, power in factors:
            wave = _as_cosine(atom, formula.algebra["theta"])
            if wave is None or power not in range(_MAX_WAVES + 1):
                return None
            for _ in range(int(power)):
                product = _merged([each for other in product for each in _times(other, *wave)])
        total += product
    return _merged(total)


def _as_cosine(atom: Atom, theta: Polynomial) -> tuple[Polynomial, Polynomial] | None:
    """Its n and phase."""
    if atom.function not in ("cos", "sin"):
        return None
    found = coefficients(atom.arguments[0], theta, 1)
    if found is None:
        return None
    return found[1], -found[0] + (math.pi / 2 if atom.function == "sin" else 0)


def _times(wave: _Wave, n: Polynomial, phase: Polynomial) -> list[_Wave]:
    half = wave.weight / 2
    return [_Wave(half, wave.n + n * s, wave.phase + phase * s) for s in (1, -1)]


def _merged(waves: list[_Wave]) -> list[_Wave]:
    total: dict[tuple[frozenset, frozenset], _Wave] = {}
    for weight, n, phase in waves:
        if _leads_with_minus(n or phase):
            n, phase = -n, -phase
        key = frozenset(n), frozenset(phase)
        total[key] = _Wave(weight + total[key].weight if key in total else weight, n, phase)
    return [each for each in total.values() if each.weight]


def _leads_with_minus(value: Polynomial) -> bool:
    """True of just one of a value and its negative."""
    return bool(value) and max(value, key=lambda t: [(a.rank, power) for a, power in t[0]])[1] < 0
