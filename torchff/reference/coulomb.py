"""Point charges in real space."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .geometry import links, select_pairs, total


def coulomb_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    charges: Tensor,
    coulomb_constant: float,
    cutoff: float,
    do_shift: bool,
    shifts: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    potential = 1 / near.distance - (1 / cutoff if do_shift else 0.0)
    return total(coulomb_constant * near.product(charges) * potential)


def ewald_exclusion_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    charges: Tensor,
    coulomb_constant: float,
    ewald_alpha: float,
) -> Tensor:
    pairs = pairs[(pairs >= 0).all(1)]
    square = ewald_alpha**2 * links(coords, pairs, box)[:, 0].square().sum(1)
    # erf(z) / z is smooth through z = 0, where a Drude particle or an extra site may sit.
    small = square < 1e-3
    z = torch.where(small, 1.0, square).sqrt()
    series = sum((-square) ** n / (math.factorial(n) * (2 * n + 1)) for n in range(5))
    ratio = torch.where(small, 2 / math.sqrt(math.pi) * series, torch.erf(z) / z)
    return total(
        -coulomb_constant * ewald_alpha * charges[pairs[:, 0]] * charges[pairs[:, 1]] * ratio
    )
