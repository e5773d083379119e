"""The parts of CMM, the Completely Multipolar Model."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from . import vdw
from .dispersion import tang_toennies
from .geometry import length, links, select_pairs, total
from .multipoles import bare_radial, pair_energy, radial_energy, smooth_radial

Family = Sequence[Sequence[float]]


def _exponential(order: int, *more: float) -> list[float]:
    return [*(1 / math.factorial(k) for k in range(order + 1)), *more]


# The parts of λ₁, λ₃, … that decay are e⁻ᵘ times these polynomials in u = b·r.
ONE_CENTRE = (
    [1, 1 / 2],
    _exponential(2),
    _exponential(3),
    _exponential(3, 1 / 30),
    _exponential(3, 4 / 105, 1 / 210),
)
TWO_CENTRE = (
    [1, 11 / 16, 3 / 16, 1 / 48],
    _exponential(2, 7 / 48, 1 / 48),
    _exponential(4, 1 / 144),
    _exponential(6),
    _exponential(7),
)
INDUCED_PAIR = (
    [1, 1 / 9, 1 / 11, 1 / 13, 1 / 15],
    [1, 1, 2 / 99, -9 / 143, -8 / 65, 1 / 15],
    [1, 1, 101 / 297, 2 / 297, 43 / 2145, -10 / 117, 1 / 45],
)


def damping(family: Family, u: Tensor) -> list[Tensor]:
    u = u.clamp(max=1000)  # or a polynomial would overflow where the exponential is zero
    decay, factors = torch.exp(-u), []
    for coefficients in family:
        series = torch.zeros_like(u)
        for coefficient in reversed(coefficients):
            series = series * u + coefficient
        factors.append(decay * series)
    return factors


def switch(distance: Tensor, cutoff: float, width: float) -> Tensor:
    if width == 0 or cutoff == math.inf:
        return torch.ones_like(distance)
    return vdw.switch(distance, cutoff - width, cutoff)


def lengths(coords: Tensor, pairs: Tensor, box: Tensor | None = None) -> Tensor:
    return length(links(coords, pairs, box)[:, 0])


def bond_energy(
    coords: Tensor,
    pairs: Tensor,
    req_0: Tensor,
    kb_0: Tensor,
    D: Tensor,
    dipole_deriv_1: Tensor,
    dipole_deriv_2: Tensor,
    field_x: Tensor,
    field_y: Tensor,
    field_z: Tensor,
    box: Tensor | None = None,
) -> Tensor:
    vectors = links(coords, pairs, box)[:, 0]
    distance = length(vectors)
    along = (torch.stack([field_x, field_y, field_z], -1) * vectors).sum(-1) / distance
    softened = kb_0 - along * dipole_deriv_2
    shift = along * dipole_deriv_1 / softened
    k = softened - 3 * kb_0 * torch.sqrt(kb_0 / (2 * D)) * shift
    k = torch.where(k < 0.4 * kb_0, 0.4 * kb_0, k)
    return total(D * torch.expm1(-torch.sqrt(k / (2 * D)) * (distance - req_0 - shift)) ** 2)


def angle_energy(
    coords: Tensor,
    angles: Tensor,
    theta_0: Tensor,
    k_theta: Tensor,
    r_eq_1: Tensor,
    r_eq_2: Tensor,
    k_bb: Tensor,
    k_ba_1: Tensor,
    k_ba_2: Tensor,
    ene_coupling_min: float,
    box: Tensor | None = None,
) -> Tensor:
    first, second = links(coords, angles, box).unbind(1)
    bend = -(first * second).sum(-1) / (length(first) * length(second)) - theta_0.cos()
    one, two = length(first) - r_eq_1, length(second) - r_eq_2
    couplings = torch.stack([k_bb * one * two, k_ba_1 * one * bend, k_ba_2 * two * bend])
    return total(0.5 * k_theta * bend**2 + couplings.clamp(min=ene_coupling_min).sum(0))


def overlap_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    moments: Tensor,
    partners: Tensor | None,
    b: Tensor,
    cutoff: float,
    switch_width: float,
    shifts: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    factors = damping(TWO_CENTRE, b[near.rows] * near.distance)
    ends = [(moments, moments)] if partners is None else [(moments, partners), (partners, moments)]
    energies = [pair_energy(near.vector, x[near.first], y[near.second], factors) for x, y in ends]
    return total(switch(near.distance, cutoff, switch_width) * torch.stack(energies))


def penetration_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    shells: Tensor,
    probes: Tensor,
    cores: Tensor,
    b: Tensor,
    cutoff: float,
    switch_width: float,
    shifts: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    fade = switch(near.distance, cutoff, switch_width)

    def one_way(own: Tensor, other: Tensor, vector: Tensor) -> Tensor:
        points = probes[other] + torch.nn.functional.pad((fade * cores[other])[:, None], [0, 3])
        factors = damping(ONE_CENTRE[:4], b[own] * near.distance)
        return pair_energy(vector, shells[own], points, factors)

    there = one_way(near.first, near.second, near.vector)
    return total(there + one_way(near.second, near.first, -near.vector))


def induced_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    induced: Tensor,
    b: Tensor,
    cutoff: float,
    damping_cutoff: float,
    ewald_alpha: float,
    shifts: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    damps = near.distance <= damping_cutoff
    factors = damping(INDUCED_PAIR, b[near.rows] * near.distance)
    parts = bare_radial(near.distance), factors, smooth_radial(near.vector, ewald_alpha)
    radial = [bare * (1 - damps * own) - smooth for bare, own, smooth in zip(*parts, strict=False)]
    return total(radial_energy(near.vector, induced[near.first], induced[near.second], radial))


def transfer_sum(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    weights: Tensor,
    donors: Tensor,
    acceptors: Tensor,
    b: Tensor,
    eps: Tensor,
    cutoff: float,
    switch_width: float,
    shifts: Tensor | None = None,
) -> Tensor:
    rows, i, j, distance, _ = select_pairs(coords, pairs, box, cutoff, shifts)
    overlap = damping(TWO_CENTRE[:1], b[rows] * distance)[0] / distance
    moved = eps[rows] * (donors[j] * acceptors[i] - donors[i] * acceptors[j]) * overlap
    return total(switch(distance, cutoff, switch_width) * moved * (weights[j] - weights[i]))


def dispersion_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    c6: Tensor,
    b: Tensor,
    cutoff: float,
    switch_width: float,
    shifts: Tensor | None = None,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    energies = tang_toennies(near.distance, c6[near.rows], b[near.rows])
    return total(switch(near.distance, cutoff, switch_width) * energies)
