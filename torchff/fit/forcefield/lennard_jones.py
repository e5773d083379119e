"""A <LennardJonesForce>, whose entries OpenMM combines into tables and 1-4 pairs."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ...reference.vdw import combined
from .links import Link, Probe, Prober, Rule

_NAMES = ("sigma", "epsilon")


def link_lennard_jones(prober: Prober, plain: Probe, marked: Probe) -> dict[str, Rule]:
    """Gives the plain model a row of the tables for each atom type, where OpenMM merges some."""
    terms = {route.force: route.term for route in plain.built.routes}
    name = terms.get("CustomNonbondedForce (LennardJones)")
    if name is None or not any(s.kind.path.startswith("LennardJones") for s in prober.slots):
        return {}
    model: Any = plain.built.system.model
    data = plain.source.recorder.data
    types, index = np.unique([data.atomType[atom] for atom in data.atoms], return_inverse=True)
    generators = [
        each.source.recorder.generators["LennardJonesGenerator"] for each in (plain, marked)
    ]
    (own, fixed), (own_marked, fixed_marked) = (_read(each, types.tolist()) for each in generators)
    is_fixed = torch.from_numpy(~np.isnan(fixed[..., 0]))

    def rules(term: str, columns: slice, rows: Tensor, scale: float) -> dict[str, Rule]:
        """`rows` (..., 2) holds pairs of types."""
        first, second = rows.unbind(-1)
        of_types = prober.link(own[:, columns], own_marked[:, columns], term)
        of_pairs = prober.link(np.nan_to_num(fixed), np.nan_to_num(fixed_marked), term)
        of_pairs = Link(*(each[first, second] for each in of_pairs))
        overrides = is_fixed[first, second]
        mixed = rows[~overrides].unique()

        def rule(column: int) -> Rule:
            def compute(values: Tensor) -> Tensor:
                sigma, epsilon = of_types(values).unbind(1)
                mean = combined(sigma, epsilon, first, second, False)[column]
                chosen = torch.where(overrides, of_pairs(values)[..., column], mean)
                return chosen * scale if column else chosen

            by_type = Link(*(each[mixed, column] for each in of_types))
            by_pair = Link(*(each[..., column] for each in of_pairs))
            return Rule(compute, by_type.slots() | by_pair.slots())

        return {f"terms.{term}.{each}": rule(column) for column, each in enumerate(_NAMES)}

    every = torch.from_numpy(np.moveaxis(np.indices(is_fixed.shape), 0, -1))
    found = rules(name, slice(0, 2), every, 1.0)
    table = model.terms[name]
    table.atom_types, table.combining_rule = torch.from_numpy(index), "lorentz-berthelot"
    table.types = {key: each for key, each in table.types.items() if key not in _NAMES}
    if listed := terms.get("CustomBondForce (LennardJones14)"):
        scale = float(f"{4 * generators[0].lj14scale:g}") / 4  # as OpenMM rounds it
        found |= rules(listed, slice(2, 4), table.atom_types[model.terms[listed].atoms], scale)
    return found


def _read(generator: Any, types: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """σ, ε and their 1-4 values for each type, and σ and ε or NaN for each pair of types."""
    own = []
    for name in types:
        values, extra = generator.ljTypes.paramsForType, generator.ljTypes.extraParamsForType
        usual = [values[name][each] for each in _NAMES]
        own.append(usual + [float(extra[name].get(f"{k}14", values[name][k])) for k in _NAMES])
    fixed = [[generator.getNBFIX(a, b) or (np.nan, np.nan) for b in types] for a in types]
    return np.array(own), np.array(fixed)
