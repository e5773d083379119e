"""Writes a formula as text."""

from __future__ import annotations

import itertools
import math
from collections import Counter

from .tree import Call, Name, Node, Number, names, walk

# How tightly each operator binds, and how tightly its operands must.
_BINDING = {"+": (0, 0, 1), "-": (0, 0, 1), "*": (1, 1, 2), "/": (1, 1, 2), "^": (3, 4, 3)}
_NEGATION, _ATOM = 2, 4
_MAX_LEVELS = 40  # of one definition, which keeps the text within the parser's nesting


def to_text(root: Node) -> str:
    """Text that `parse` turns into `root` again. What occurs twice becomes a definition.

    The language has no negative numbers, so one comes back as the negation of a positive one.
    """
    nodes = walk(root)
    uses = Counter(argument for node in nodes for argument in node.arguments)
    taken = set(names(root))
    unused = (name for k in itertools.count(1) if (name := f"_{k}") not in taken)
    written: dict[Node, tuple[str, int]] = {}
    levels: dict[Node, int] = {}
    definitions = []
    for node in nodes:
        written[node] = _write(node, [written[each] for each in node.arguments])
        levels[node] = 1 + max((levels[each] for each in node.arguments), default=0)
        if node.arguments and node is not root and (uses[node] > 1 or levels[node] > _MAX_LEVELS):
            name = next(unused)
            definitions.append(f"{name}={written[node][0]}")
            written[node], levels[node] = (name, _ATOM), 1
    return "; ".join([written[root][0], *reversed(definitions)])


def _write(node: Node, arguments: list[tuple[str, int]]) -> tuple[str, int]:
    if isinstance(node, Name):
        return node.name, _ATOM
    if isinstance(node, Number):
        if not math.isfinite(node.value):
            return {"inf": "(1/0)", "-inf": "(-1/0)", "nan": "(0/0)"}[repr(node.value)], _ATOM
        return repr(node.value).removesuffix(".0"), _ATOM if node.value >= 0 else _NEGATION
    assert isinstance(node, Call)
    if node.function == "neg":
        return "-" + _operand(*arguments[0], _NEGATION), _NEGATION
    if node.function not in _BINDING:
        return f"{node.function}({', '.join(text for text, _ in arguments)})", _ATOM
    own, left, right = _BINDING[node.function]
    return _operand(*arguments[0], left) + node.function + _operand(*arguments[1], right), own


def _operand(text: str, binding: int, needed: int) -> str:
    return text if binding >= needed else f"({text})"
