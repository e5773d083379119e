"""Smooth particle-mesh Ewald for point charges, and for dispersion."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .geometry import cell_volume, combine, inverse, total
from .precision import back_to, in_float64


def spline_weights(offset: Tensor, order: int) -> Tensor:
    """The cardinal B-spline at offset, offset + 1, …, for offsets in [0, 1): (..., order)."""
    weights = torch.ones_like(offset)[..., None]
    for n in range(2, order + 1):
        x = offset[..., None] + torch.arange(n, device=offset.device)
        here, below = (torch.nn.functional.pad(weights, side) for side in ((0, 1), (1, 0)))
        weights = (x * here + (n - x) * below) / (n - 1)
    return weights


def _squared_moduli(size: int, order: int, like: Tensor) -> Tensor:
    knots = spline_weights(in_float64(like.new_zeros(())), order)
    waves, points = (torch.arange(n, device=knots.device).double() for n in (size, order))
    phases = math.tau / size * waves.outer(points)
    moduli = (phases.cos() @ knots) ** 2 + (phases.sin() @ knots) ** 2
    # Odd orders vanish at the Nyquist frequency; as in OpenMM, the neighbors' mean stands in.
    return back_to(like, torch.where(moduli < 1e-7, (moduli.roll(1) + moduli.roll(-1)) / 2, moduli))


def _outer(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return x[..., :, None, None] * y[..., None, :, None] * z[..., None, None, :]


def _spread(fractions: Tensor, charges: Tensor, mesh: Sequence[int], order: int) -> Tensor:
    sizes = torch.tensor(mesh, device=charges.device)
    scaled = fractions * sizes
    cell = scaled.detach().floor()
    wx, wy, wz = spline_weights(scaled - cell, order).unbind(1)
    points = (cell.long()[..., None] - torch.arange(order, device=charges.device)) % sizes[:, None]
    x, y, z = points.unbind(1)
    index = (x[:, :, None, None] * mesh[1] + y[:, None, :, None]) * mesh[2] + z[:, None, None, :]
    weights = _outer(charges[:, None] * wx, wy, wz)
    grid = charges.new_zeros(math.prod(mesh)).index_add(0, index.flatten(), weights.flatten())
    return grid.view(*mesh)


def _waves(
    coords: Tensor, box: Tensor, sources: Tensor, mesh: Sequence[int], order: int
) -> tuple[Tensor, Tensor]:
    """The squared length and squared structure factor of each wave. The first is m = 0."""
    reciprocal = inverse(box)
    spectrum = torch.fft.fftn(_spread(combine(coords, reciprocal), sources, mesh, order))

    axes = [(torch.arange(n, device=box.device) + n // 2) % n - n // 2 for n in mesh]
    indices = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).to(box.dtype)
    squared = combine(indices, reciprocal.T).square().sum(-1).flatten()
    moduli = _outer(*(_squared_moduli(n, order, box) for n in mesh))
    return squared, ((spectrum.real**2 + spectrum.imag**2) / moduli).flatten()


def pme_energy(
    coords: Tensor,
    box: Tensor,
    charges: Tensor,
    mesh: Sequence[int],
    alpha: float,
    order: int = 5,
    coulomb_constant: float = 1.0,
    max_spacing: float | None = None,  # only the kernels check their input
) -> Tensor:
    volume = cell_volume(box)
    squared, power = (each[1:] for each in _waves(coords, box, charges, mesh, order))
    waves = total(torch.exp(-((math.pi / alpha) ** 2) * squared) / squared * power)

    self_energy = alpha / math.sqrt(math.pi) * total(charges**2)
    background = math.pi / (2 * volume * alpha**2) * total(charges) ** 2
    return coulomb_constant * (waves / (math.tau * volume) - self_energy - background)


def dispersion_pme_energy(
    coords: Tensor,
    box: Tensor,
    c6_roots: Tensor,
    mesh: Sequence[int],
    alpha: float,
    order: int = 5,
    max_spacing: float | None = None,
) -> Tensor:
    squared, power = _waves(coords, box, c6_roots, mesh, order)
    b = math.pi / alpha * squared[1:].sqrt()
    shape = (1 - 2 * b**2) * torch.exp(-(b**2)) + 2 * math.sqrt(math.pi) * b**3 * torch.erfc(b)
    waves = (math.sqrt(math.pi) * alpha) ** 3 / 6 * (power[0] + total(shape * power[1:]))
    return alpha**6 / 12 * total(c6_roots**2) - waves / cell_volume(box)
