"""The kernel of a custom term over all pairs."""

from __future__ import annotations

import torch
from torch import Tensor

from ....expressions.lowering import FLAT, lower
from ....expressions.parser import parse
from ....expressions.tabulated import nearest_index
from ....expressions.tree import Call, Name, Node, outermost, replace, substitute, walk
from ..base import Values
from ..nonbonded import CustomNonbonded
from .kernel import Column, Kernel, NotCompiled, check_size, is_table, table_name
from .source import DISTANCE, Program, number

# What a subexpression depends on, as bits.
_FIRST, _SECOND, _DISTANCE = 1, 2, 4
# For these, a kernel takes less time over all pairs than PyTorch takes to start.
_CHEAP = {"+", "-", "*", "neg", "where", "if", "unless", "real", *FLAT}
_SWITCH = lower(parse("1+t^3*(t*(15-6*t)-10); t=max((r-start)*scale, 0)"))


class PairKernel(Kernel):
    """Its parameters are values of each atom and their index, tables of types, values that all
    pairs share, and the switch's two.

    The driver gives a pair in either order, and a formula or a table need not be symmetric. So the
    kernel sorts the two atoms by their index, as the generic term does.
    """

    def __init__(self, term: CustomNonbonded) -> None:
        if len(term.memberships):
            raise NotCompiled("it has interaction groups")
        root, own = term.formula.lowered, [*term.per_item.names, *term.computed_values]
        # The numbered names cannot clash with a global's, as a bare one might.
        self._own = {f"{name}{k}": Name(f"own {n}") for n, name in enumerate(own) for k in "12"}
        needs = self._dependencies(root)
        parts = outermost(root, _given_parts(root, needs))
        of_atoms = {
            part: self._of_any_atom(part) for part in parts if needs[part] in (_FIRST, _SECOND)
        }
        of_types = {
            part: self._lookup(term, part, needs) for part in parts if needs[part] > _SECOND
        }
        shared = [part for part in parts if not needs[part]]
        if len(types := {index for _, index, _ in of_types.values()}) > 1:
            raise NotCompiled("its tables of pairs have different parameters as their indices")
        per_atom = list(dict.fromkeys(of_atoms.values()))
        self.tables = list(dict.fromkeys(table for table, _, _ in of_types.values()))

        variables = [f"own {n}" for n in range(len(own))]
        self.per_atom = [Column(term, each, variables) for each in per_atom]
        self.types = [Column(term, each, variables) for each in types]
        self.shared = [Column(term, each, variables) for each in shared]
        self.is_switched = term.switch_distance is not None

        # Numbers 0 and 1 are the atoms' indices.
        def in_order(parameter: int, second: bool) -> Node:
            pair = number(2 * parameter + second), number(2 * parameter + 1 - second)
            return Call("where", (Call("<", (number(0), number(1))), *pair))

        sources = ["atom"] * (1 + len(per_atom)) + ["ordered"] * len(self.tables)
        inputs = {part: number(2 * len(sources) + k) for k, part in enumerate(shared)}
        for part, value in of_atoms.items():
            inputs[part] = in_order(1 + per_atom.index(value), needs[part] == _SECOND)
        for part, (table, _, is_reversed) in of_types.items():
            inputs[part] = in_order(1 + len(per_atom) + self.tables.index(table), is_reversed)
        energy = replace(root, inputs)
        if self.is_switched:
            start, scale = (number(2 * len(sources) + len(shared) + k) for k in range(2))
            energy = Call("*", (energy, substitute(_SWITCH, {"start": start, "scale": scale})))
        sources += ["global"] * (len(shared) + 2 * self.is_switched)
        self.program = check_size(Program(energy, tuple(sources)))

    def _dependencies(self, root: Node) -> dict[Node, int]:
        needs: dict[Node, int] = {}
        for node in walk(root):
            needs[node] = _DISTANCE if node is DISTANCE else 0
            if isinstance(node, Name) and node.name in self._own:
                needs[node] = _FIRST if node.name.endswith("1") else _SECOND
            for each in node.arguments:
                needs[node] |= needs[each]
        return needs

    def _of_any_atom(self, part: Node) -> Node:
        return substitute(part, self._own)

    def _lookup(
        self, term: CustomNonbonded, part: Node, needs: dict[Node, int]
    ) -> tuple[int, Node, bool]:
        """The table, an atom's index in it, and whether the second atom's comes first."""
        name = table_name(part)
        if needs[part] & _DISTANCE:
            raise NotCompiled(f"the function {name} depends on the distance")
        table, sides = term.functions.names.index(name), [needs[a] for a in part.arguments]
        indices = {self._of_any_atom(each) for each in part.arguments}
        if term.functions.ranges[table] or sorted(sides) != [_FIRST, _SECOND] or len(indices) > 1:
            raise NotCompiled(f"the function {name} of both atoms is no discrete table of types")
        return table, indices.pop(), sides[0] == _SECOND

    def serves(self, term: CustomNonbonded, coords: Tensor) -> bool:
        is_switched = term.switch_distance is not None  # it may have been set since
        return is_switched == self.is_switched and super().serves(term, coords)

    def evaluate(
        self, term: CustomNonbonded, coords: Tensor, box: Tensor | None, gradient: bool,
        offsets: Tensor | None, values: Values,
    ) -> list[Tensor]:  # fmt: skip
        clusters = term.clusters(coords, box, None, offsets)
        order = torch.arange(term.num_atoms, dtype=coords.dtype, device=coords.device)
        own = term._with_computed(order, values)
        tables, types = [values.tables[k] for k in self.tables], None
        if tables:
            size = max(max(each.shape) for each in tables)
            tables = [_squared(each, size) for each in tables]
            types = nearest_index(self.types[0](order, own, values), size)
        numbers = [order, *(each(order, own, values) for each in self.per_atom), *tables]
        numbers += [each(order, own, values) for each in self.shared]
        if self.is_switched:
            start = term.switch_distance or 0.0
            numbers += [torch.full_like(order, each) for each in (start, 1 / (term.cutoff - start))]
        energy, *slope = self.operator.twin(
            int(gradient), coords, clusters, box, *numbers, term.cutoff, types, offsets
        )
        if term.long_range_correction:
            energy = energy + term._energy(coords, box, offsets, values, [term.memberships])
        return [energy, *slope]


def _given_parts(root: Node, needs: dict[Node, int]) -> set[Node]:
    """Variables, tables, and what is costly but the same for all the pairs of an atom."""
    parts, costly = set(), set()
    for node in walk(root):
        if isinstance(node, Call):
            if node.function not in _CHEAP or any(each in costly for each in node.arguments):
                costly.add(node)
            is_real = node.function not in FLAT or node.function in ("floor", "ceil")
            if is_table(node) or (node in costly and is_real and needs[node] <= _SECOND):
                parts.add(node)
        elif isinstance(node, Name) and node is not DISTANCE:
            parts.add(node)
    return parts


def _squared(table: Tensor, size: int) -> Tensor:
    """Beyond its edge, a table has the values of that edge."""
    for axis, length in enumerate(table.shape):
        if length < size:
            places = torch.arange(size, device=table.device).clamp(max=length - 1)
            table = table.index_select(axis, places)
    return table
