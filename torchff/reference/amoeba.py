"""Induced dipoles in real space, with Thole's damping."""

from __future__ import annotations

import torch
from torch import Tensor

from .geometry import select_pairs, total
from .moments import dipole_moments
from .multipoles import away_from_zero, bare_radial, radial_energy, smooth_radial


def thole_damping(distance: Tensor, volume_products: Tensor, thole: Tensor) -> list[Tensor]:
    """λ₁, which no dipole needs, to λ₇. A site of no volume is not damped."""
    damped = volume_products != 0
    y = thole * distance**3 / torch.where(damped, volume_products, 1.0).sqrt()
    decay = torch.where(damped, torch.exp(-y), 0.0)
    return [1 - decay * factor for factor in (0, 1, 1 + y, 1 + y + 0.6 * y**2)]


def induced_pair_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    induced: Tensor,
    moments: Tensor | None,
    volumes: Tensor,
    thole: Tensor,
    coulomb_constant: float,
    cutoff: float,
    ewald_alpha: float = 0.0,
    scales: Tensor | None = None,
    shifts: Tensor | None = None,
    mutual: bool = True,
) -> Tensor:
    near = select_pairs(coords, pairs, box, cutoff, shifts)
    r, i, j = near.vector, near.first, near.second
    sets = [dipole_moments(each) for each in induced.split(3, -1)]
    own = r.new_ones(len(r), len(sets)) if scales is None else scales[near.rows]
    distance = away_from_zero(near.distance, own.abs().sum(1))
    damping = thole_damping(distance, near.product(volumes), torch.minimum(thole[i], thole[j]))
    damped = [f * factor for f, factor in zip(bare_radial(distance), damping, strict=False)]
    smooth = smooth_radial(r, ewald_alpha)

    def energy(a: Tensor, b: Tensor, scale: Tensor | float) -> Tensor:
        radial = [scale * f - g for f, g in zip(damped, smooth, strict=False)]
        return radial_energy(r, a[i], b[j], radial)

    energies = []
    for dipoles, others, scale in zip(sets, sets[::-1], own.unbind(1)[::-1], strict=True):
        energies.append(energy(dipoles, others, 1.0) * float(mutual))
        if moments is not None:
            energies += [energy(dipoles, moments, scale), energy(moments, dipoles, scale)]
    return total(coulomb_constant / len(sets) * torch.stack(energies))
