"""The derivatives of a lowered formula, as formulas, by one backward sweep.

They follow the conventions of `Formula` under autograd, so a kernel gives what PyTorch does.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

from .lowering import FLAT, simplify
from .parser import parse
from .tree import Call, Name, Node, Number, rewrite, walk

_ZERO, _ONE = Number(0), Number(1)

# For each argument: the slope of f(x) or f(x, y), where `f` is the function's own value.
_SLOPES = {
    function: [parse(text) for text in slopes]
    for function, slopes in {
        "+": ["1", "1"],
        "-": ["1", "-1"],
        "neg": ["-1"],
        "*": ["y", "x"],
        "/": ["1/y", "-f*(1/y)"],
        "^": ["select(y, y*x^(y-1), 0)", "select(delta(x)*step(y), 0, f*log(x))"],
        "sqrt": ["select(f, 0.5*(1/f), 0)"],
        "exp": ["f"],
        "log": ["1/x"],
        "sin": ["cos(x)"],
        "cos": ["-sin(x)"],
        "tan": ["1+f^2"],
        "asin": ["1/sqrt(1-x^2)"],
        "acos": ["-1/sqrt(1-x^2)"],
        "atan": ["1/(1+x^2)"],
        "atan2": ["select(s, y*(1/s), 0); s=x^2+y^2", "select(s, -x*(1/s), 0); s=x^2+y^2"],
        "sinh": ["cosh(x)"],
        "cosh": ["sinh(x)"],
        "tanh": ["1-f^2"],
        "erf": [f"{2 / math.sqrt(math.pi)}*exp(-x^2)"],
        "erfc": [f"{-2 / math.sqrt(math.pi)}*exp(-x^2)"],
    }.items()
}
# A power that is a number needs no second power. The slope of a root counts as zero at zero.
_FIXED_POWER = parse("select(x, y*f*(1/x), 0)")


def gradient(root: Node, variables: Sequence[Node]) -> list[Node]:
    """The value, and then the derivative for each variable. They hold no "if" or "unless"."""
    nodes, varying = walk(root), set(variables)
    for node in nodes:
        is_flat = isinstance(node, Call) and node.function in FLAT
        if not is_flat and not varying.isdisjoint(node.arguments):
            varying.add(node)
    adjoints: dict[Node, Node] = {root: _ONE}
    for node in reversed(nodes):
        if not (isinstance(node, Call) and node in varying and node in adjoints):
            continue
        for place, argument in enumerate(node.arguments):
            if argument in varying:
                share = _share(node, place, adjoints[node])
                adjoints[argument] = simplify(Call("+", (adjoints.get(argument, _ZERO), share)))
    results = Call("results", (root, *(adjoints.get(each, _ZERO) for each in variables)))
    return list(rewrite(results, _unguarded).arguments)


def _share(node: Call, place: int, adjoint: Node) -> Node:
    """What reaches one argument. A choice selects, since zero times NaN is not zero."""
    function, arguments = node.function, node.arguments
    if function in ("where", "if", "unless"):
        is_first = function != "unless" and place == 1
        return Call("where", (arguments[0], *((adjoint, _ZERO) if is_first else (_ZERO, adjoint))))
    is_fixed_power = function == "^" and isinstance(arguments[1], Number)
    template = _FIXED_POWER if is_fixed_power else _SLOPES[function][place]
    values = dict(zip("fxy", (node, *arguments), strict=False))
    slope = rewrite(template, lambda n: values[n.name] if isinstance(n, Name) else simplify(n))
    return simplify(Call("*", (adjoint, slope)))


def _unguarded(node: Node) -> Node:
    is_guard = isinstance(node, Call) and node.function in ("if", "unless")
    return node.arguments[1] if is_guard else node
