"""Reads the text of a formula, with the grammar of OpenMM's custom forces."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping
from types import MappingProxyType
from typing import NamedTuple

from .tree import OPERATORS, Call, Name, Node, Number

MAX_LENGTH = 200_000  # characters
MAX_NESTING = 200  # parentheses, calls and right-hand operands that are open at once
MAX_DEPTH = 5_000  # operations that wait for each other, with the definitions put in

_UNARY = (
    "sqrt exp log sin cos sec csc tan cot asin acos atan sinh cosh tanh erf erfc "
    "step delta square cube recip abs floor ceil"
)
FUNCTIONS = {**dict.fromkeys(_UNARY.split(), 1), "atan2": 2, "min": 2, "max": 2, "select": 3}

_PRECEDENCE = {"+": 0, "-": 0, "*": 1, "/": 1, "^": 3}
_NEGATION = 2

# A name is whatever is nothing else, and a function has its "(" attached.
_TOKEN = re.compile(
    r"(?P<number>(?:\d+\.?\d*|\.\d*)(?:[eE][+-]?\d*)?)"
    r"|(?P<symbol>[-+*/^(),])"
    r"|(?P<function>[^-+*/^(),\s]+)\("
    r"|(?P<name>[^-+*/^(),\s]+)",
    re.ASCII,
)
_SPACE = " \t\n\r\f\v"


class _Token(NamedTuple):
    kind: str
    text: str
    position: int


def parse(text: str, functions: Mapping[str, int] = MappingProxyType({})) -> Node:
    """The formula, with its `; name = ...` definitions put in.

    Args:
        text: A definition applies to all that stands before it.
        functions: Further functions, with the number of arguments of each. They hide
            built-in ones of the same name.
    """
    if not isinstance(text, str):
        raise TypeError(f"An expression must be a string, not {type(text).__name__}")
    if len(text) > MAX_LENGTH:
        raise ValueError(f"The expression has {len(text)} characters; the limit is {MAX_LENGTH}")
    if reserved := sorted(OPERATORS.keys() & functions.keys()):
        raise ValueError(f"A function cannot be called {reserved[0]!r}")
    parser = _Parser(text, functions)
    (start, end), *definitions = _parts(text)
    for first, last in reversed(definitions):
        parser.define(first, last)
    return parser.read(start, end)


def _parts(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for part in text.split(";"):
        yield start, start + len(part)
        start += len(part) + 1


class _Parser:
    def __init__(self, text: str, functions: Mapping[str, int]) -> None:
        self.text = text
        self.functions = functions
        self.definitions: dict[str, Node] = {}
        self.tokens: list[_Token] = []  # The next one is the last.

    def error(self, problem: str, position: int) -> ValueError:
        start = max(position - 30, 0)
        near = ("..." if start else "") + self.text[start : position + 30]
        near += "..." if position + 30 < len(self.text) else ""
        return ValueError(f"{problem} at position {position} of the expression {near!r}")

    def unexpected(self, token: _Token, expected: str) -> ValueError:
        found = "the end" if token.kind == "end" else repr(token.text[:30])
        return self.error(f"Expected {expected} but found {found}", token.position)

    def define(self, start: int, end: int) -> None:
        name, equals, _ = self.text[start:end].partition("=")
        if equals and name.strip(_SPACE):
            self.definitions[name.strip(_SPACE)] = self.read(start + len(name) + 1, end)
        elif equals or name.strip(_SPACE):
            raise self.error("Expected a definition, 'name = ...',", start)

    def read(self, start: int, end: int) -> Node:
        tokens = [
            _Token(str(match.lastgroup), match[str(match.lastgroup)], match.start())
            for match in _TOKEN.finditer(self.text, start, end)
        ]
        self.tokens = [_Token("end", "", end), *reversed(tokens)]
        node = self.operations(0, 0)
        if self.tokens[-1].kind != "end":
            raise self.unexpected(self.tokens[-1], "an operator")
        return node

    def operations(self, lowest: int, nesting: int) -> Node:
        """An operand, and the operators after it whose precedence is at least `lowest`."""
        if nesting > MAX_NESTING:
            raise self.error(f"Nesting beyond the limit of {MAX_NESTING}", self.tokens[-1].position)
        node = self.operand(nesting + 1)
        while (precedence := _PRECEDENCE.get(self.tokens[-1].text, -1)) >= lowest:
            operator = self.tokens.pop()
            right = self.operations(precedence + (operator.text != "^"), nesting + 1)
            node = self.call(operator.text, [node, right], operator)
        return node

    def operand(self, nesting: int) -> Node:
        token = self.tokens.pop()
        if token.kind == "number":
            return self.number(token)
        if token.kind == "name":
            return self.definitions.get(token.text) or Name(token.text)
        if token.text == "-":
            return self.call("neg", [self.operations(_NEGATION, nesting)], token)
        if token.kind != "function" and token.text != "(":
            raise self.unexpected(token, "a number, a name or '('")
        arguments = [self.operations(0, nesting)]
        while token.kind == "function" and self.tokens[-1].text == ",":
            self.tokens.pop()
            arguments.append(self.operations(0, nesting))
        if (closing := self.tokens.pop()).text != ")":
            raise self.unexpected(closing, "')'")
        return self.function(token, arguments) if token.kind == "function" else arguments[0]

    def number(self, token: _Token) -> Node:
        try:
            value = float(token.text)
        except ValueError:
            value = math.nan
        if not math.isfinite(value):
            raise self.error(f"Invalid number {token.text[:30]!r}", token.position)
        return Number(value)

    def function(self, token: _Token, arguments: list[Node]) -> Node:
        name = token.text
        arity = self.functions.get(name, FUNCTIONS.get(name, -1))
        if arity < 0:
            raise self.error(f"Unknown function {name[:30]!r}", token.position)
        if arity != len(arguments):
            problem = f"{token.text!r} takes {arity} argument(s), not {len(arguments)},"
            raise self.error(problem, token.position)
        return self.call(name, arguments, token)

    def call(self, function: str, arguments: list[Node], token: _Token) -> Node:
        node = Call(function, arguments)
        if node.depth > MAX_DEPTH:
            raise self.error(f"Depth beyond the limit of {MAX_DEPTH} operations", token.position)
        return node
