"""The kernel of a custom term over all pairs."""

from __future__ import annotations

import torch
from torch import Tensor

from ....expressions.lowering import lower
from ....expressions.parser import parse
from ....expressions.tabulated import nearest_index
from ....expressions.tree import Call, Node, Number, replace, substitute
from ..base import Values
from ..nonbonded import CustomNonbonded
from .kernel import Column, Kernel, NotCompiled, check_size
from .pair_parts import PairParts
from .source import DISTANCE, Program, number, width

_SWITCH = lower(parse("1+t^3*(t*(15-6*t)-10); t=max((r-start)*scale, 0)"))


class PairKernel(Kernel):
    """The driver gives a pair in either order, and a formula or a table need not be symmetric. So
    where the order could matter, the kernel sorts the two atoms by index, as the generic term does.

    Its parameters are that index, those of the formula's parts, and the switch's start and scale.
    """

    def __init__(self, term: CustomNonbonded) -> None:
        if len(term.memberships):
            raise NotCompiled("it has interaction groups")
        parts = PairParts(term)
        wanted = list(dict.fromkeys(use.parameter for use in parts.uses.values()))
        # The driver needs a parameter, even if the formula has none.
        self.has_index = not wanted or any(width(each.source) == 2 for each in wanted)
        self.is_switched = term.switch_distance is not None
        self.types = None if parts.types is None else Column(term, parts.types, parts.variables)
        self.parameters = [
            value if isinstance(value, int) else Column(term, value, parts.variables)
            for _, value in wanted
        ]
        sources = ["atom"] * self.has_index
        places = {}
        for each in wanted:
            places[each] = sum(map(width, sources))
            sources.append(each.source)

        inputs: dict[Node, Node] = {}
        for part, (parameter, is_second) in parts.uses.items():
            place = places[parameter]
            inputs[part] = number(place)
            if width(parameter.source) == 2:
                both = number(place + is_second), number(place + 1 - is_second)
                inputs[part] = Call("where", (Call("<", (number(0), number(1))), *both))
            elif parameter.source == "mean":  # it stands for a sum
                inputs[part] = Call("*", (number(place), Number(2)))
        energy = replace(term.formula.lowered, inputs)
        if self.is_switched:
            place = sum(map(width, sources))
            values = {"r": DISTANCE, "start": number(place), "scale": number(place + 1)}
            energy = Call("*", (energy, substitute(_SWITCH, values)))
            sources += ["global", "global"]
        self.program = check_size(Program(energy, tuple(sources)))

    def serves(self, term: CustomNonbonded, coords: Tensor) -> bool:
        is_switched = term.switch_distance is not None  # it may have been set since
        return is_switched == self.is_switched and super().serves(term, coords)

    def evaluate(
        self, term: CustomNonbonded, coords: Tensor, box: Tensor | None, gradient: bool,
        offsets: Tensor | None, values: Values,
    ) -> list[Tensor]:  # fmt: skip
        clusters = term.clusters(coords, box, None, offsets)
        index = torch.arange(term.num_atoms, dtype=coords.dtype, device=coords.device)
        own = term._with_computed(index, values)
        size, types = 0, None
        if self.types is not None:
            size = max([max(values.tables[k].shape) for k in self.parameters if isinstance(k, int)])
            types = nearest_index(self.types(index, own, values), size)
        numbers = [index] if self.has_index else []
        for each in self.parameters:
            if isinstance(each, int):
                numbers.append(_squared(values.tables[each], size))
            else:
                numbers.append(each(index, own, values))
        if (start := term.switch_distance) is not None:
            numbers += [torch.full_like(index, each) for each in (start, 1 / (term.cutoff - start))]
        energy, *slope = self.operator.twin(
            int(gradient), coords, clusters, box, *numbers, term.cutoff, types, offsets
        )
        if term.long_range_correction:
            energy = energy + term._energy(coords, box, offsets, values, [term.memberships])
        return [energy, *slope]


def _squared(table: Tensor, size: int) -> Tensor:
    """Beyond its edge, a table has the values of that edge."""
    for axis, length in enumerate(table.shape):
        if length < size:
            places = torch.arange(size, device=table.device).clamp(max=length - 1)
            table = table.index_select(axis, places)
    return table
