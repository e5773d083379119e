"""Records the force-field type that each value of a parameter came from."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch

from ..terms import ParameterTypes, Term


def set_types(term: Term, labels: Iterable[str], parameters: Sequence[str] = ()) -> None:
    """Names each row of `parameters`, or of all the term's parameters.

    Rows with one label but different values become "label", "label #2", ..., so that values with
    one name are always equal.
    """
    parameters = parameters or [name for name, _ in term.named_parameters()]
    columns = [term.get_parameter(name).tolist() for name in parameters]
    known: dict[tuple[Any, ...], int] = {}
    variants: Counter[str] = Counter()
    names: list[str] = []
    index = []
    for row in zip(labels, *columns, strict=True):
        if row not in known:
            known[row], label = len(names), row[0]
            variants[label] += 1
            names.append(label if variants[label] == 1 else f"{label} #{variants[label]}")
        index.append(known[row])
    types = ParameterTypes(tuple(names), torch.tensor(index, dtype=torch.int64))
    term.types.update(dict.fromkeys(parameters, types))


def either_way(types: Iterable[str]) -> str:
    """One spelling for a chain of atom types and for its reverse."""
    forward = list(types)
    return " ".join(min(forward, forward[::-1]))
