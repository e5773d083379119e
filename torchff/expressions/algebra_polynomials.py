"""Polynomials with exact coefficients, whose unknowns are the parts of a formula that are opaque.

Exponents are rational and may be negative. A sum that is inverted, or under a root, is an atom too.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce
from typing import TYPE_CHECKING

from .tree import Call, Node, Number

if TYPE_CHECKING:
    from .algebra import Algebra

# The functions of the atoms that are no calls. A parsed function cannot have these names.
NAME, GROUP = "(name)", "(group)"

# Coefficients are exact, but whoever wrote the formula may have rounded 1/3 or 2^(1/6).
ROUNDING = Fraction(1, 10**14)

Rational = int | Fraction


@dataclass(frozen=True, eq=False)
class Atom:
    """It `varies` if it depends on a coordinate. Its arguments hold only atoms of lower rank."""

    function: str
    arguments: tuple[Polynomial, ...]
    tree: Node
    names: frozenset[str]
    varies: bool
    rank: int
    depth: int


Monomial = tuple[tuple[Atom, Rational], ...]  # by rank


def monomial(powers: Mapping[Atom, Rational]) -> Monomial:
    kept = ((a, int(p) if p.denominator == 1 else p) for a, p in powers.items() if p)
    return tuple(sorted(kept, key=lambda factor: factor[0].rank))


def is_close(a: Rational, b: Rational) -> bool:
    return a == b or abs(Fraction(a - b)) <= ROUNDING * abs(Fraction(b))


class Polynomial:
    """Arithmetic multiplies out what varies, but keeps a sum of parameters as one factor.

    So a coefficient stays as it was written, and does not cancel when it is evaluated.
    """

    __slots__ = ("algebra", "terms")

    def __init__(self, algebra: Algebra, terms: Iterable[tuple[Monomial, Fraction]]) -> None:
        total: dict[Monomial, Fraction] = {}
        for factors, weight in terms:
            total[factors] = weight = total[factors] + weight if factors in total else weight
            algebra.spend(len(factors), weight)
        self.algebra = algebra
        self.terms = {factors: weight for factors, weight in total.items() if weight}

    def __iter__(self) -> Iterator[tuple[Monomial, Fraction]]:
        return iter(self.terms.items())

    def __len__(self) -> int:
        return len(self.terms)

    @property
    def atoms(self) -> list[Atom]:
        return list(dict.fromkeys(atom for factors in self.terms for atom, _ in factors))

    @property
    def names(self) -> frozenset[str]:
        return frozenset().union(*(atom.names for atom in self.atoms))

    @property
    def varies(self) -> bool:
        return any(atom.varies for atom in self.atoms)

    @property
    def number(self) -> Fraction | None:
        """Its value, if it has no atoms."""
        return None if any(self.terms) else self.terms.get((), Fraction(0))

    def __add__(self, other: Polynomial | float | Fraction) -> Polynomial:
        return Polynomial(self.algebra, [*self, *self.algebra.lift(other)])

    def __neg__(self) -> Polynomial:
        return Polynomial(self.algebra, ((factors, -weight) for factors, weight in self))

    def __sub__(self, other: Polynomial | float | Fraction) -> Polynomial:
        return self + -self.algebra.lift(other)

    def __mul__(self, other: Polynomial | float | Fraction) -> Polynomial:
        other = self.algebra.lift(other)
        if self.number is None and other.number is None:
            return self.grouped().times(other.grouped())
        return self.times(other)

    def __truediv__(self, other: Polynomial | float | Fraction) -> Polynomial:
        return self * self.algebra.lift(other) ** -1

    def __pow__(self, exponent: Rational) -> Polynomial:
        if not self and exponent != 0:
            return self.algebra.lift(0**exponent)
        base, whole = self.grouped(), exponent.denominator == 1
        if len(base) == 1:
            ((factors, weight),) = base
            # (x²)^½ is not x.
            if whole or (weight > 0 and [p for _, p in factors] in ([], [1])):
                powers = {atom: power * exponent for atom, power in factors}
                return self.algebra.product(self.algebra.power(weight, exponent), powers)
        if whole and exponent >= 0:
            return base.multiplied_out(int(exponent))
        return self.algebra.group(base, exponent)

    def grouped(self) -> Polynomial:
        return self if len(self) < 2 or self.varies else self.algebra.group(self, 1)

    def times(self, other: Polynomial) -> Polynomial:
        """The product, multiplied out."""

        def terms() -> Iterator[tuple[Monomial, Fraction]]:
            for left, a in self:
                for right, b in other:
                    powers = dict(left)
                    for atom, power in right:
                        powers[atom] = powers.get(atom, 0) + power
                    yield from self.algebra.product_terms(a * b, powers)

        return Polynomial(self.algebra, terms())

    def multiplied_out(self, exponent: int) -> Polynomial:
        result = self.algebra.lift(1)
        for _ in range(exponent):
            self.algebra.spend(1)
            result = result.times(self)
        return result

    def tree(self) -> Node:
        terms = [_term_tree(*term) for term in self] or [Number(0)]
        return reduce(lambda a, b: Call("+", (a, b)), terms)


def _term_tree(factors: Monomial, weight: Fraction) -> Node:
    def raised(atom: Atom, power: Rational) -> Node:
        if power == Fraction(1, 2):
            return Call("sqrt", [atom.tree])
        return atom.tree if power == 1 else Call("^", (atom.tree, Number(float(power))))

    above = [raised(atom, power) for atom, power in factors if power > 0]
    if weight != 1 or not above:
        above.insert(0, Number(float(weight)))
    top = reduce(lambda a, b: Call("*", (a, b)), above)
    below = (raised(atom, -power) for atom, power in factors if power < 0)
    return reduce(lambda a, b: Call("/", (a, b)), below, top)


def without_groups(*sides: Polynomial, clear: bool = True) -> list[Polynomial]:
    """With all whole powers of groups multiplied out. That is a canonical form.

    If `clear`, the sides are all multiplied by the groups that any of them is divided by.
    """
    results = list(sides)
    rank = math.inf
    while groups := [a for p in results for a in p.atoms if a.function == GROUP and a.rank < rank]:
        group = max(groups, key=lambda atom: atom.rank)
        lowest = min(dict(factors).get(group, 0) for each in results for factors, _ in each)
        raised_by = max(0, -math.floor(lowest)) if clear else 0
        results = [_opened(each, group, raised_by) for each in results]
        rank = group.rank
    return results


def _opened(polynomial: Polynomial, group: Atom, raised_by: int) -> Polynomial:
    by_power: dict[int, list[tuple[Monomial, Fraction]]] = {}
    for factors, weight in polynomial:
        powers = dict(factors)
        power = powers.get(group, 0) + raised_by
        whole = max(0, math.floor(power))
        by_power.setdefault(whole, []).append((monomial(powers | {group: power - whole}), weight))
    algebra, (base,) = polynomial.algebra, group.arguments
    parts = (Polynomial(algebra, t).times(base.multiplied_out(n)) for n, t in by_power.items())
    return Polynomial(algebra, (term for part in parts for term in part))


def ratio(a: Polynomial, b: Polynomial) -> Fraction | None:
    """The number c for which a = c·b, if there is one, and b is not zero."""
    found = _termwise_ratio(a, b)
    return _termwise_ratio(*without_groups(a, b)) if found is None else found


def _termwise_ratio(a: Polynomial, b: Polynomial) -> Fraction | None:
    if not b or (a and a.terms.keys() != b.terms.keys()):
        return None
    first, *others = (a.terms.get(factors, 0) / weight for factors, weight in b)
    return first if all(is_close(each, first) for each in others) else None


def equal(a: Polynomial, b: Polynomial) -> bool:
    """Whether they are the same function, wherever both are defined."""
    shared = {factors for factors, weight in a if is_close(weight, b.terms.get(factors, 0))}
    a, b = without_groups(
        *(Polynomial(a.algebra, (t for t in side if t[0] not in shared)) for side in (a, b))
    )
    return a.terms.keys() == b.terms.keys() and all(is_close(w, b.terms[f]) for f, w in a)
