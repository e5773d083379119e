"""The plain Ewald sum for point charges and multipoles."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .geometry import cell_volume, combine, inverse, total
from .moments import pack_quadrupoles, unpack_moments


def moments_along(moments: Tensor, transform: Tensor) -> Tensor:
    """Packed moments in the coordinates `x @ transform`, once Q has lost its trace."""
    if moments.shape[1] == 1:
        return moments
    parts = [moments[:, :1], combine(moments[:, 1:4], transform)]
    if moments.shape[1] == 10:
        halfway = combine(unpack_moments(moments)[2], transform)
        parts.append(pack_quadrupoles(combine(halfway.mT, transform)))
    return torch.cat(parts, 1)


def self_energy(moments: Tensor, volume: Tensor, alpha: float) -> Tensor:
    """Each site's energy with itself, which the waves include, and that of the net charge."""
    squares = moments[:, 0] ** 2
    if moments.shape[1] >= 4:
        squares = squares + 2 / 3 * alpha**2 * moments[:, 1:4].square().sum(1)
    if moments.shape[1] == 10:
        squares = squares + 8 / 5 * alpha**4 * unpack_moments(moments)[2].square().sum((1, 2))
    background = math.pi / (2 * volume * alpha**2) * total(moments[:, 0]) ** 2
    return -alpha / math.sqrt(math.pi) * total(squares) - background


def multipole_ewald_energy(
    coords: Tensor,
    box: Tensor,
    moments: Tensor,
    waves: Sequence[int],
    alpha: float,
    coulomb_constant: float = 1.0,
) -> Tensor:
    reciprocal, volume = inverse(box), cell_volume(box)
    axes = [torch.arange(2 * n + 1, device=box.device) - n for n in waves]
    indices = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).flatten(0, 2).to(box.dtype)
    indices = indices[: len(indices) // 2]  # those before zero, which stand for their opposites too
    vectors = combine(indices, reciprocal.T)

    turns = combine(coords, reciprocal)
    phases = math.tau * combine(indices, (turns - turns.detach().round()).T)
    # A site's amplitude for the wave k is q + i·k·p − k·Qk.
    k, even = math.tau * vectors, moments[:, 0]
    if moments.shape[1] == 10:
        rows = unpack_moments(moments)[2].permute(1, 2, 0)
        even = even - sum(k[:, axis, None] * combine(k, rows[axis]) for axis in range(3))
    real, imaginary = even * phases.cos(), even * phases.sin()
    if moments.shape[1] >= 4:
        odd = combine(k, moments[:, 1:4].T)
        real, imaginary = real - odd * phases.sin(), imaginary + odd * phases.cos()

    power, squared = real.sum(1) ** 2 + imaginary.sum(1) ** 2, vectors.square().sum(1)
    half = total(torch.exp(-((math.pi / alpha) ** 2) * squared) / squared * power)
    return coulomb_constant * (half / (math.pi * volume) + self_energy(moments, volume, alpha))


def ewald_energy(
    coords: Tensor,
    box: Tensor,
    charges: Tensor,
    waves: Sequence[int],
    alpha: float,
    coulomb_constant: float = 1.0,
) -> Tensor:
    return multipole_ewald_energy(coords, box, charges[:, None], waves, alpha, coulomb_constant)
