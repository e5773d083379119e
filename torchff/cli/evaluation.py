"""Evaluates one frame, and explains a result that is not finite."""

from __future__ import annotations

import math
from typing import Any, cast

import torch
from torch import Tensor

from .. import ops
from ..io import MolecularSystem
from ..io.labels import describe_atom
from ..terms import Term

_OVERLAP = 0.02  # nm, well below any bond
_MOST_ATOMS_NAMED = 4


def evaluate(system: MolecularSystem) -> tuple[dict[str, float], Tensor]:
    """The energy of each term, with the digits of its float64 sum, and the forces on the CPU."""
    model, coords, box, _ = system
    energies, forces = {}, torch.zeros_like(coords)
    with torch.no_grad():
        if (sites := model.virtual_sites) is not None:
            coords, shifts = sites(coords, box, None)
            system = system._replace(coords=coords)
        for name, term in model.terms.items():
            energy, gradient = cast(Term, term).evaluate(coords, box, True)
            ops.check_device(coords.device)
            energies[name] = float(energy)
            if not (math.isfinite(energies[name]) and gradient.isfinite().all()):
                what = "force" if math.isfinite(energies[name]) else "energy"
                raise ValueError(f"the {name} {what} is not finite: {_cause(system, gradient)}")
            forces -= gradient
        if sites is not None:
            forces = sites.spread(coords, shifts, forces, box, None) + 0.0  # and not -0
    return energies, forces.cpu()


def _cause(system: MolecularSystem, gradient: Tensor) -> str:
    _, coords, box, topology = system
    suspects = ~gradient.isfinite().all(1)
    pairs, shifts = ops.neighbor_list(coords, box, _OVERLAP)
    if (sites := system.model.virtual_sites) is not None:  # they lie close to their parents
        apart = (coords[pairs[:, 0]] - coords[pairs[:, 1]]).norm(dim=1) > 0
        is_overlap = ~(apart & torch.isin(pairs, sites.atoms).any(1))
        pairs, shifts = pairs[is_overlap], shifts[is_overlap]
    if suspects.any():
        involved = suspects[pairs].all(1)
        pairs, shifts = pairs[involved], shifts[involved]
    if not len(pairs):
        atoms = suspects.nonzero()[:_MOST_ATOMS_NAMED, 0].tolist()
        return f"look at {', '.join(_describe(topology, atoms)) or 'its parameters'}"
    vectors = coords[pairs[:, 1]] - coords[pairs[:, 0]]
    if box is not None:
        vectors += shifts.to(box.dtype) @ box
    distance, closest = vectors.norm(dim=1).min(0)
    first, second = _describe(topology, sorted(pairs[closest].tolist()))
    others = f", one of {len(pairs)} overlapping pairs" if len(pairs) > 1 else ""
    return f"{first} and {second} are {float(distance):.2g} nm apart{others}"


def _describe(topology: Any | None, indices: list[int]) -> list[str]:
    if topology is None:
        return [f"atom {index}" for index in indices]
    atoms = list(topology.atoms())
    return [describe_atom(atoms[index]) for index in indices]
