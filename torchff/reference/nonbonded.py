"""Lennard-Jones and Coulomb together."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .geometry import Pairs, select_pairs, symmetric, total
from .vdw import lennard_jones, lorentz_berthelot, switch


def _lennard_jones(
    near: Pairs, sigma: Tensor, epsilon: Tensor, atom_types: Tensor | None
) -> Tensor:
    if atom_types is None:
        sigma, epsilon = lorentz_berthelot(sigma, epsilon, near.first, near.second)
    else:
        sigma, epsilon = near.parameter(sigma, atom_types), near.parameter(epsilon, atom_types)
    return lennard_jones(near.distance, sigma, epsilon)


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
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    potential = 1 / near.distance - (1 / cutoff if do_shift else 0.0)
    coulomb = coul_constant * near.product(charges) * potential
    return total(coulomb + lj_scale * _lennard_jones(near, sigma, epsilon, atom_types))


def nonbonded_exception_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    sigma: Tensor,
    epsilon: Tensor,
    charge_products: Tensor,
    coul_constant: float,
) -> Tensor:
    near = select_pairs(coords, pairs, box, math.inf)
    coulomb = coul_constant * charge_products[near.rows] / near.distance
    return total(coulomb + lennard_jones(near.distance, sigma[near.rows], epsilon[near.rows]))


def nonbonded_energy(
    coords: Tensor,
    neighbors: tuple[Tensor, Tensor],
    box: Tensor | None,
    sigma: Tensor,
    epsilon: Tensor,
    charges: Tensor,
    coul_constant: float,
    cutoff: float,
    atom_types: Tensor | None = None,
    switch_distance: float | None = None,
    ewald_alpha: float | None = None,
    dielectric: float | None = None,
) -> Tensor:
    """`neighbors` is the pairs and their shifts, in place of the operator's cluster list."""
    pairs, shifts = neighbors
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    r = near.distance
    if atom_types is not None:  # a cluster list gives a pair in either order
        sigma, epsilon = symmetric(sigma), symmetric(epsilon)
    if ewald_alpha is not None:
        potential = torch.erfc(ewald_alpha * r) / r
    elif dielectric is not None:
        curvature = (1 - 1 / dielectric) / (2 + 1 / dielectric) / cutoff**3
        potential = 1 / r - 1 / cutoff + curvature * (r**2 - cutoff**2)
    else:
        potential = 1 / r
    dispersion = _lennard_jones(near, sigma, epsilon, atom_types)
    if switch_distance is not None:
        dispersion = dispersion * switch(r, switch_distance, cutoff)
    return total(coul_constant * near.product(charges) * potential + dispersion)
