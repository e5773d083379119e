"""Lennard-Jones and Coulomb together."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .dispersion import smooth_dispersion
from .geometry import Pairs, safe_sqrt, select_pairs, symmetric, total
from .vdw import combined, lennard_jones, switched


def _combined(
    near: Pairs, sigma: Tensor, epsilon: Tensor, atom_types: Tensor | None, geometric: bool
) -> tuple[Tensor, Tensor]:
    if atom_types is None:
        return combined(sigma, epsilon, near.first, near.second, geometric)
    return near.parameter(sigma, atom_types), near.parameter(epsilon, atom_types)


def c6_roots(sigma: Tensor, epsilon: Tensor) -> Tensor:
    """Two atoms' product is 4ε·σ⁶ under the geometric rule."""
    return 2 * safe_sqrt(epsilon) * sigma**3


def dispersion_mesh_correction(
    r: Tensor, sigma: Tensor, epsilon: Tensor, c6: Tensor, cutoff: float, alpha: float
) -> Tensor:
    """Under LJPME, takes the mesh's part out of a pair, and shifts it to zero at the cutoff."""
    edge = r.new_tensor(cutoff)
    held = smooth_dispersion(r**2, alpha) - smooth_dispersion(edge**2, alpha)
    return c6 * held - lennard_jones(edge, sigma, epsilon)


def nonbonded_pairs(
    r: Tensor,
    sigma: Tensor,
    epsilon: Tensor,
    strength: Tensor,
    cutoff: float,
    switch_distance: float | None,
    ewald_alpha: float | None,
    dielectric: float | None,
) -> Tensor:
    """The energy of each pair. `strength` is the Coulomb constant times both charges."""
    if ewald_alpha is not None:
        potential = torch.erfc(ewald_alpha * r) / r
    elif dielectric is not None:
        curvature = (1 - 1 / dielectric) / (2 + 1 / dielectric) / cutoff**3
        potential = 1 / r - 1 / cutoff + curvature * (r**2 - cutoff**2)
    else:
        potential = 1 / r
    dispersion = switched(lennard_jones(r, sigma, epsilon), r, switch_distance, cutoff)
    return strength * potential + dispersion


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
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    potential = 1 / near.distance - (1 / cutoff if do_shift else 0.0)
    coulomb = coul_constant * near.product(charges) * potential
    dispersion = lennard_jones(
        near.distance, *_combined(near, sigma, epsilon, atom_types, geometric)
    )
    return total(coulomb + lj_scale * dispersion)


def nonbonded_exception_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    sigma: Tensor,
    epsilon: Tensor,
    charge_products: Tensor,
    coulomb_constant: float,
) -> Tensor:
    near = select_pairs(coords, pairs, box, math.inf)
    coulomb = coulomb_constant * charge_products[near.rows] / near.distance
    return total(coulomb + lennard_jones(near.distance, sigma[near.rows], epsilon[near.rows]))


def nonbonded_energy(
    coords: Tensor,
    neighbors: tuple[Tensor, Tensor],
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
) -> Tensor:
    """`neighbors` is the pairs and their shifts, in place of the operator's cluster list."""
    pairs, shifts = neighbors
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    if atom_types is not None:  # a cluster list gives a pair in either order
        sigma, epsilon = symmetric(sigma), symmetric(epsilon)
    pair_sigma, pair_epsilon = _combined(near, sigma, epsilon, atom_types, geometric)
    strength = coulomb_constant * near.product(charges)
    options = cutoff, switch_distance, ewald_alpha, dielectric
    energies = nonbonded_pairs(near.distance, pair_sigma, pair_epsilon, strength, *options)
    if dispersion_alpha is not None:
        c6 = near.product(c6_roots(sigma, epsilon))
        energies = energies + dispersion_mesh_correction(
            near.distance, pair_sigma, pair_epsilon, c6, cutoff, dispersion_alpha
        )
    return total(energies)
