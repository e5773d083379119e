"""Reads a force's formulas, and evaluates what the algebra has made of them."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np
import torch

from ....expressions.algebra_polynomials import Polynomial
from ....expressions.evaluate import Formula
from ....expressions.parser import parse
from ....expressions.tabulated import spline_coefficients
from ....expressions.tree import Call, Name, Node, names, rewrite, substitute
from ..base import commonest_first
from ..custom_readers import read_functions, read_items

T = TypeVar("T")
Columns = Mapping[str, np.ndarray]

_TABLE = "tabulated "  # before such a function's name, which may be that of a built-in one


class NoMatch(Exception):
    """The force is left to the generic converter, which also explains what is wrong with one."""


def require(condition: object) -> None:
    if not condition:
        raise NoMatch


def some(value: T | None) -> T:
    if value is None:
        raise NoMatch
    return value


class Force:
    """The items, global parameters and tabulated functions of a custom force."""

    def __init__(self, force: Any) -> None:
        self.atoms, self.columns = read_items(force)
        self.globals = {
            force.getGlobalParameterName(i): force.getGlobalParameterDefaultValue(i)
            for i in range(force.getNumGlobalParameters())
        }
        functions = read_functions(force)
        self._arities = {name: each.values.ndim for name, each in functions.items()}
        self._functions = {_TABLE + name: each for name, each in functions.items()}
        self._tables = []
        for each in functions.values():
            values = _tensor(each.values)
            self._tables.append(
                spline_coefficients(values, each.periodic) if each.ranges else values
            )

    def parse(
        self, text: str, known: Collection[str], measures: Mapping[str, int] = MappingProxyType({})
    ) -> Node:
        """It must use no names but the `known` ones, and those must be unambiguous.

        `measures` are the force's own functions, with their numbers of arguments.
        """

        def mark(node: Node) -> Node:
            if isinstance(node, Call) and node.function in self._arities:
                return Call(_TABLE + node.function, node.arguments)
            return node

        require(self._arities.keys().isdisjoint(measures))
        tree = parse(text, {**measures, **self._arities})
        require(len(set(known)) == len(known) and set(names(tree)) <= set(known))
        return rewrite(tree, mark)

    def evaluate(self, value: Polynomial, columns: Columns, *shape: int) -> np.ndarray:
        """In float64. It is not finite where it has no value."""
        tree = value.tree()
        used = names(tree)
        inputs = [_tensor(0.0), *(_tensor(columns[name]) for name in used)]
        result = Formula(tree, [" ", *used], self._functions)(inputs, self._tables)
        return result.expand(shape).numpy().copy()

    def classes(self, *values: Polynomial) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Each particle's class, by the parameters that these use, and the classes' parameters."""
        used = {name[:-1] for each in values for name in each.names}
        columns = {name: each for name, each in self.columns.items() if name in used}
        rows = np.stack([np.zeros(len(self.atoms)), *columns.values()], 1)
        first, types = commonest_first(rows)
        return types, {name: each[first] for name, each in columns.items()}


def _tensor(values: np.ndarray | float) -> torch.Tensor:
    return torch.tensor(np.array(values), dtype=torch.float64, device="cpu")


def of_both(parameters: Collection[str]) -> list[str]:
    """Their names in the formula of a pair."""
    return [name + side for name in parameters for side in "12"]


def of_particle(tree: Node, parameters: Collection[str], side: str) -> Node:
    """The formula of one particle, with the names that it would have in a pair."""
    return substitute(tree, {name: Name(name + side) for name in parameters})


def with_itself(columns: Columns) -> dict[str, np.ndarray]:
    return {name: columns[name[:-1]] for name in of_both(columns)}


def with_each(columns: Columns, first: slice = slice(None)) -> dict[str, np.ndarray]:
    """For a table, with the `first` particles down its rows."""
    rows = {name + "1": each[first, None] for name, each in columns.items()}
    return rows | {name + "2": each for name, each in columns.items()}
