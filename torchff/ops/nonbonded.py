"""Lennard-Jones and Coulomb in one pass.

`charges` is (N,). `sigma` and `epsilon` are (N,) and combine by the Lorentz-Berthelot rule, or both
by the geometric mean if `geometric`. Or they are (T, T) tables that `atom_types` indexes. Where an
atom's ε is zero, its gradient is given as zero: the true one, of √(εi·εj), is infinite.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .. import reference
from ._rules import load_extension, register_energy, register_forces

load_extension("nonbonded")
register_energy(
    "compute_nonbonded_energy_from_atom_pairs", reference.nonbonded_pair_energy, combines=True
)
register_energy("compute_nonbonded_energy_from_clusters", reference.nonbonded_energy)
register_energy("compute_nonbonded_exception_energy", reference.nonbonded_exception_energy)
register_forces("compute_nonbonded_forces_from_atom_pairs")


def nonbonded_pair_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    sigma: Tensor,
    epsilon: Tensor,
    charges: Tensor,
    coul_constant: float,
    cutoff: float,
    do_shift: bool,
    atom_types: Tensor | None = None,
    shifts: Tensor | None = None,
    lj_scale: float = 1.0,
    geometric: bool = False,
    offsets: Tensor | None = None,
) -> Tensor:
    """Coulomb, shifted or not, plus `lj_scale` times Lennard-Jones, over a list of pairs."""
    return torch.ops.torchff.compute_nonbonded_energy_from_atom_pairs(
        coords,
        pairs,
        box,
        sigma,
        epsilon,
        charges,
        coul_constant,
        cutoff,
        do_shift,
        atom_types,
        shifts,
        lj_scale,
        geometric,
        offsets,
    )


def nonbonded_exception_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    sigma: Tensor,
    epsilon: Tensor,
    charge_products: Tensor,
    coulomb_constant: float,
    offsets: Tensor | None = None,
) -> Tensor:
    """Coulomb plus Lennard-Jones at any distance, from (P,) parameters that each pair owns."""
    return torch.ops.torchff.compute_nonbonded_exception_energy(
        coords, pairs, box, sigma, epsilon, charge_products, coulomb_constant, offsets
    )


def nonbonded_energy(
    coords: Tensor,
    clusters: Tensor,
    box: Tensor | None,
    sigma: Tensor,
    epsilon: Tensor,
    charges: Tensor,
    coulomb_constant: float,
    cutoff: float,
    atom_types: Tensor | None = None,
    switch_distance: float | None = None,
    ewald_alpha: float | None = None,
    dielectric: float | None = None,
    geometric: bool = False,
    dispersion_alpha: float | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The fast path, over a list from `cluster_list`.

    Electrostatics is erfc(αr)/r with `ewald_alpha`, a reaction field with `dielectric`, and 1/r
    with neither. Lennard-Jones is switched off between `switch_distance` and the cutoff.

    With `dispersion_alpha`, each pair loses what `dispersion_pme_energy` holds of it, and its
    Lennard-Jones is shifted to zero at the cutoff. That needs `ewald_alpha`, and no switch or
    types.
    """
    return torch.ops.torchff.compute_nonbonded_energy_from_clusters(
        coords,
        clusters,
        box,
        sigma,
        epsilon,
        charges,
        coulomb_constant,
        cutoff,
        atom_types,
        switch_distance,
        ewald_alpha,
        dielectric,
        geometric,
        dispersion_alpha,
        offsets,
    )
