"""The pairs within a term's cutoff one by one, with their distances and parameters."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from .. import ops
from ..reference.geometry import combine, length
from .systems import Interactions, Systems
from .wrappers import is_vmapped


class NearPairs(NamedTuple):
    atoms: Tensor
    systems: Tensor
    shifts: Tensor
    distance: Tensor

    def with_energies(self, energies: Tensor) -> Interactions:
        return Interactions(self.atoms, energies, self.systems, self.shifts)


def near_pairs(systems: Systems, clusters: Tensor, cutoff: float) -> NearPairs:
    coords, box, _ = systems
    if is_vmapped(coords) or is_vmapped(box):
        raise ValueError(
            "pairs cannot be listed under vmap, since each slice has its own number of them:"
            " pass frames (B, N, 3) instead"
        )
    flat, owners = coords.flatten(0, -2), systems.of_atoms().flatten()

    def distances(pairs: Tensor, shifts: Tensor) -> Tensor:
        vectors = flat[pairs[:, 1]] - flat[pairs[:, 0]]
        if box is not None:
            rows = box if box.dim() == 2 else box[owners[pairs[:, 0]]].transpose(0, 1)
            vectors = vectors + combine(shifts.to(box.dtype), rows)
        return length(vectors)

    pairs, shifts = ops.expand_cluster_list(clusters)
    with torch.no_grad():
        within = (distances(pairs, shifts) <= cutoff).nonzero()[:, 0]
    pairs, shifts = pairs[within], shifts[within]
    atoms = pairs if coords.dim() == 2 else pairs % max(coords.shape[1], 1)
    return NearPairs(atoms, owners[pairs[:, 0]], shifts, distances(pairs, shifts))


def from_atoms(values: Tensor, atoms: Tensor, systems: Tensor) -> Tensor:
    """The (P, 2) values of each pair's atoms, from (N,), or (B, N) for frames."""
    return values[atoms] if values.dim() == 1 else values[systems[:, None], atoms]


def from_table(table: Tensor, atom_types: Tensor, atoms: Tensor, systems: Tensor) -> Tensor:
    """The (P,) values of pairs, from (T, T) or (B, T, T)."""
    first, second = from_atoms(atom_types, atoms, systems).unbind(1)
    return table[first, second] if table.dim() == 2 else table[systems, first, second]
