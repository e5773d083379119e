"""The kernel of a custom term over a table of atoms."""

from __future__ import annotations

from itertools import pairwise

from torch import Tensor

from ....expressions.tree import Call, Name, Node, Number, names, outermost, replace, walk
from ..base import Values
from ..geometry import position
from ..listed import CustomListed
from .kernel import Column, Kernel, NotCompiled, check_size, is_table, table_name
from .source import Program, link, number

MAX_LINKS = 11


class ListedKernel(Kernel):
    """The driver gives the nearest image from each atom of a row to the next. So it gets rows that
    visit the term's atoms along a `path`, on which each vector of the formula is one step."""

    def __init__(self, term: CustomListed) -> None:
        root = term.formula.lowered
        places = {Name(position(k)): k for k in range(term.atoms.shape[1])}
        nodes = walk(root)
        functions = {node.function for node in nodes if isinstance(node, Call)}
        if functions & {"@x", "@y", "@z", "@point"}:
            raise NotCompiled(
                "it reads coordinates, and a kernel has only the vectors between atoms"
            )
        ends = {
            node: (places[node.arguments[0]], places[node.arguments[1]])  # type: ignore[index]
            for node in nodes
            if isinstance(node, Call) and node.function == "@link"
        }
        self.path = _path(list(ends.values()))
        if not 1 <= len(self.path) - 1 <= MAX_LINKS:
            count = max(len(self.path) - 1, 0)
            raise NotCompiled(f"it needs {count} vectors, and a kernel takes 1 to {MAX_LINKS}")
        steps = {step[::-1]: Call("neg", [link(k)]) for k, step in enumerate(pairwise(self.path))}
        vectors = steps | {step: link(k) for k, step in enumerate(pairwise(self.path))}

        tables = [node for node in nodes if is_table(node)]
        for node in tables:
            if any(Name(name) in places for name in names(node)):
                raise NotCompiled(f"the function {table_name(node)} depends on the geometry")
        variables = {node for node in nodes if isinstance(node, Name) and node not in places}
        # The driver needs a parameter, even if the formula has none.
        parts: list[Node] = outermost(root, {*variables, *tables}) or [Number(0)]
        self.columns = [Column(term, part, term.per_item.names) for part in parts]
        inputs = {part: number(k) for k, part in enumerate(parts) if not isinstance(part, Number)}
        energy = replace(root, inputs | {node: vectors[step] for node, step in ends.items()})
        self.program = check_size(Program(energy, ("row",) * len(parts), len(self.path) - 1))

    def evaluate(
        self, term: CustomListed, coords: Tensor, box: Tensor | None, gradient: bool,
        offsets: Tensor | None, values: Values,
    ) -> list[Tensor]:  # fmt: skip
        term._check_last_atom(coords)
        rows = term.atoms
        if self.path != list(range(rows.shape[1])):
            rows = rows[:, self.path]
        like = coords.new_empty(rows.shape[0])
        numbers = [column(like, values.per_item, values) for column in self.columns]
        return self.operator.twin(int(gradient), coords, rows, *numbers, box, offsets)


def _path(steps: list[tuple[int, int]]) -> list[int]:
    """Places in a row, among which each step joins two neighbors, in either direction."""
    path: list[int] = []
    for start, end in steps:
        if {start, end} in map(set, pairwise(path)):
            continue
        if path and path[-1] in (start, end):
            path.append(end if path[-1] == start else start)
        elif path and path[0] in (start, end):
            path.insert(0, end if path[0] == start else start)
        else:
            path += [start, end]
    return path
