"""Turns formulas into polynomials, in which equal things have one form."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from fractions import Fraction
from types import MappingProxyType

from .algebra_polynomials import (
    GROUP,
    NAME,
    Atom,
    Monomial,
    Polynomial,
    Rational,
    equal,
    is_close,
    monomial,
    ratio,
)
from .lowering import lower
from .parser import FUNCTIONS
from .tree import OPERATORS, Call, Name, Node, Number, names, substitute, walk

MAX_WORK = 400_000  # about the factors written: under a second
MAX_BITS = 20_000  # of one coefficient
MAX_DEPTH = 40  # of atoms within atoms

_POWERS: dict[str, Rational] = {"sqrt": Fraction(1, 2), "square": 2, "cube": 3, "recip": -1}
_PARITY = {
    **dict.fromkeys(("abs", "cos", "cosh"), 1),
    **dict.fromkeys(("sin", "tan", "asin", "atan", "sinh", "tanh", "erf"), -1),
}
_CONTINUOUS = {*OPERATORS, *FUNCTIONS} - {"step", "delta", "floor", "ceil", "select"}


class TooComplex(ArithmeticError):
    """The algebra has done all the work that it may."""


class Algebra:
    """Holds the atoms of polynomials that can be compared, and bounds the work spent on them.

    `coordinates` are the names that vary. The others are parameters. Whatever cannot be worked out,
    such as a division by zero, raises an ArithmeticError.
    """

    def __init__(self, coordinates: Collection[str]) -> None:
        self.coordinates = frozenset(coordinates)
        self._atoms: dict[tuple[str, frozenset[str]], list[Atom]] = {}
        self._count = 0
        self._work = 0

    def spend(self, factors: int, weight: Fraction = Fraction(1)) -> None:
        bits = weight.numerator.bit_length() + weight.denominator.bit_length()
        self._work += 1 + factors + bits // 256
        if self._work > MAX_WORK or bits > MAX_BITS:
            raise TooComplex

    def expand(
        self, root: Node, values: Mapping[str, Polynomial | float] = MappingProxyType({})
    ) -> Polynomial:
        """The formula, with `values` in the place of the names that it has."""
        return self.parts(root, values)[-1]

    def parts(
        self, root: Node, values: Mapping[str, Polynomial | float] = MappingProxyType({})
    ) -> list[Polynomial]:
        """Each subexpression, with the whole formula last."""
        done: dict[Node, Polynomial] = {}
        for node in walk(root):
            if isinstance(node, Call):
                done[node] = self._part(node, [done[each] for each in node.arguments], values)
            elif isinstance(node, Name):
                done[node] = (
                    self.lift(values[node.name]) if node.name in values else self[node.name]
                )
            else:
                assert isinstance(node, Number)
                done[node] = self.lift(node.value)
        return list(done.values())

    def _part(
        self, node: Call, arguments: list[Polynomial], values: Mapping[str, Polynomial | float]
    ) -> Polynomial:
        """At a jump, rounding decides: floor(0.3/0.1) is 2. So such calls stay as written."""
        if node.function in _CONTINUOUS:
            return self.call(node.function, *arguments)
        self.spend(len(walk(node)))
        if node.function == "select" and (condition := _folded(node.arguments[0])) is not None:
            return arguments[1 if condition else 2]
        if any(each.varies for each in arguments):
            return self.call(node.function, *arguments)
        tree = substitute(node, {name: self.lift(each).tree() for name, each in values.items()})
        value = _folded(tree)
        return self.lift(
            self._call_atom(node.function, arguments, tree)[0] if value is None else value
        )

    def __getitem__(self, name: str) -> Polynomial:
        known = self._atoms.setdefault((NAME, frozenset([name])), [])
        if not known:
            known.append(self._new_atom(NAME, (), Name(name), frozenset([name])))
        return self.lift(known[0])

    def lift(self, value: Polynomial | Atom | float | Fraction) -> Polynomial:
        """A float counts as its shortest decimal, so that 0.1 + 0.2 is 0.3."""
        if isinstance(value, Polynomial):
            return value
        if isinstance(value, Atom):
            return self.product(Fraction(1), {value: 1})
        if isinstance(value, float) and not math.isfinite(value):
            raise OverflowError
        return Polynomial(self, [((), Fraction(str(value) if isinstance(value, float) else value))])

    def call(self, function: str, *arguments: Polynomial) -> Polynomial:
        first, last = arguments[0], arguments[-1]
        match function:
            case "+":
                return first + last
            case "-":
                return first - last
            case "*":
                return first * last
            case "/":
                return first / last
            case "neg":
                return -first
            case "^" if (exponent := last.number) is not None:
                nearest = exponent.limit_denominator(12)
                return first ** (nearest if is_close(exponent, nearest) else exponent)
            case "select" if first.varies and _is_step(first):
                return last + first * (arguments[1] - last)
        if function in _POWERS:
            return first ** _POWERS[function]
        if all(each.number is not None for each in arguments):
            value = _folded(Call(function, (each.tree() for each in arguments)))
            if value is not None:
                return self.lift(value)
        atom, sign = self._call_atom(function, arguments)
        return Polynomial(self, [(((atom, 1),), Fraction(sign))])

    def power(self, base: Fraction, exponent: Rational) -> Fraction:
        if exponent.denominator != 1:
            return Fraction(float(base) ** float(exponent))
        bits = max(base.numerator.bit_length(), base.denominator.bit_length()) - 1
        if bits * abs(int(exponent)) > MAX_BITS:
            raise TooComplex
        return base ** int(exponent)

    def group(self, base: Polynomial, exponent: Rational) -> Polynomial:
        """A power of a sum, which is not multiplied out."""
        known = self._atoms.setdefault((GROUP, base.names), [])
        for atom in known:
            self.spend(len(base))
            factor = ratio(base, atom.arguments[0])
            if factor is not None and (factor > 0 or exponent.denominator == 1):
                return self.product(self.power(factor, exponent), {atom: exponent})
        known.append(atom := self._new_atom(GROUP, (base,), base.tree(), base.names))
        return self.product(Fraction(1), {atom: exponent})

    def product(self, weight: Fraction, powers: Mapping[Atom, Rational]) -> Polynomial:
        return Polynomial(self, self.product_terms(weight, powers))

    def product_terms(
        self, weight: Fraction, powers: Mapping[Atom, Rational]
    ) -> Iterable[tuple[Monomial, Fraction]]:
        """Of what varies, exponentials are merged, and whole powers of groups multiplied out."""
        exponentials = {a: p for a, p in powers.items() if a.varies and a.function == "exp"}
        if list(exponentials.values()) not in ([], [1]):
            exponent = sum((a.arguments[0] * p for a, p in exponentials.items()), self.lift(0))
            rest = {a: p for a, p in powers.items() if a not in exponentials}
            return self.product(weight, rest).times(self.call("exp", exponent))
        for atom, power in powers.items():
            if atom.varies and atom.function == GROUP and power >= 1:
                whole = math.floor(power)
                others = self.product(weight, {**powers, atom: power - whole})
                return others.times(atom.arguments[0].multiplied_out(whole))
        return [(monomial(powers), weight)]

    def _call_atom(
        self, function: str, arguments: Sequence[Polynomial], tree: Node | None = None
    ) -> tuple[Atom, int]:
        """The atom that equals this call, up to the sign that comes with it."""
        used = frozenset(names(tree) if tree else (n for each in arguments for n in each.names))
        known = self._atoms.setdefault((function, used), [])
        spellings = [(arguments, 1)]
        if known and function in _PARITY:
            spellings.append(([-arguments[0]], _PARITY[function]))
        elif known and function == "log":
            spellings.append(([arguments[0] ** -1], -1))
        elif function in ("min", "max"):
            spellings.append((arguments[::-1], 1))
        for atom in known:
            for spelling, sign in spellings:
                self.spend(len(arguments))
                if all(map(equal, spelling, atom.arguments)):
                    return atom, sign
        tree = tree or Call(function, (each.tree() for each in arguments))
        known.append(atom := self._new_atom(function, tuple(arguments), tree, used))
        return atom, 1

    def _new_atom(
        self, function: str, arguments: tuple[Polynomial, ...], tree: Node, used: frozenset[str]
    ) -> Atom:
        depth = 1 + max((atom.depth for each in arguments for atom in each.atoms), default=0)
        if depth > MAX_DEPTH:
            raise TooComplex
        self._count += 1
        varies = not used.isdisjoint(self.coordinates)
        return Atom(function, arguments, tree, used, varies, self._count, depth)


def _folded(tree: Node) -> float | None:
    """Its value in floating point, if it is made of numbers."""
    value = None if names(tree) else lower(tree)
    return value.value if isinstance(value, Number) else None


def _is_step(value: Polynomial) -> bool:
    atoms = value.atoms
    return len(atoms) == 1 and atoms[0].function == "step" and value.terms == {((atoms[0], 1),): 1}
