"""Rewrites a formula at random, into an equal one or into a near miss."""

import random

from torchff.expressions.parser import parse
from torchff.expressions.tree import Call, Name, Number, rewrite, substitute, walk
from torchff.expressions.writer import to_text

_RULES = {
    "+": ["b + a", "a - (-b)", "-(-a - b)", "(2*a + b*2)/2"],
    "-": ["-b + a", "-(b - a)", "a + b*(-1)", "a + b - 2*b"],
    "*": ["b*a", "(-a)*(-b)", "(0.25*a)*(b*4)", "a*(b + 0.5) - a/2"],
    "/": ["a*recip(b)", "a*b^-1", "(3*a)/(b*3)"],
    "^": ["a*a^(b - 1)", "a^(2*b/2)"],
    "neg": ["0 - a"],
    "exp": ["square(exp(a/2))", "1/exp(-a)"],
    "cos": ["cos(-a)"],
    "abs": ["abs(-a)"],
    "tanh": ["-tanh(-a)"],
    "log": ["-log(1/a)"],
    "sqrt": ["a^0.5", "sqrt(4*a)/2"],
    "min": ["min(b, a)"],
    "max": ["max(b, a)"],
}


def rearranged(text, seed, functions=()):
    rng = random.Random(seed)

    def rule(node):
        if not isinstance(node, Call) or node.function not in _RULES or rng.random() < 0.5:
            return node
        values = dict(zip("ab", node.arguments, strict=False))
        return substitute(parse(rng.choice(_RULES[node.function])), values)

    return to_text(rewrite(parse(text, dict(functions)), rule))


def nudged(text, functions=()):
    """The formula with each of its numbers in turn off by a part in a billion."""
    tree = parse(text, dict(functions))
    for number in (node for node in walk(tree) if isinstance(node, Number) and node.value):
        near = Number(number.value * (1 + 1e-9))
        yield to_text(rewrite(tree, lambda node: near if node is number else node))  # noqa: B023


def with_tiny_term(text, coordinate, functions=()):
    extra = substitute(parse("1e-30*x^7"), {"x": Name(coordinate)})
    return to_text(Call("+", (parse(text, dict(functions)), extra)))
