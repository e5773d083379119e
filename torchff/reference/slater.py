"""Slater exchange repulsion."""

from __future__ import annotations

import torch
from torch import Tensor

from .geometry import select_pairs, total


def slater(distance: Tensor, A: Tensor, B: Tensor) -> Tensor:
    u = B * distance
    return A * (1 + u + u**2 / 3) * torch.exp(-u)


def slater_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    A: Tensor,
    B: Tensor,
    cutoff: float,
    atom_types: Tensor | None = None,
    shifts: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    return total(
        slater(near.distance, near.parameter(A, atom_types), near.parameter(B, atom_types))
    )
