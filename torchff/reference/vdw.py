"""Van der Waals pairs, and the Lennard-Jones energy beyond the cutoff."""

from __future__ import annotations

import math

import numpy as np
import torch
from torch import Tensor

from .geometry import cell_volume, safe_sqrt, select_pairs, symmetric, total
from .precision import back_to, in_float64


def lennard_jones(distance: Tensor, sigma: Tensor, epsilon: Tensor) -> Tensor:
    sixth = (sigma / distance) ** 6
    return 4 * epsilon * sixth * (sixth - 1)


def buffered_14_7(r: Tensor, radius: Tensor, epsilon: Tensor) -> Tensor:
    repulsion = (1.07 * radius / (r + 0.07 * radius)) ** 7
    attraction = 1.12 * radius**7 / (r**7 + 0.12 * radius**7) - 2
    return epsilon * repulsion * attraction


def lorentz_berthelot(
    sigma: Tensor, epsilon: Tensor, first: Tensor | int, second: Tensor | int
) -> tuple[Tensor, Tensor]:
    root = safe_sqrt(epsilon)
    return (sigma[first] + sigma[second]) / 2, root[first] * root[second]


def combined(
    sigma: Tensor, epsilon: Tensor, first: Tensor | int, second: Tensor | int, geometric: bool
) -> tuple[Tensor, Tensor]:
    """ε is the geometric mean under either rule."""
    mean, pair_epsilon = lorentz_berthelot(sigma, epsilon, first, second)
    if not geometric:
        return mean, pair_epsilon
    root = safe_sqrt(sigma)
    return root[first] * root[second], pair_epsilon


def lennard_jones_12_6_4(r: Tensor, c12: Tensor, c6: Tensor, c4: Tensor) -> Tensor:
    return (c12 / r**6 - c6) / r**6 - c4 / r**4


def switch(distance: Tensor, start: float, cutoff: float) -> Tensor:
    z = ((distance - start) / (cutoff - start)).clamp(0, 1)
    return 1 - z**3 * (10 - 15 * z + 6 * z**2)


def switched(energies: Tensor, distance: Tensor, start: float | None, cutoff: float) -> Tensor:
    return energies if start is None else energies * switch(distance, start, cutoff)


def lennard_jones_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    sigma: Tensor,
    epsilon: Tensor,
    cutoff: float,
    atom_types: Tensor | None = None,
    shifts: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    sigma, epsilon = near.parameter(sigma, atom_types), near.parameter(epsilon, atom_types)
    return total(lennard_jones(near.distance, sigma, epsilon))


def buffered_14_7_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    radius: Tensor,
    epsilon: Tensor,
    cutoff: float,
    atom_types: Tensor | None = None,
    shifts: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    radius, epsilon = near.parameter(radius, atom_types), near.parameter(epsilon, atom_types)
    return total(buffered_14_7(near.distance, radius, epsilon))


def lennard_jones_12_6_4_energy(
    coords: Tensor,
    neighbors: tuple[Tensor, Tensor],
    box: Tensor | None,
    c12: Tensor,
    c6: Tensor,
    c4: Tensor,
    cutoff: float,
    atom_types: Tensor,
    switch_distance: float | None = None,
) -> Tensor:
    """`neighbors` is the pairs and their shifts, in place of the operator's cluster list."""
    near = select_pairs(coords, neighbors[0], box, cutoff, neighbors[1])
    values = (near.parameter(symmetric(table), atom_types) for table in (c12, c6, c4))
    energies = lennard_jones_12_6_4(near.distance, *values)
    return total(switched(energies, near.distance, switch_distance, cutoff))


def switched_14_7_energy(
    coords: Tensor,
    neighbors: tuple[Tensor, Tensor],
    box: Tensor | None,
    radius: Tensor,
    epsilon: Tensor,
    cutoff: float,
    atom_types: Tensor,
    switch_distance: float | None = None,
) -> Tensor:
    near = select_pairs(coords, neighbors[0], box, cutoff, neighbors[1])
    values = (near.parameter(symmetric(table), atom_types) for table in (radius, epsilon))
    energies = buffered_14_7(near.distance, *values)
    return total(switched(energies, near.distance, switch_distance, cutoff))


def _missing_integral(power: int, cutoff: float, switch_distance: float | None) -> float:
    """The integral of r² / r^power over what the cutoff and the switch remove."""
    beyond = cutoff ** (3 - power) / (power - 3)
    if switch_distance is None:
        return beyond
    nodes, weights = map(torch.from_numpy, np.polynomial.legendre.leggauss(64))
    half_width = (cutoff - switch_distance) / 2
    r = switch_distance + half_width * (nodes + 1)
    removed = (1 - switch(r, switch_distance, cutoff)) * r ** (2 - power)
    return beyond + half_width * float(weights @ removed)


def _type_pairs(atom_types: Tensor, table: Tensor) -> Tensor:
    """The ordered pairs of atoms for each entry, with each atom's own pair counted twice."""
    counts = torch.bincount(atom_types.to(table.device), minlength=len(table)).double()
    return counts.outer(counts) + counts.diag()


def _uniform_fluid(box: Tensor, atoms: int, integral: Tensor) -> Tensor:
    return back_to(box, 2 * math.pi * atoms / (atoms + 1) * integral / cell_volume(in_float64(box)))


def lennard_jones_tail_energy(
    box: Tensor,
    sigma: Tensor,
    epsilon: Tensor,
    cutoff: float,
    atom_types: Tensor | None = None,
    switch_distance: float | None = None,
    geometric: bool = False,
) -> Tensor:
    repulsion, attraction = (_missing_integral(n, cutoff, switch_distance) for n in (12, 6))
    sigma, epsilon = in_float64(sigma), in_float64(epsilon)
    if atom_types is None:
        atoms = len(sigma)
        # (σi + σj)^n expands into sums over single atoms, so no table of all pairs is needed.
        powers = torch.stack([sigma**n for n in range(13)])
        root = safe_sqrt(epsilon)
        moments = powers @ root

        def pair_sum(n: int) -> Tensor:
            if geometric:
                return moments[n // 2] ** 2 + powers[n] @ root**2
            binomials = sigma.new_tensor([math.comb(n, k) / 2**n for k in range(n + 1)])
            return binomials @ (moments[: n + 1] * moments[: n + 1].flip(0)) + powers[n] @ root**2
    else:
        atoms = len(atom_types)
        pairs = _type_pairs(atom_types, sigma)

        def pair_sum(n: int) -> Tensor:
            return (pairs * epsilon * sigma**n).sum()

    return _uniform_fluid(box, atoms, 4 * (repulsion * pair_sum(12) - attraction * pair_sum(6)))


def lennard_jones_12_6_4_tail_energy(
    box: Tensor,
    c12: Tensor,
    c6: Tensor,
    c4: Tensor,
    cutoff: float,
    atom_types: Tensor,
    switch_distance: float | None = None,
) -> Tensor:
    repulsion, dispersion, induction = (
        _missing_integral(power, cutoff, switch_distance) * in_float64(table)
        for power, table in ((12, c12), (6, c6), (4, c4))
    )
    integrals = repulsion - dispersion - induction
    return _uniform_fluid(
        box, len(atom_types), (_type_pairs(atom_types, integrals) * integrals).sum()
    )
