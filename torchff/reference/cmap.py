"""Maps of energy over two dihedrals."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .geometry import total
from .pme import spline_weights
from .precision import back_to
from .torsion import torsions


def _knot_weights(angles: Tensor, size: int) -> Tensor:
    """Each knot's share of a periodic cubic spline at each angle: (..., size)."""
    eye = torch.eye(size, dtype=torch.float64, device="cpu")
    # Row k turns the knots' values into the coefficient of the B-spline that is centred on knot k.
    solver = back_to(angles, torch.linalg.inv((4 * eye + eye.roll(1, 0) + eye.roll(-1, 0)) / 6))
    scaled = angles * (size / math.tau)
    cell = scaled.detach().floor()
    knots = (cell.long()[..., None] + 2 - torch.arange(4, device=angles.device)) % size
    return (spline_weights(scaled - cell, 4)[..., None] * solver[knots]).sum(-2)


def map_values(first: Tensor, second: Tensor, maps: Tensor, energies: Tensor) -> Tensor:
    """The value of each row's map at two angles (..., M). `energies` is (K, n·n)."""
    size = round(math.sqrt(energies.shape[-1]))
    grids = energies[maps].reshape(len(maps), size, size)
    lines = (grids * _knot_weights(second, size)[..., None, :]).sum(-1)
    return (lines * _knot_weights(first, size)).sum(-1)


def cmap_energy(
    coords: Tensor, torsion_pairs: Tensor, maps: Tensor, energies: Tensor, box: Tensor | None = None
) -> Tensor:
    first, second = (torsions(coords, rows, box) for rows in torsion_pairs.split(4, 1))
    return total(map_values(first, second, maps, energies))
