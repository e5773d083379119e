"""Damped dispersion, and the real-space parts of its Ewald sum."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .geometry import links, select_pairs, total


def _damping_over_sixth_power(u: Tensor) -> Tensor:
    """f₆(u) / u⁶. Near zero, 1 − e^(−u)·e₆(u) cancels, so there the series' tail is summed."""
    small = u < 4
    low, high = torch.where(small, u, 1.0), torch.where(small, 4.0, u)
    tail = sum(low ** (k - 6) * (1 / math.factorial(k)) for k in range(7, 36))
    head = sum(high**k / math.factorial(k) for k in range(7))
    return torch.where(small, torch.exp(-low) * tail, (1 - torch.exp(-high) * head) / high**6)


def tang_toennies(distance: Tensor, c6: Tensor, b: Tensor) -> Tensor:
    return -c6 * b**6 * _damping_over_sixth_power(b * distance)


def tang_toennies_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    c6: Tensor,
    b: Tensor,
    cutoff: float,
    atom_types: Tensor | None = None,
    shifts: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    c6, b = near.parameter(c6, atom_types), near.parameter(b, atom_types)
    return total(tang_toennies(near.distance, c6, b))


def smooth_dispersion(squared: Tensor, alpha: float) -> Tensor:
    """The part of 1/r⁶ that the mesh holds, from r². Near zero its series is summed."""
    x = alpha**2 * squared
    small = x < 2
    low, high = torch.where(small, x, 1.0), torch.where(small, 2.0, x)
    series = torch.ones_like(low)
    for k in range(26, 3, -1):
        series = 1 + series * low / k
    far = (1 - torch.exp(-high) * (1 + high + high**2 / 2)) / high**3
    return alpha**6 * torch.where(small, torch.exp(-low) * series / 6, far)


def dispersion_exclusion_energy(
    coords: Tensor, pairs: Tensor, box: Tensor | None, c6_roots: Tensor, alpha: float
) -> Tensor:
    pairs = pairs[(pairs >= 0).all(1)]
    squared = links(coords, pairs, box)[:, 0].square().sum(1)
    return total(c6_roots[pairs[:, 0]] * c6_roots[pairs[:, 1]] * smooth_dispersion(squared, alpha))
