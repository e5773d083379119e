"""Van der Waals pairs.

Parameters are (P,), one for each pair, or (T, T) tables that `atom_types` indexes.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .. import reference
from ..reference import vdw
from ._rules import load_extension, register_energy

load_extension("vdw")
register_energy("compute_lennard_jones_energy", reference.lennard_jones_energy)
register_energy("compute_lennard_jones_tail_energy", reference.lennard_jones_tail_energy)
register_energy("compute_vdw_14_7_energy", reference.buffered_14_7_energy)
register_energy("compute_vdw_14_7_energy_from_clusters", vdw.switched_14_7_energy)
register_energy(
    "compute_lennard_jones_12_6_4_energy_from_clusters", vdw.lennard_jones_12_6_4_energy
)
register_energy("compute_lennard_jones_12_6_4_tail_energy", vdw.lennard_jones_12_6_4_tail_energy)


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
    geometric: bool = False,
    offsets: Tensor | None = None,
) -> Tensor:
    """What the cutoff and the switch remove from a uniform fluid's Lennard-Jones energy.

    Without `atom_types`, parameters are (N,) and combine by the Lorentz-Berthelot rule, or the
    `geometric` one. As in OpenMM, the mean runs over the N(N + 1)/2 pairs that include each atom
    with itself.
    """
    return torch.ops.torchff.compute_lennard_jones_tail_energy(
        box, sigma, epsilon, cutoff, atom_types, switch_distance, geometric, offsets
    )


def lennard_jones_12_6_4_energy(
    coords: Tensor,
    clusters: Tensor,
    box: Tensor | None,
    c12: Tensor,
    c6: Tensor,
    c4: Tensor,
    cutoff: float,
    atom_types: Tensor,
    switch_distance: float | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of c12/r¹² − c6/r⁶ − c4/r⁴ from tables, over a list from `cluster_list`."""
    return torch.ops.torchff.compute_lennard_jones_12_6_4_energy_from_clusters(
        coords, clusters, box, c12, c6, c4, cutoff, atom_types, switch_distance, offsets
    )


def lennard_jones_12_6_4_tail_energy(
    box: Tensor,
    c12: Tensor,
    c6: Tensor,
    c4: Tensor,
    cutoff: float,
    atom_types: Tensor,
    switch_distance: float | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """`lennard_jones_tail_energy` for the 12-6-4 form."""
    return torch.ops.torchff.compute_lennard_jones_12_6_4_tail_energy(
        box, c12, c6, c4, cutoff, atom_types, switch_distance, offsets
    )
