"""Finds which internal coordinates the formula of a compound bond measures."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from ....expressions.algebra import Algebra
from ....expressions.algebra_polynomials import Polynomial, equal, ratio
from ....expressions.patterns import singular_atoms
from ....expressions.tree import Call, Name, Node, names
from ....terms.custom.geometry import MEASURES
from .reading import require, some

Vector = Sequence[Polynomial]

# The name of the one coordinate that is made of points. No expression can spell it.
POINT_ANGLE = "point angle"


class Geometry(NamedTuple):
    kind: str  # "chain", "in plane", "out of plane" or "orbitals"
    order: list[int]  # the force's particles, as a row of the built-in term
    names: dict[Node, str]  # of the coordinate that each call measures


def labels(width: int) -> list[str]:
    return [f"p{k + 1}" for k in range(width)]


def positions(width: int) -> list[str]:
    return [f"{axis}{k + 1}" for k in range(width) for axis in "xyz"]


def along_chain(function: str, start: int) -> str:
    """The name of the distance, angle or dihedral from that atom of a row on."""
    return f"{function} {start}"


def recognise(calls: list[Call], width: int) -> Geometry:
    if calls and all(each.function in MEASURES for each in calls):
        return _chain(calls, width)
    require(len(calls) == 1)
    (call,) = calls
    points = _Points(call, width)
    if (call.function, width) == ("pointangle", 4):
        kind, order = points.bend()
    else:
        require((call.function, width) == ("pointdihedral", 6))
        kind, order = "orbitals", points.twist()
    require(sorted(order) == list(range(width)))
    return Geometry(kind, order, {call: POINT_ANGLE})


def _chain(calls: list[Call], width: int) -> Geometry:
    """The widest call gives the row, and each of the others must be a stretch of it."""
    places: dict[Node, int] = {Name(label): k for k, label in enumerate(labels(width))}
    atoms = {call: [some(places.get(each)) for each in call.arguments] for call in calls}
    row = max(atoms.values(), key=len)
    require(len(set(row)) == len(row))

    def name(call: Call) -> str:
        own = atoms[call]
        starts = (k for k in range(len(row)) if row[k : k + len(own)] in (own, own[::-1]))
        return along_chain(call.function, some(next(starts, None)))

    return Geometry("chain", row, {call: name(call) for call in calls})


class _Points:
    """The points of a call. Each is a particle, or else is worked out from the particles."""

    def __init__(self, call: Call, width: int) -> None:
        self._names = [positions(width)[k : k + 3] for k in range(0, 3 * width, 3)]
        self._algebra = Algebra(positions(width))
        self._at = [[self._algebra[name] for name in each] for each in self._names]
        self._points = [call.arguments[k : k + 3] for k in range(0, len(call.arguments), 3)]
        plain: dict[Sequence[Node], int] = {
            tuple(map(Name, each)): k for k, each in enumerate(self._names)
        }
        self._particles = [plain.get(each) for each in self._points]

    def bend(self) -> tuple[str, list[int]]:
        require(self._particles.count(None) == 1)
        place = self._particles.index(None)
        given = [each for each in self._particles if each is not None]
        require(given[0] != given[1])
        first, second = (k for k in range(4) if k not in given)
        point = self._expanded(place)
        if place == 1:
            # The normal's length, which it divides by, does not depend on the vertex.
            in_plane = {name for atom in singular_atoms(point[0]) for name in atom.names}
            b, d = (second, first) if self._names[first][0] in in_plane else (first, second)
            kind, row = "in plane", [given[0], b, given[1], d]
        else:
            b, d = given if place == 2 else given[::-1]
            kind, row = "out of plane", [first, b, second, d]
        require(all(map(equal, point, self._projection(*row))))
        return kind, row

    def twist(self) -> list[int]:
        c, d = map(some, self._particles[1:3])
        return [*self._beside(0, c, d), c, d, *self._beside(3, d, c)]

    def _beside(self, place: int, own: int, other: int) -> list[int]:
        """The two particles that span a plane with `other`, whose normal leads from `own` to the
        point. Its length and sense do not change a twofold barrier."""
        used = set(names(*self._points[place]))
        pair = [
            k for k, each in enumerate(self._names) if each[0] in used and k not in (own, other)
        ]
        require(len(pair) == 2)
        offset = _difference(self._expanded(place), self._at[own])
        factors = set(map(ratio, offset, self._normal(pair[0], pair[1], other)))
        require(len(factors) == 1 and factors.pop())
        return pair

    def _expanded(self, place: int) -> Vector:
        return [self._algebra.expand(each) for each in self._points[place]]

    def _normal(self, a: int, b: int, c: int) -> Vector:
        u, v = (_difference(self._at[k], self._at[c]) for k in (a, b))
        return [u[k - 2] * v[k - 1] - u[k - 1] * v[k - 2] for k in range(3)]

    def _projection(self, a: int, b: int, c: int, d: int) -> Vector:
        """Of b onto the plane of the others."""
        normal = self._normal(a, c, d)
        height = _dot(normal, _difference(self._at[b], self._at[c])) / _dot(normal, normal)
        return _difference(self._at[b], [each * height for each in normal])


def _difference(u: Vector, v: Vector) -> Vector:
    return [a - b for a, b in zip(u, v, strict=True)]


def _dot(u: Vector, v: Vector) -> Polynomial:
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]
