"""Distances, angles and dihedrals as functions in an expression."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor

from ...expressions.evaluate import Formula
from ...expressions.tree import Call, Name, Node, Number, rewrite
from ...reference.geometry import length
from ..images import nearest_image

# How many points each takes.
MEASURES = {"distance": 2, "angle": 3, "dihedral": 4}
POINT_MEASURES = {"point" + name: 3 * count for name, count in MEASURES.items()}


def position(place: int) -> str:
    """The input that holds a row's atom at that place. No expression can spell it."""
    return f"position {place}"


def measure(kind: str, points: list[Node]) -> Node:
    links = [Call("@link", pair) for pair in pairwise(points)]
    if kind == "distance":
        # Not "sqrt", which a table may be called.
        return Call("^", [Call("@square", links), Number(0.5)])
    return Call("@" + kind, links)


def with_geometry(root: Node, atoms: Mapping[str, int], measures: Mapping[str, str]) -> Node:
    """Puts in the operations of `GeometricFormula`.

    Args:
        root: The formula.
        atoms: The place in a row of the atom that each label stands for.
        measures: For each function of labels or coordinates, the one of `MEASURES` that it is.
    """

    def labelled(function: str, label: Node) -> Node:
        if not (isinstance(label, Name) and label.name in atoms):
            raise ValueError(f"the arguments of {function} must be among {', '.join(atoms)}")
        return Name(position(atoms[label.name]))

    def rule(node: Node) -> Node:
        if not (isinstance(node, Call) and node.function in measures):
            return node
        given, kind = node.arguments, measures[node.function]
        if len(given) == MEASURES[kind]:
            return measure(kind, [labelled(node.function, each) for each in given])
        return measure(kind, [Call("@point", given[k : k + 3]) for k in range(0, len(given), 3)])

    return rewrite(root, rule)


def coordinates(place: int, suffix: str) -> dict[str, Node]:
    """x, y and z of a row's atom, by their names in an expression."""
    return {axis + suffix: Call("@" + axis, [Name(position(place))]) for axis in "xyz"}


def compound_vocabulary(size: int, label: str) -> tuple[dict, dict, dict]:
    """For a row of any size: its variables, and the atoms and measures of `with_geometry`."""
    variables = {name: v for k in range(size) for name, v in coordinates(k, str(k + 1)).items()}
    measures = {prefix + kind: kind for kind in MEASURES for prefix in ("", "point")}
    return variables, {f"{label}{k + 1}": k for k in range(size)}, measures


class GeometricFormula(Formula):
    """Its `context` is the box, if there is one, with a shape that broadcasts over the rows."""

    _VECTORS = ("@point", "@link")

    def reads_positions(self) -> bool:
        """Then a translation may change its value."""
        return any(step[0] in ("@x", "@y", "@z") for step in self._steps)

    def _own_operation(
        self, operation: str, x: list[Tensor], context: list[Tensor] | None
    ) -> Tensor:
        if operation == "@link":
            return x[1] - x[0] if context is None else nearest_image(x[1] - x[0], context[0])
        if operation == "@square":
            return _dot(x[0], x[0])
        if operation == "@angle":
            return _arctangent(length(_cross(x[0], x[1])), -_dot(x[0], x[1]))
        if operation == "@dihedral":
            near, far = _cross(x[0], x[1]), _cross(x[1], x[2])
            undefined = (_dot(near, near) == 0) | (_dot(far, far) == 0)
            sine = torch.where(undefined, 0.0, length(x[1]) * _dot(near, x[2]))
            return _arctangent(sine, _dot(near, far))
        if operation == "@point":
            zero = torch.zeros_like(x[0] + x[1] + x[2])
            return torch.stack([each + zero for each in x], -1)
        return x[0][..., "xyz".find(operation[1:])]


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1)


def _cross(a: Tensor, b: Tensor) -> Tensor:
    return torch.linalg.cross(_widened(a, b), _widened(b, a))


def _widened(a: Tensor, b: Tensor) -> Tensor:
    return a.expand_as(b) if a.dim() < b.dim() else a


def _arctangent(sine: Tensor, cosine: Tensor) -> Tensor:
    """Zero, with no gradient, where the atoms define no angle."""
    undefined = (sine == 0) & (cosine == 0)
    return torch.atan2(torch.where(undefined, 0.0, sine), torch.where(undefined, 1.0, cosine))
