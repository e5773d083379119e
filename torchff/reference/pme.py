"""Smooth particle-mesh Ewald for point charges and multipoles, and for dispersion."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from .ewald import moments_along, self_energy
from .geometry import cell_volume, combine, inverse, total
from .precision import back_to, in_float64

# How often each packed moment differentiates along each axis.
_POWERS = ("000", "100", "010", "001", "200", "110", "101", "020", "011", "002")


def spline_weights(offset: Tensor, order: int, derivatives: int = 0) -> Tensor:
    """The cardinal B-spline at offset, offset + 1, …, for offsets in [0, 1): (..., order)."""
    weights = torch.ones_like(offset)[..., None]
    for n in range(2, order + 1):
        x = offset[..., None] + torch.arange(n, device=offset.device)
        here, below = (torch.nn.functional.pad(weights, side) for side in ((0, 1), (1, 0)))
        differentiates = n > order - derivatives
        weights = here - below if differentiates else (x * here + (n - x) * below) / (n - 1)
    return weights


def _least_squares_factors(waves: Tensor, order: int) -> Tensor:
    """AMOEBA's programs multiply the moduli by these, to fit the splines to each wave.

    They count 50 aliases each way. On an odd mesh, they take the highest wave for its first alias.
    """
    size = len(waves)
    own = torch.where(waves < size // 2, waves, waves - size)[1:, None] / size
    amplitudes = (own / (own + torch.arange(-50, 51, device=waves.device))) ** order
    factors = (amplitudes.square().sum(1) / amplitudes.sum(1)).square()
    return torch.cat([waves.new_ones(1), factors])


def _inverse_squared_moduli(size: int, order: int, like: Tensor, amoeba: bool) -> Tensor:
    knots = spline_weights(in_float64(like.new_zeros(())), order)
    waves, points = (torch.arange(n, device=knots.device).double() for n in (size, order))
    phases = math.tau / size * waves.outer(points)
    moduli = (phases.cos() @ knots) ** 2 + (phases.sin() @ knots) ** 2
    # Odd orders vanish at the Nyquist frequency; as in OpenMM, the neighbors' mean stands in.
    moduli = torch.where(moduli < 1e-7, (moduli.roll(1) + moduli.roll(-1)) / 2, moduli)
    return back_to(like, 1 / (moduli * _least_squares_factors(waves, order) if amoeba else moduli))


def _outer(x: Tensor, y: Tensor, z: Tensor) -> Tensor:
    return x[..., :, None, None] * y[..., None, :, None] * z[..., None, None, :]


def _spread(scaled: Tensor, moments: Tensor, mesh: Sequence[int], order: int) -> Tensor:
    """Positions and moments are along the mesh's axes, in units of its spacings."""
    sizes = torch.tensor(mesh, device=moments.device)
    cell = scaled.detach().floor()
    points = (cell.long()[..., None] - torch.arange(order, device=moments.device)) % sizes[:, None]
    x, y, z = points.unbind(1)
    index = (x[:, :, None, None] * mesh[1] + y[:, None, :, None]) * mesh[2] + z[:, None, None, :]

    powers = [[int(times) for times in each] for each in _POWERS[: moments.shape[1]]]
    splines = torch.stack(
        [spline_weights(scaled - cell, order, n) for n in range(sum(powers[-1]) + 1)]
    )
    wx, wy, wz = (splines[[each[axis] for each in powers], :, axis] for axis in range(3))
    weights = _outer(moments.T[..., None] * wx, wy, wz).sum(0)
    grid = moments.new_zeros(math.prod(mesh)).index_add(0, index.flatten(), weights.flatten())
    return grid.view(*mesh)


def _waves(
    coords: Tensor,
    box: Tensor,
    moments: Tensor,
    mesh: Sequence[int],
    order: int,
    amoeba: bool = False,
) -> tuple[Tensor, Tensor]:
    """The squared length and squared structure factor of each wave. The first is m = 0."""
    reciprocal, sizes = inverse(box), torch.tensor(mesh, device=box.device)
    scaled = (combine(coords, reciprocal) + (0.5 if amoeba else 0.0)) * sizes
    grid = _spread(scaled, moments_along(moments, reciprocal * sizes), mesh, order)
    spectrum = torch.fft.fftn(grid)

    axes = [(torch.arange(n, device=box.device) + n // 2) % n - n // 2 for n in mesh]
    indices = torch.stack(torch.meshgrid(*axes, indexing="ij"), -1).to(box.dtype)
    squared = combine(indices, reciprocal.T).square().sum(-1).flatten()
    factors = _outer(*(_inverse_squared_moduli(n, order, box, amoeba) for n in mesh))
    return squared, ((spectrum.real**2 + spectrum.imag**2) * factors).flatten()


def multipole_pme_energy(
    coords: Tensor,
    box: Tensor,
    moments: Tensor,
    mesh: Sequence[int],
    alpha: float,
    order: int = 5,
    coulomb_constant: float = 1.0,
    max_spacing: float | None = None,  # only the kernels check their input
    amoeba_mesh: bool = True,
) -> Tensor:
    volume = cell_volume(box)
    squared, power = (each[1:] for each in _waves(coords, box, moments, mesh, order, amoeba_mesh))
    waves = total(torch.exp(-((math.pi / alpha) ** 2) * squared) / squared * power)
    return coulomb_constant * (waves / (math.tau * volume) + self_energy(moments, volume, alpha))


def pme_energy(
    coords: Tensor,
    box: Tensor,
    charges: Tensor,
    mesh: Sequence[int],
    alpha: float,
    order: int = 5,
    coulomb_constant: float = 1.0,
    max_spacing: float | None = None,
) -> Tensor:
    return multipole_pme_energy(
        coords, box, charges[:, None], mesh, alpha, order, coulomb_constant, amoeba_mesh=False
    )


def dispersion_pme_energy(
    coords: Tensor,
    box: Tensor,
    c6_roots: Tensor,
    mesh: Sequence[int],
    alpha: float,
    order: int = 5,
    max_spacing: float | None = None,
) -> Tensor:
    squared, power = _waves(coords, box, c6_roots[:, None], mesh, order)
    b = math.pi / alpha * squared[1:].sqrt()
    shape = (1 - 2 * b**2) * torch.exp(-(b**2)) + 2 * math.sqrt(math.pi) * b**3 * torch.erfc(b)
    waves = (math.sqrt(math.pi) * alpha) ** 3 / 6 * (power[0] + total(shape * power[1:]))
    return alpha**6 / 12 * total(c6_roots**2) - waves / cell_volume(box)
