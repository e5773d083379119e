"""An operator's energy in plain PyTorch, from the user's formula for it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from torch import Tensor

from ..reference.angle import angles
from ..reference.geometry import length, links, safe_sqrt, select_pairs, symmetric, total
from ..reference.torsion import torsions
from .description import TABLES, Description

Formula = Callable[..., Tensor]


def for_one_system(term: Description, formula: Formula | None) -> Formula:
    def missing(*_: Any) -> Tensor:
        raise NotImplementedError(
            f"the term {term.name} has kernels for its energy and two orders of derivatives, on the"
            " devices that it was compiled for. Other devices, higher orders and is_grads_batched"
            " need its formula in PyTorch: pass `reference` to torchff.extend.load"
        )

    if formula is None:
        return missing
    return (_over_pairs if term.is_pair else _over_rows)(term, formula)


def _over_rows(term: Description, formula: Formula) -> Formula:
    count = len(term.parameters)

    def energy(coords: Tensor, rows: Tensor, *rest: Any) -> Tensor:
        box = rest[count] if len(rest) > count else None
        if term.kind == "vectors":
            geometry = links(coords, rows, box).unbind(1)
        elif term.kind == "bond":
            geometry = (length(links(coords, rows, box)[:, 0]),)
        else:
            geometry = ((angles if term.kind == "angle" else torsions)(coords, rows, box),)
        return total(formula(*geometry, *rest[:count]))

    return energy


def _over_pairs(term: Description, formula: Formula) -> Formula:
    count = len(term.parameters)

    def energy(coords: Tensor, neighbors: Any, box: Tensor | None, *rest: Any) -> Tensor:
        pairs, shifts = neighbors
        near = select_pairs(coords, pairs, box, rest[count], shifts)
        numbers: list[Tensor] = []
        for values, source in zip(rest, term.parameters.values(), strict=False):
            if source in TABLES:
                tables = [symmetric(values)] if source == "table" else [values, values.mT]
                numbers += [near.parameter(table, rest[count + 1]) for table in tables]
            else:
                numbers += _combined(source, values[near.first], values[near.second])
        return total(formula(near.distance, *numbers))

    return energy


def _combined(source: str, first: Tensor, second: Tensor) -> list[Tensor]:
    if source == "atom":
        return [first, second]
    if source == "geometric":
        return [safe_sqrt(first) * safe_sqrt(second)]
    return [first * second if source == "product" else (first + second) / 2]
