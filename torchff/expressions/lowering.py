"""Rewrites a formula in the few operations that `Formula` runs."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from .parser import parse
from .tree import Call, Name, Node, Number, rewrite, walk

MAX_OPERATIONS = 50_000
TABLE = "table "  # before the name of a tabulated function, which may hide a built-in one

_DEFINED = {
    name: parse(text)
    for name, text in {
        "sec": "1/cos(x)",
        "csc": "1/sin(x)",
        "cot": "1/tan(x)",
        "square": "x^2",
        "cube": "x^3",
        "recip": "1/x",
    }.items()
}

_NUMPY = ("sqrt", "exp", "log", "sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil", "abs")
_ON_NUMBERS: dict[str, Callable[..., float]] = {
    **{name: getattr(np, name) for name in _NUMPY},
    **{"a" + name: getattr(np, "arc" + name) for name in ("sin", "cos", "tan", "tan2")},
    **{"+": np.add, "-": np.subtract, "*": np.multiply, "/": np.divide, "^": np.power},
    **{"neg": operator.neg, "erf": math.erf, "erfc": math.erfc, "min": min, "max": max},
    **{"step": lambda x: x >= 0, "delta": lambda x: x == 0},
}

# A value or a derivative of these can be infinite or NaN, at finite arguments.
_SINGULAR = {"/", "^", "sqrt", "exp", "log", "asin", "acos", "atan2", "sinh", "cosh"}
FLAT = {">=", "<", "==", "!=", "floor", "ceil"}  # pass on no derivative

_ZERO, _ONE = Number(0), Number(1)


def _call(function: str, *arguments: Node) -> Node:
    return Call(function, arguments)


def lower(root: Node, tables: Collection[str] = (), vectors: Collection[str] = ()) -> Node:
    """Folds constants, and turns each choice into a "where" whose other branch has no effect.

    `vectors` are the functions that give no single number.
    """

    def mark(node: Node) -> Node:
        is_table = isinstance(node, Call) and node.function in tables
        return Call(TABLE + node.function, node.arguments) if is_table else node  # type: ignore[attr-defined]

    return rewrite(rewrite(rewrite(root, mark), simplify), _Guards(vectors))


def simplify(node: Node) -> Node:
    if not isinstance(node, Call):
        return node
    function, arguments = node.function, node.arguments
    if function in _DEFINED:
        template = _DEFINED[function]
        return rewrite(template, lambda n: arguments[0] if isinstance(n, Name) else simplify(n))
    values = [each.value for each in arguments if isinstance(each, Number)]
    if function in _ON_NUMBERS and len(values) == len(arguments):
        with np.errstate(all="ignore"):
            return Number(_ON_NUMBERS[function](*values))
    form: tuple[Any, ...] = (function, *arguments)
    match form:
        case ("*", Number(0), _) | ("*", _, Number(0)) | ("/", Number(0), _):
            return _ZERO  # even of infinity, as in OpenMM
        case ("*", Number(1), x) | ("*" | "/", x, Number(1)):
            return x
        case ("+", Number(0), x) | ("+" | "-", x, Number(0)):
            return x
        case "*" | "+", Number() as number, x:
            return _call(function, x, number)
        case "*", x, y if x is y:
            return _power(x, 2.0)
        case "-", x, Number(value):
            return _call("+", x, Number(-value))
        case "^", x, Number(value):
            return _power(x, value)
        case "step" | "delta", x:
            return _call("real", _call(">=" if function == "step" else "==", x, _ZERO))
        case "abs", x:
            return _call("*", x, _call("where", _call("<", x, _ZERO), Number(-1), _ONE))
        case "min" | "max", x, y:  # At a tie, OpenMM follows the second of min, the first of max.
            return _call("where", _call(">=" if function == "min" else "<", x, y), y, x)
        case "select", Number(value), x, y:
            return x if value != 0 else y
        case "select", Call("real", (condition,)), x, y:
            return _call("where", condition, x, y)
        case "select", condition, x, y:
            return _call("where", _call("!=", condition, _ZERO), x, y)
    return node


def _power(base: Node, exponent: float) -> Node:
    if exponent == 0.5:
        return _call("sqrt", base)
    if not exponent.is_integer() or abs(exponent) > 16:
        return _call("^", base, Number(exponent))
    if exponent < 0:
        return _power(_call("/", _ONE, base), -exponent)
    if exponent < 2:
        return base if exponent else _ONE
    if exponent % 2:
        return _call("*", _power(base, exponent - 1), base)
    # The square of a root has derivatives at zero, where the root has none.
    is_root = isinstance(base, Call) and base.function == "sqrt"
    return _power(base.arguments[0] if is_root else _call("*", base, base), exponent / 2)


class _Guards:
    """Keeps the NaN of a branch that is not taken out of all derivatives.

    Autograd sends zeros into that branch, and gets back zero times infinity. So the branch reads
    its inputs through "if" or "unless", which pass a derivative only where it is taken.
    """

    def __init__(self, vectors: Collection[str]) -> None:
        self.vectors = vectors
        self.singular: dict[Node, bool] = {}
        self.copied = 0

    def __call__(self, node: Node) -> Node:
        if not (isinstance(node, Call) and node.function == "where"):
            return node
        condition, yes, no = node.arguments
        branches = self.guarded(yes, "if", condition), self.guarded(no, "unless", condition)
        return _call("where", condition, *branches)

    def guarded(self, branch: Node, guard: str, condition: Node) -> Node:
        for node in walk(branch, known=self.singular):
            self.singular[node] = self.is_singular(node)
        if not self.singular[branch]:
            return branch
        new: dict[Node, Node] = {}
        for node in walk(branch):
            function = node.function if isinstance(node, Call) else ""
            if self.singular[node] or function in self.vectors:
                new[node] = Call(function, (new[each] for each in node.arguments))
            elif isinstance(node, Number) or function in FLAT or function == "real":
                new[node] = node
            else:
                new[node] = _call(guard, condition, node)
        self.copied += len(new)
        if self.copied > MAX_OPERATIONS:
            raise ValueError(f"The expression's choices need more than {MAX_OPERATIONS} operations")
        return new[branch]

    def is_singular(self, node: Node) -> bool:
        if not isinstance(node, Call) or node.function in FLAT:
            return False
        by_number = node.function == "/" and isinstance(node.arguments[1], Number)
        if node.function in _SINGULAR and not (by_number and node.arguments[1] is not _ZERO):
            return True
        return any(self.singular[each] for each in node.arguments)
