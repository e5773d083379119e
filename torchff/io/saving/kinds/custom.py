"""The kinds of term that hold expressions."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ....terms import Term, arrays, custom
from ..values import FLAG, INTEGER, NUMBER, TEXT, Option, list_of, optional, row_of
from .base import Kind

# For each function, its ranges (none if it is discrete) and whether it is periodic.
_DOMAINS = list_of(row_of(list_of(row_of(NUMBER, NUMBER)), FLAG))
_PAIRS = {"num_atoms": INTEGER, "cutoff": optional(NUMBER), "skin": NUMBER}


def _kind(
    cls: type[Term],
    options: dict[str, Option],
    indices: tuple[str, ...] = ("atoms",),
    constants: tuple[str, ...] = (),
    arguments: Callable[..., dict[str, Any]] = dict,
    named: tuple[str, ...] = (),
) -> Kind:
    """`arguments` turns what the file holds into what the constructor takes."""
    options = {"periodic": optional(FLAG), **options}

    def read(term: Any) -> dict[str, Any]:
        found = {name: getattr(term, name) for name in options}
        if found.get("cutoff") == math.inf:
            found["cutoff"] = None
        if isinstance(found.get("computed_values"), dict):
            found["computed_values"] = found["computed_values"].items()
        domains = zip(term.functions.ranges, term.functions.periodic, strict=True)
        return found | {"domains": domains}

    def build(functions: dict[str, Tensor], domains: list, **given: Any) -> Term:
        if len(domains) != len(functions):
            raise ValueError(f"domains must have {len(functions)} entries, got {len(domains)}")
        tables = {
            name: custom.TabulatedFunction(values, ranges or None, periodic)
            for (name, values), (ranges, periodic) in zip(functions.items(), domains, strict=True)
        }
        return cls(**arguments(**given), functions=tables)  # type: ignore[call-arg]

    return Kind(
        cls,
        build,
        read,
        options | {"domains": _DOMAINS},
        indices,
        constants=constants,
        has_globals=True,
        named=("per_item", "functions", *named),
        derived=("formula", "computed", "stages", "exclusions"),
    )


def _centroid_arguments(
    atoms: Tensor, members: Tensor, member_groups: Tensor, weights: Tensor, **given: Any
) -> dict[str, Any]:
    members = arrays.indices("members", members, None)
    groups = arrays.indices("member_groups", member_groups, len(members), limit=len(members))
    weights = arrays.reals("weights", weights, len(members), dtype=weights.dtype)
    if (groups.diff() < 0).any():
        raise ValueError("member_groups must be sorted")
    sizes = torch.bincount(groups).tolist()
    split = {"groups": members.split(sizes), "weights": weights.split(sizes)}
    return given | {"bonds": atoms} | (split if sizes else {"groups": ()})


def _nonbonded_arguments(
    memberships: Tensor, computed_values: list, **given: Any
) -> dict[str, Any]:
    shape = (len(memberships) if memberships.dim() else 0, 2, given["num_atoms"])
    if memberships.shape != shape:
        raise ValueError(f"memberships must have shape {shape}, got {tuple(memberships.shape)}")
    memberships = arrays.indices("memberships", memberships, *shape, limit=2)
    groups = [[each.nonzero()[:, 0] for each in sets] for sets in memberships]
    return given | {"interaction_groups": groups, "computed_values": dict(computed_values)}


def _many_particle_arguments(allowed: Tensor, **given: Any) -> dict[str, Any]:
    allowed = arrays.indices("allowed", allowed, None, None, limit=2)
    if allowed.shape[1] != given["num_atoms"]:
        raise ValueError(f"allowed must have {given['num_atoms']} columns, got {allowed.shape[1]}")
    return given | {"filters": {place: row.nonzero()[:, 0] for place, row in enumerate(allowed)}}


_EXPRESSION = {"expression": TEXT}
_NONBONDED = {
    "computed_values": list_of(row_of(TEXT, TEXT)),
    "switch_distance": optional(NUMBER),
    "long_range_correction": FLAG,
}
_GB = {
    "computed_values": list_of(row_of(TEXT, TEXT, TEXT)),
    "energy_terms": list_of(row_of(TEXT, TEXT)),
}

KINDS = {
    "CustomBond": _kind(custom.CustomBond, _EXPRESSION),
    "CustomAngle": _kind(custom.CustomAngle, _EXPRESSION),
    "CustomTorsion": _kind(custom.CustomTorsion, _EXPRESSION),
    "CustomExternal": _kind(custom.CustomExternal, _EXPRESSION),
    "CustomCompoundBond": _kind(custom.CustomCompoundBond, _EXPRESSION),
    "CustomCentroidBond": _kind(
        custom.CustomCentroidBond,
        _EXPRESSION,
        ("atoms", "members", "member_groups"),
        ("weights",),
        _centroid_arguments,
    ),
    "CustomNonbonded": _kind(
        custom.CustomNonbonded,
        _EXPRESSION | _PAIRS | _NONBONDED,
        ("exclusions", "memberships"),
        arguments=_nonbonded_arguments,
    ),
    "CustomGB": _kind(custom.CustomGB, _PAIRS | _GB, ("excluded_pairs",)),
    "CustomHbond": _kind(
        custom.CustomHbond,
        _EXPRESSION | {"cutoff": optional(NUMBER)},
        ("donors", "acceptors", "excluded_pairs"),
        named=("per_acceptor",),
    ),
    "CustomManyParticle": _kind(
        custom.CustomManyParticle,
        _EXPRESSION | _PAIRS | {"size": INTEGER, "central": FLAG},
        ("exclusions", "allowed"),
        arguments=_many_particle_arguments,
    ),
}
