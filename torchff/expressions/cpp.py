"""Writes lowered formulas as C++ statements on a number type `N`.

Nothing of a user's text gets through. The caller spells each variable, a number is printed from
its float, and a function is looked up in a fixed table.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from .lowering import FLAT, simplify
from .tree import Call, Node, Number, walk

_FUNCTIONS = (
    "sqrt", "exp", "log", "sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh",
    "erf", "erfc", "floor", "ceil",
)  # fmt: skip
_OPERATORS = ("+", "-", "*", "/", "<", ">=", "==", "!=")
_FORMS = {
    **{name: name + "({0})" for name in _FUNCTIONS},
    **{sign: "{0} " + sign + " {1}" for sign in _OPERATORS},
    "neg": "-{0}",
    "^": "pow({0}, {1})",
    "atan2": "atan2({0}, {1})",
    "where": "select({0}, {1}, {2})",
    "real": "select({0}, N(1.0), N(0.0))",
}
INFINITY = "N(Real<N>(kInfinity))"
_ONE = Number(1)


def statements(
    roots: Sequence[Node], given: Mapping[Node, str], distance: Node | None = None
) -> tuple[list[str], list[str]]:
    """Lines of code, and then what stands for each root after them.

    Args:
        roots: Formulas without guards, as `gradient` gives them.
        given: The code for each variable, and for any subexpression that is known already.
        distance: A variable whose reciprocal is known, so that its powers need no division.
    """
    roots = _with_fewer_divisions(roots, given, distance)
    code = dict(given)
    lines: list[str] = []
    for node in walk(*roots, known=given):
        if isinstance(node, Number):
            code[node] = _number(node.value)
        elif isinstance(node, Call) and node.function in _FORMS:
            code[node] = f"t{len(lines)}"
            lines.append(f"const auto {code[node]} = {_operation(node, code)};")
        else:
            raise ValueError(f"a kernel cannot evaluate {node!r:.60}")
    return lines, [code[root] for root in roots]


def _number(value: float) -> str:
    if math.isnan(value):
        return f"({INFINITY} - {INFINITY})"
    if math.isinf(value):
        return INFINITY if value > 0 else f"(-{INFINITY})"
    return f"N({value!r})"


def _operation(node: Call, code: Mapping[Node, str]) -> str:
    arguments = [code[each] for each in node.arguments]
    match node:
        case Call("^", (_, Number(exponent))) if math.isfinite(exponent):
            power = f"pow({arguments[0]}, {exponent!r})"
            # At zero, a dual number's tangent could be infinite.
            return f"keep({arguments[0]} != N(0.0), {power})" if exponent > 0 else power
    return _FORMS[node.function].format(*arguments)


def _with_fewer_divisions(
    roots: Sequence[Node], given: Mapping[Node, str], distance: Node | None
) -> list[Node]:
    """A quotient and its derivatives share one reciprocal. That may cost a unit of rounding, so a
    quotient that is rounded or compared stays: 49·(1/49) is less than 1."""
    nodes = walk(*roots, known=given)
    exact = set(walk(*(node for node in nodes if getattr(node, "function", "") in FLAT)))
    new = {node: node for node in given}
    inverses: dict[Node, Node] = {}  # of the distance's powers
    if distance is not None:
        inverses[distance] = Call("/", (_ONE, distance))
        inverses[Call("*", (distance, distance))] = Call("*", [inverses[distance]] * 2)
    for node in nodes:
        arguments = [new[each] for each in node.arguments]
        new[node] = Call(node.function, arguments) if isinstance(node, Call) else node
        match node:
            case Call("*", (x, y)) if x in inverses and y in inverses:
                inverses[node] = Call("*", (inverses[x], inverses[y]))
            case Call("/", (_, y)) if node not in exact:
                inverse = inverses.get(y) or simplify(Call("/", (_ONE, arguments[1])))
                new[node] = inverse if arguments[0] is _ONE else Call("*", (arguments[0], inverse))
    return [new[root] for root in roots]
