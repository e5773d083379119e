"""Van der Waals pairs.

Parameters are (P,), one for each pair, or (T, T) tables that `atom_types` indexes.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .. import reference
from ._rules import load_extension, register_energy
from .nblist import on_clusters

load_extension("vdw")
register_energy("compute_lennard_jones_energy", reference.lennard_jones_energy)
register_energy("compute_lennard_jones_tail_energy", reference.lennard_jones_tail_energy)
register_energy("compute_vdw_14_7_energy", reference.buffered_14_7_energy)
register_energy(
    "compute_vdw_14_7_energy_from_clusters", on_clusters(reference.buffered_14_7_energy)
)


def lennard_jones_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    sigma: Tensor,
    epsilon: Tensor,
    cutoff: float,
    atom_types: Tensor | None = None,
    shifts: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of 4ε·((σ/r)¹² − (σ/r)⁶)."""
    return torch.ops.torchff.compute_lennard_jones_energy(
        coords, pairs, box, sigma, epsilon, cutoff, atom_types, shifts, offsets
    )


def buffered_14_7_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    radius: Tensor,
    epsilon: Tensor,
    cutoff: float,
    atom_types: Tensor | None = None,
    shifts: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of ε·(1.07/(ρ + 0.07))⁷·(1.12/(ρ⁷ + 0.12) − 2), with ρ = r/radius."""
    return torch.ops.torchff.compute_vdw_14_7_energy(
        coords, pairs, box, radius, epsilon, cutoff, atom_types, shifts, offsets
    )


def lennard_jones_tail_energy(
    box: Tensor,
    sigma: Tensor,
    epsilon: Tensor,
    cutoff: float,
    atom_types: Tensor | None = None,
    switch_distance: float | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """What the cutoff and the switch remove from a uniform fluid's Lennard-Jones energy.

    Without `atom_types`, parameters are (N,) and combine by the Lorentz-Berthelot rule. As in
    OpenMM, the mean runs over the N(N + 1)/2 pairs that include each atom with itself.
    """
    return torch.ops.torchff.compute_lennard_jones_tail_energy(
        box, sigma, epsilon, cutoff, atom_types, switch_distance, offsets
    )
