"""Generalized Born. `neighbors` is the pairs and their shifts, in place of a cluster list."""

from __future__ import annotations

import torch
from torch import Tensor

from .geometry import select_pairs, total


def descreening(r: Tensor, radius: Tensor, scaled: Tensor, engulfed: bool) -> Tensor:
    """The integral of an atom with `radius` over a sphere of radius `scaled` at r."""
    reaches, gap = r + scaled >= radius, torch.where(r < scaled, scaled - r, r - scaled)
    lower, upper = torch.where(gap < radius, radius, gap), torch.where(reaches, r + scaled, radius)
    shells = 1 / lower - 1 / upper + (r - scaled**2 / r) * (upper**-2 - lower**-2) / 4
    integral = shells / 2 + (lower / upper).log() / (4 * r)
    if engulfed:
        integral = integral + torch.where(radius <= scaled - r, 1 / radius - 1 / lower, 0.0)
    return torch.where(reaches, integral, 0.0)


def born_integral_sum(
    coords: Tensor,
    neighbors: tuple[Tensor, Tensor],
    box: Tensor | None,
    weights: Tensor,
    radii: Tensor,
    scaled_radii: Tensor,
    cutoff: float,
    engulfed: bool = False,
    d0: Tensor | None = None,
    m0: Tensor | None = None,
    atom_types: Tensor | None = None,
    neck_reach: float = 0.68,
    neck_width: float = 0.1,
) -> Tensor:
    near = select_pairs(coords, neighbors[0], box, cutoff, neighbors[1])
    own, other = torch.cat([near.first, near.second]), torch.cat([near.second, near.first])
    r = near.distance.repeat(2)
    integrals = descreening(r, radii[own], scaled_radii[other], engulfed)
    if d0 is not None and m0 is not None and atom_types is not None:
        joined = r <= radii[own] + radii[other] + neck_reach
        entries = atom_types[own], atom_types[other]
        delta = torch.where(joined, r - d0[entries], 0.0) / neck_width
        integrals = integrals + joined * m0[entries] / (1 + delta**2 + 0.3 * delta**6)
    return total(weights[own] * integrals)


def still(
    r: Tensor,
    charge_products: Tensor,
    radius_products: Tensor,
    solute_dielectric: float,
    solvent_dielectric: float,
    kappa: float,
    shift: float,
) -> Tensor:
    """The energy of each pair, for a Coulomb constant of one."""
    f = (r**2 + radius_products * torch.exp(-(r**2) / (4 * radius_products))).sqrt()
    strength = torch.exp(-kappa * f) / solvent_dielectric - 1 / solute_dielectric
    return charge_products * strength * (1 / f - shift)


def born_pair_energy(
    coords: Tensor,
    neighbors: tuple[Tensor, Tensor],
    box: Tensor | None,
    charges: Tensor,
    born_radii: Tensor,
    coulomb_constant: float,
    cutoff: float,
    solute_dielectric: float = 1.0,
    solvent_dielectric: float = 78.5,
    kappa: float = 0.0,
    shift: float = 0.0,
) -> Tensor:
    near = select_pairs(coords, neighbors[0], box, cutoff, neighbors[1])
    medium = solute_dielectric, solvent_dielectric, kappa, shift
    energies = still(near.distance, near.product(charges), near.product(born_radii), *medium)
    return total(coulomb_constant * energies)
