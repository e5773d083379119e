"""The pairs within a term's cutoff one by one, with their distances and parameters."""

from __future__ import annotations

from typing import NamedTuple

from torch import Tensor

from .. import ops
from ..reference.geometry import combine, length
from .systems import Interactions, Systems


class NearPairs(NamedTuple):
    atoms: Tensor
    systems: Tensor
    shifts: Tensor
    distance: Tensor

    def with_energies(self, energies: Tensor) -> Interactions:
        return Interactions(self.atoms, energies, self.systems, self.shifts)


def near_pairs(systems: Systems, clusters: Tensor, cutoff: float) -> NearPairs:
    coords, box, offsets = systems
    pairs, shifts = ops.pairs_within(coords, box, clusters, cutoff, offsets, always_shifts=True)
    flat, owners = coords.flatten(0, -2), systems.of_atoms().flatten()[pairs[:, 0]]
    vectors = flat[pairs[:, 1]] - flat[pairs[:, 0]]
    if box is not None:
        rows = box if box.dim() == 2 else box[owners].transpose(0, 1)
        vectors = vectors + combine(shifts.to(box.dtype), rows)
    distances = length(vectors)
    within = (distances <= cutoff).nonzero()[:, 0]  # the search may over-reach by its rounding
    atoms = pairs if coords.dim() == 2 else pairs % max(coords.shape[1], 1)
    return NearPairs(atoms[within], owners[within], shifts[within], distances[within])


def from_atoms(values: Tensor, atoms: Tensor, systems: Tensor) -> Tensor:
    """The (P, 2) values of each pair's atoms, from (N,), or (B, N) for frames."""
    return values[atoms] if values.dim() == 1 else values[systems[:, None], atoms]


def from_table(table: Tensor, atom_types: Tensor, atoms: Tensor, systems: Tensor) -> Tensor:
    """The (P,) values of pairs, from (T, T) or (B, T, T)."""
    first, second = from_atoms(atom_types, atoms, systems).unbind(1)
    return table[first, second] if table.dim() == 2 else table[systems, first, second]
