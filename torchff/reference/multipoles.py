"""Multipoles in real space.

Two sites interact through radial functions f₀, f₁, …, each −(1/r)·d/dr of the one before. Bare
Coulomb has fₙ = (2n − 1)!!/r²ⁿ⁺¹, and a damping family multiplies those by λ₁, λ₃, ….
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .geometry import length, select_pairs, total
from .moments import unpack_moments

ORDERS = 5  # radial functions in the energy of two quadrupoles


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1)


def radial_energy(r: Tensor, a: Tensor, b: Tensor, radial: Sequence[Tensor]) -> Tensor:
    """For each vector r from a site with the packed moments a to one with b. Radial functions that
    the ranks do not need may be left out."""
    (qa, pa, Qa), (qb, pb, Qb) = unpack_moments(a), unpack_moments(b)
    va, vb = _dot(Qa, r[..., None, :]), _dot(Qb, r[..., None, :])
    da, db, sa, sb = _dot(pa, r), _dot(pb, r), _dot(va, r), _dot(vb, r)
    products = [
        qa * qb,
        qb * da - qa * db + _dot(pa, pb),
        qa * sb + qb * sa - da * db + 2 * (_dot(pb, va) - _dot(pa, vb) + _dot(Qa, Qb).sum(-1)),
        da * sb - db * sa - 4 * _dot(va, vb),
        sa * sb,
    ]
    return torch.stack([g * f for g, f in zip(products, radial, strict=False)]).sum(0)


def bare_radial(distance: Tensor) -> list[Tensor]:
    return [math.prod(range(1, 2 * n, 2)) / distance ** (2 * n + 1) for n in range(ORDERS)]


def pair_energy(r: Tensor, a: Tensor, b: Tensor, damping: Sequence[Tensor | float]) -> Tensor:
    """`radial_energy` under the damping factors λ₁, λ₃, …."""
    bare = bare_radial(length(r))
    return radial_energy(r, a, b, [f * factor for f, factor in zip(bare, damping, strict=False)])


def smooth_radial(r: Tensor, alpha: float | Tensor) -> list[Tensor]:
    """Those of erf(αr)/r, which reciprocal space accounts for. They are Boys functions of α²r²."""
    x = alpha**2 * r.square().sum(-1)
    near = x < 1
    small, large = torch.where(near, x, 0.0), torch.where(near, 1.0, x)
    boys = math.sqrt(math.pi) / 2 * torch.erf(large.sqrt()) / large.sqrt()
    radial = []
    for n in range(ORDERS):
        series = torch.zeros_like(x)
        for k in reversed(range(20)):
            series = 1 / (math.factorial(k) * (2 * n + 2 * k + 1)) - small * series
        scale = 2 * alpha / math.sqrt(math.pi) * (2 * alpha**2) ** n
        radial.append(scale * torch.where(near, series, boys))
        boys = ((2 * n + 1) * boys - torch.exp(-large)) / (2 * large)
    return radial


def away_from_zero(distance: Tensor, scales: Tensor) -> Tensor:
    """Sites whose interaction is scaled by zero may coincide."""
    return torch.where((distance == 0) & (scales == 0), 1.0, distance)


def multipole_pair_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    moments: Tensor,
    coulomb_constant: float,
    cutoff: float,
    ewald_alpha: float = 0.0,
    scales: Tensor | None = None,
    shifts: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    scale = torch.ones_like(near.distance) if scales is None else scales[near.rows]
    bare = bare_radial(away_from_zero(near.distance, scale))
    smooth = smooth_radial(near.vector, ewald_alpha)
    radial = [scale * f - g for f, g in zip(bare, smooth, strict=True)]
    energies = radial_energy(near.vector, moments[near.first], moments[near.second], radial)
    return total(coulomb_constant * energies)
