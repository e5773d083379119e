"""The nodes of a formula.

Equal nodes are one object, so comparing and hashing take constant time, and a formula is a
graph in which each subexpression occurs once. It can be deeper than Python's stack, and
exponentially large as a tree: go through it with `walk`.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Container, Iterable, Mapping
from typing import Any

OPERATORS = {"+": 2, "-": 2, "*": 2, "/": 2, "^": 2, "neg": 1}

_NODES: weakref.WeakValueDictionary[tuple, Any] = weakref.WeakValueDictionary()
_LOCK = threading.RLock()


class Node:
    """A `Number`, a `Name` or a `Call`. `depth` counts the nodes on its longest path."""

    __slots__ = ("__weakref__", "arguments", "depth")
    arguments: tuple[Node, ...]
    depth: int

    @classmethod
    def _unique(cls, key: Any, arguments: tuple[Node, ...] = (), **fields: Any) -> Any:
        with _LOCK:
            # A node keeps its arguments alive, so their ids are not reused while it lives.
            whole_key = (cls, key, *map(id, arguments))
            node = _NODES.get(whole_key)
            if node is None:
                node = object.__new__(cls)
                depth = 1 + max((argument.depth for argument in arguments), default=0)
                for name, value in {**fields, "arguments": arguments, "depth": depth}.items():
                    object.__setattr__(node, name, value)
                _NODES[whole_key] = node
            return node

    def __setattr__(self, name: str, value: Any) -> None:
        raise AttributeError("The nodes of a formula cannot be changed")

    def __delattr__(self, name: str) -> None:
        raise AttributeError("The nodes of a formula cannot be changed")


class Number(Node):
    __slots__ = __match_args__ = ("value",)
    value: float

    def __new__(cls, value: float) -> Number:
        value = float(value) + 0.0  # -0.0 becomes 0.0
        return cls._unique(value.hex(), value=value)

    def __reduce__(self) -> tuple:
        return Number, (self.value,)

    def __repr__(self) -> str:
        return f"Number({self.value!r})"


class Name(Node):
    __slots__ = __match_args__ = ("name",)
    name: str

    def __new__(cls, name: str) -> Name:
        return cls._unique(name, name=name)

    def __reduce__(self) -> tuple:
        return Name, (self.name,)

    def __repr__(self) -> str:
        return f"Name({self.name!r})"


class Call(Node):
    """A function, or one of `OPERATORS`, of its arguments."""

    __slots__ = ("function",)
    __match_args__ = ("function", "arguments")
    function: str

    def __new__(cls, function: str, arguments: Iterable[Node]) -> Call:
        return cls._unique(function, tuple(arguments), function=function)

    def __reduce__(self) -> tuple:
        rows = {node: row for row, node in enumerate(walk(self))}
        flat = [
            (node.function, [rows[a] for a in node.arguments]) if isinstance(node, Call) else node
            for node in rows
        ]
        return _from_rows, (flat,)

    def __repr__(self) -> str:
        shown = self.arguments if self.depth <= 8 else "..."
        return f"Call({self.function!r}, {shown})"


def _from_rows(rows: list) -> Node:
    nodes: list[Node] = []
    for row in rows:
        nodes.append(row if isinstance(row, Node) else Call(row[0], (nodes[k] for k in row[1])))
    return nodes[-1]


def walk(*roots: Node, known: Container[Node] = ()) -> list[Node]:
    """Each distinct node once, after its arguments. It does not enter those that are `known`."""
    done: dict[Node, None] = {}
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, expanded = stack.pop()
        if expanded:
            done[node] = None
        elif node not in done and node not in known:
            stack.append((node, True))
            stack.extend((argument, False) for argument in reversed(node.arguments))
    return list(done)


def names(*roots: Node) -> list[str]:
    """The variables, in the order of their first use."""
    return [node.name for node in walk(*roots) if isinstance(node, Name)]


def rewrite(root: Node, rule: Callable[[Node], Node]) -> Node:
    """Applies `rule` once to each node, whose arguments have been rewritten by then."""
    new: dict[Node, Node] = {}
    for node in walk(root):
        if isinstance(node, Call):
            new[node] = rule(Call(node.function, (new[a] for a in node.arguments)))
        else:
            new[node] = rule(node)
    return new[root]


def replace(root: Node, parts: Mapping[Node, Node]) -> Node:
    """Replaces whole subexpressions. Of two that are nested, the outer one counts."""
    new = dict(parts)
    for node in walk(root, known=parts):
        arguments = [new[each] for each in node.arguments]
        new[node] = Call(node.function, arguments) if isinstance(node, Call) else node
    return new[root]


def outermost(root: Node, parts: Container[Node]) -> list[Node]:
    """The `parts` that `replace` would reach, in the order of their first use."""
    reached = [each for node in walk(root, known=parts) for each in node.arguments]
    return [node for node in dict.fromkeys([*reached, root]) if node in parts]


def substitute(root: Node, values: Mapping[str, Node]) -> Node:
    """Replaces the variables that `values` names."""
    return rewrite(root, lambda n: values.get(n.name, n) if isinstance(n, Name) else n)
