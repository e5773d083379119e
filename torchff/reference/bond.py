"""Bond stretching."""

from __future__ import annotations

import torch
from torch import Tensor

from .geometry import length, links, total


def _stretch(coords: Tensor, pairs: Tensor, b0: Tensor, box: Tensor | None) -> Tensor:
    return length(links(coords, pairs, box)[:, 0]) - b0


def harmonic_bond_energy(
    coords: Tensor, pairs: Tensor, b0: Tensor, k: Tensor, box: Tensor | None = None
) -> Tensor:
    return total(0.5 * k * _stretch(coords, pairs, b0, box) ** 2)


def amoeba_bond_energy(
    coords: Tensor,
    pairs: Tensor,
    b0: Tensor,
    k: Tensor,
    cubic: float = -2.55,
    quartic: float = 3.793125,
    box: Tensor | None = None,
) -> Tensor:
    stretch = _stretch(coords, pairs, b0, box)
    return total(k * stretch**2 * (1 + cubic * stretch + quartic * stretch**2))


def morse_bond_energy(
    coords: Tensor, pairs: Tensor, b0: Tensor, k: Tensor, d: Tensor, box: Tensor | None = None
) -> Tensor:
    beta = torch.sqrt(k / (2 * d))
    return total(d * torch.expm1(-beta * _stretch(coords, pairs, b0, box)) ** 2)
