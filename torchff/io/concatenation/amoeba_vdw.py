"""Joins `AmoebaVdw` terms. Each system keeps its own row of types, so no table spans them all."""

from __future__ import annotations

import torch
from torch import Tensor

_PER_TYPE = ("sigma", "epsilon", "scale")


def join_amoeba_vdw(own: dict[int, dict[str, Tensor]], starts: list[int]) -> dict[str, Tensor]:
    """`starts` has each system's first atom, and then the number of all."""
    for i, each in own.items():
        if each["sigma"].dim() > 1:
            raise ValueError(f"model {i} must be of one system, got a row of sigma for each")
    types = max(1, *(len(each["sigma"]) for each in own.values()))
    has_scales = any("scale" in each for each in own.values())
    sample, systems = next(iter(own.values())), []
    for i in range(len(starts) - 1):
        each = dict(own[i]) if i in own else _idle(sample, torch.arange(starts[i], starts[i + 1]))
        if has_scales:
            each.setdefault("scale", torch.ones_like(each["sigma"]))
        for name in each.keys() & _PER_TYPE:
            each[name] = torch.nn.functional.pad(each[name], (0, types - len(each[name])))[None]
        systems.append(each | {"type_pairs": each["type_pairs"] + i * types})
    return {name: torch.cat([each[name] for each in systems]) for name in systems[0]}


def _idle(sample: dict[str, Tensor], atoms: Tensor) -> dict[str, Tensor]:
    """For a system that lacks the term. Its one type is the padding, whose ε is zero."""
    return {name: values[:0] for name, values in sample.items()} | {
        "atom_types": torch.zeros_like(atoms),
        "parents": atoms,
        "reductions": sample["reductions"].new_ones(len(atoms)),
    }
