"""Point or Gaussian sources in real space. `neighbors` is the pairs and their shifts."""

from __future__ import annotations

import torch
from torch import Tensor

from .geometry import Pairs, select_pairs, total
from .multipoles import bare_radial, radial_energy, smooth_radial


def _energy(near: Pairs, moments: Tensor, variances: Tensor | None, alpha: float) -> Tensor:
    if variances is None:
        whole = bare_radial(near.distance)
    else:
        spread = 2 * (variances[near.first] + variances[near.second])
        points = near.distance.square() >= 60 * spread  # to within rounding
        gaussian = smooth_radial(near.vector, torch.where(points, 1.0, spread).rsqrt())
        bare = bare_radial(torch.where(points, near.distance, 1.0))
        whole = [torch.where(points, f, g) for f, g in zip(bare, gaussian, strict=True)]
    radial = [f - g for f, g in zip(whole, smooth_radial(near.vector, alpha), strict=True)]
    return total(radial_energy(near.vector, moments[near.first], moments[near.second], radial))


def screened_charge_energy(
    coords: Tensor,
    neighbors: tuple[Tensor, Tensor],
    box: Tensor | None,
    charges: Tensor,
    coulomb_constant: float,
    cutoff: float,
    ewald_alpha: float = 0.0,
    variances: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, neighbors[0], box, cutoff, neighbors[1])
    return coulomb_constant * _energy(near, charges[:, None], variances, ewald_alpha)


def gaussian_multipole_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    moments: Tensor,
    variances: Tensor,
    coulomb_constant: float,
    cutoff: float,
    ewald_alpha: float = 0.0,
    shifts: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    return coulomb_constant * _energy(near, moments, variances, ewald_alpha)
