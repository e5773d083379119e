"""The parts of a pair formula that a kernel is given, and does not work out."""

from __future__ import annotations

from typing import NamedTuple

from ....expressions.lowering import FLAT
from ....expressions.tree import Call, Name, Node, outermost, substitute, walk
from ..nonbonded import CustomNonbonded
from .kernel import NotCompiled, is_table, table_name
from .source import DISTANCE

# What a subexpression depends on, as bits.
_FIRST, _SECOND, _DISTANCE = 1, 2, 4
# These cost a kernel too little to be worth a call of PyTorch.
_CHEAP = {"+", "-", "*", "neg", "where", "if", "unless", "real", *FLAT}
_MASKS = FLAT - {"floor", "ceil"}
_COMBINED = {"+": "mean", "*": "product"}


class Parameter(NamedTuple):
    source: str  # as `torchff.extend.load` names them
    value: Node | int  # a formula of any one atom, or the place of a table among the term's


class Use(NamedTuple):
    parameter: Parameter
    is_second: bool = False  # it is the second atom's value, or has that atom's type first


class PairParts:
    """`uses` says where each part comes from, and `types` is an atom's index in the tables, if any.

    The formulas of an atom are in the globals and in `variables`, which stand for its parameters
    and computed values.
    """

    def __init__(self, term: CustomNonbonded) -> None:
        own = [*term.per_item.names, *term.computed_values]
        self.variables = [f"own {n}" for n in range(len(own))]  # no global can be called so
        self.types: Node | None = None
        self._functions = term.functions
        self._of_any_atom = {
            name + atom: Name(variable)
            for name, variable in zip(own, self.variables, strict=True)
            for atom in "12"
        }
        self._needs: dict[Node, int] = {}
        parts: set[Node] = set()
        costly: set[Node] = set()
        for node in walk(root := term.formula.lowered):
            needs = self._needs[node] = self._dependencies(node)
            if isinstance(node, Name) and node is not DISTANCE:
                parts.add(node)
            elif isinstance(node, Call):
                if node.function not in _CHEAP or not costly.isdisjoint(node.arguments):
                    costly.add(node)
                serves_many = node in costly and needs <= _SECOND and node.function not in _MASKS
                is_combined = node.function in _COMBINED and self._mirrored(node)
                if serves_many or is_combined or is_table(node):
                    parts.add(node)
        self.uses = {part: self._use(part) for part in outermost(root, parts)}

    def _dependencies(self, node: Node) -> int:
        if isinstance(node, Name) and node.name in self._of_any_atom:
            return _FIRST if node.name.endswith("1") else _SECOND
        needs = _DISTANCE if node is DISTANCE else 0
        for each in node.arguments:
            needs |= self._needs[each]
        return needs

    def _mirrored(self, node: Node) -> Node | None:
        """The formula that a call's two arguments are, one of each atom."""
        if sorted(self._needs[each] for each in node.arguments) != [_FIRST, _SECOND]:
            return None
        one, other = (substitute(each, self._of_any_atom) for each in node.arguments)
        return one if one is other else None

    def _use(self, part: Node) -> Use:
        needs = self._needs[part]
        if needs <= _SECOND:
            value = substitute(part, self._of_any_atom)
            return Use(Parameter("atom" if needs else "global", value), needs == _SECOND)
        assert isinstance(part, Call)
        mirrored = self._mirrored(part)
        if mirrored is not None and not is_table(part):
            return Use(Parameter(_COMBINED[part.function], mirrored))
        name = table_name(part)
        place = self._functions.names.index(name)
        if needs & _DISTANCE:
            raise NotCompiled(f"the function {name} depends on the distance")
        if mirrored is None or self._functions.ranges[place]:
            raise NotCompiled(f"the function {name} of both atoms is no discrete table of types")
        if self.types not in (None, mirrored):
            raise NotCompiled("its tables of pairs have different parameters as their indices")
        self.types = mirrored
        return Use(Parameter("ordered", place), self._needs[part.arguments[0]] == _SECOND)
