"""Solves for the unknowns of a pattern, such as k and b0 in ½·k·(r − b0)².

What is found here is a proposal. `Expansion.equals` then proves it, or not.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from fractions import Fraction
from functools import cache
from types import MappingProxyType

from .algebra import Algebra
from .algebra_polynomials import (
    GROUP,
    Atom,
    Monomial,
    Polynomial,
    Rational,
    equal,
    ratio,
    without_groups,
)
from .parser import parse
from .tree import Node

_pattern = cache(parse)


class Expansion:
    """A formula as a polynomial, `whole`, with the subexpressions that it was written in."""

    def __init__(
        self, algebra: Algebra, tree: Node, values: Mapping[str, Polynomial] = MappingProxyType({})
    ) -> None:
        self.algebra = algebra
        self.parts = algebra.parts(tree, values)
        self.whole = self.parts[-1]

    def pattern(self, text: str, **values: Polynomial | float) -> Polynomial:
        return self.algebra.expand(_pattern(text), values)

    def equals(self, text: str, **values: Polynomial | float) -> bool:
        return equal(self.whole, self.pattern(text, **values))

    def multiple_of(self, text: str, **values: Polynomial | float) -> Polynomial | None:
        return factor(self.whole, self.pattern(text, **values))

    def lines(self, x: Polynomial) -> Iterator[tuple[Polynomial, Polynomial]]:
        """The slope and the root of each subexpression that is linear in x."""
        return (found for part in self.parts if (found := line(part, x)))


def collect(polynomial: Polynomial) -> dict[Monomial, Polynomial]:
    """The coefficient, if not zero, of each product of atoms that vary."""
    terms: dict[Monomial, list[tuple[Monomial, Fraction]]] = {}
    for factors, weight in polynomial:
        fixed = tuple(each for each in factors if not each[0].varies)
        terms.setdefault(tuple(f for f in factors if f[0].varies), []).append((fixed, weight))
    found = {key: Polynomial(polynomial.algebra, each) for key, each in terms.items()}
    return {key: each for key, each in found.items() if len(each) == 1 or not is_zero(each)}


def is_zero(polynomial: Polynomial) -> bool:
    return equal(polynomial, polynomial.algebra.lift(0))


def constant(polynomial: Polynomial) -> Fraction | None:
    """Its value, if all else cancels."""
    return ratio(polynomial, polynomial.algebra.lift(1))


def in_powers(polynomial: Polynomial, x: Polynomial) -> dict[Rational, Polynomial] | None:
    """The coefficient of each power of the atom x, if nothing else varies."""
    (atom,) = x.atoms
    coefficients = collect(polynomial)
    if any(other is not atom for key in coefficients for other, _ in key):
        return None
    return {key[0][1] if key else 0: each for key, each in coefficients.items()}


def coefficients(polynomial: Polynomial, x: Polynomial, degree: int) -> list[Polynomial] | None:
    """Those of x⁰ to x^degree, if that is all that it has."""
    found = in_powers(polynomial, x)
    if found is None or not found.keys() <= set(range(degree + 1)):
        return None
    return [found.get(n, x.algebra.lift(0)) for n in range(degree + 1)]


def line(polynomial: Polynomial, x: Polynomial) -> tuple[Polynomial, Polynomial] | None:
    """The slope and the root, if it is linear in x."""
    found = coefficients(polynomial, x, 1)
    return (found[1], quotient(-found[0], found[1])) if found and found[1] else None


def taylor(series: list[Polynomial], centre: Polynomial, order: int) -> Polynomial:
    """The coefficient of (x − centre)^order, from those of the powers of x."""
    terms = (
        c * centre ** (n - order) * math.comb(n, order) for n, c in enumerate(series) if n >= order
    )
    return sum(terms, centre.algebra.lift(0))


def calls(polynomial: Polynomial, *functions: str) -> list[Atom]:
    """The calls of these functions that vary, at any depth."""
    return [a for a in _all_atoms(polynomial) if a.varies and a.function in functions]


def _all_atoms(polynomial: Polynomial, wanted: Callable[[Atom], bool] = bool) -> list[Atom]:
    found = dict.fromkeys(filter(wanted, polynomial.atoms))
    pending = list(found)
    while pending:
        held = (atom for each in pending.pop().arguments for atom in each.atoms)
        inner = [atom for atom in held if atom not in found and wanted(atom)]
        found.update(dict.fromkeys(inner))
        pending += inner
    return list(found)


def singular_atoms(polynomial: Polynomial) -> set[Atom]:
    """Those that it divides by or takes a root of, at any depth."""
    inner = [each for atom in _all_atoms(polynomial) for each in atom.arguments]
    factors = (f for each in (polynomial, *inner) for term, _ in each for f in term)
    return {atom for atom, power in factors if power < 0 or power.denominator != 1}


def restrictions(polynomial: Polynomial) -> set[tuple[Atom, str]]:
    """The atoms that must be "not zero" or "not negative" for it to have a value.

    It does not look into a call of parameters, which may guard its arguments, as `select` does.
    """
    entered = _all_atoms(polynomial, lambda atom: atom.varies or atom.function == GROUP)
    inner = [each for atom in entered for each in atom.arguments]
    factors = [f for each in (polynomial, *inner) for term, _ in each for f in term]
    divisors = {(atom, "not zero") for atom, power in factors if power < 0}
    return divisors | {(atom, "not negative") for atom, power in factors if power.denominator != 1}


def factor(polynomial: Polynomial, shape: Polynomial) -> Polynomial | None:
    """The k that does not vary and makes it k·shape, if there is one."""
    top, bottom = polynomial, shape
    if collect(top).keys() != collect(bottom).keys():
        if not any(atom.function == GROUP and atom.varies for atom in shape.atoms):
            return None
        top, bottom = without_groups(top, bottom)
    above, below = collect(top), collect(bottom)
    if above.keys() != below.keys() or not below:
        return None
    key = min(below, key=lambda key: (len(below[key]), len(below[key].atoms)))
    k = quotient(above[key], below[key])
    return k if equal(polynomial, k * shape) else None


def quotient(a: Polynomial, b: Polynomial) -> Polynomial:
    """a / b, with b cancelled if it can be, so that the result has a value where b is zero."""
    plain, allowed = a / b, singular_atoms(a)
    if singular_atoms(plain) <= allowed:
        return plain
    exact = _long_division(a, b)
    if exact is None or not singular_atoms(exact) <= allowed:
        exact = _long_division(*without_groups(a, b, clear=False))
    return plain if exact is None or not singular_atoms(exact) <= allowed else exact


def _long_division(a: Polynomial, b: Polynomial) -> Polynomial | None:
    algebra, atoms = a.algebra, list(dict.fromkeys(a.atoms + b.atoms))

    def leading(polynomial: Polynomial) -> Polynomial:
        first = max(polynomial, key=lambda term: [dict(term[0]).get(x, 0) for x in atoms])
        return Polynomial(algebra, [first])

    if not b:
        return None
    result, inverse = algebra.lift(0), leading(b) ** -1
    for _ in range(len(a) + 8):  # with negative powers allowed, it might never end
        if not a:
            return result
        step = leading(a).times(inverse)
        result, a = result + step, a - step.times(b)
    return None


def even_root(polynomial: Polynomial, degree: int) -> Polynomial:
    """One of the two values whose `degree`-th power it is."""
    if len(polynomial) == 1:
        ((factors, weight),) = polynomial
        if weight > 0 and all(power % degree == 0 for _, power in factors):
            algebra = polynomial.algebra
            powers = {atom: power // degree for atom, power in factors}
            return algebra.product(algebra.power(weight, Fraction(1, degree)), powers)
    return polynomial ** Fraction(1, degree)
