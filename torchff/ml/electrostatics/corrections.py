"""The parts of the energy that take one pass over the atoms.

Each is a quadratic form in the packed moments (N, K). It is given by its gradient for them, without
the Coulomb constant, and so the energy is half the moments' product with that.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from ...reference.geometry import cell_volume
from ...reference.moments import unpack_moments

# From a value for each atom, the sum over each atom's system, shaped to broadcast with them.
Totals = Callable[[Tensor], Tensor]

# Σ (m + in)⁻⁴ over the square lattice, and 2π·η(i)², with Dedekind's η.
_LATTICE_SUM = math.gamma(0.25) ** 8 / (960 * math.pi**2)
_THETA_SLOPE = math.gamma(0.25) ** 2 / (2 * math.sqrt(math.pi))


def _six(a: Tensor) -> Tensor:
    """The entries of a⊗a that packed quadrupoles multiply."""
    return a[..., [0, 0, 0, 1, 1, 2]] * a[..., [0, 1, 2, 1, 2, 2]]


def _traceless_square(a: Tensor) -> Tensor:
    return _six(a) - a.square().sum(-1, keepdim=True) * a.new_tensor([1, 0, 0, 1, 0, 1]) / 3


def own_gaussians(moments: Tensor, widths: Tensor) -> Tensor:
    """Each Gaussian's energy in its own potential."""
    beta = 0.5 / widths[:, None]
    scale = 2 / math.sqrt(math.pi) * beta
    parts = [scale * moments[:, :1], scale * 2 / 3 * beta**2 * moments[:, 1:4]]
    if moments.shape[1] > 4:
        quadrupoles = unpack_moments(moments)[2].flatten(1)[:, [0, 1, 2, 4, 5, 8]]
        parts.append(scale * 8 / 5 * beta**4 * quadrupoles)
    return torch.cat(parts, 1)


def gaussian_background(moments: Tensor, variances: Tensor, cell: Tensor, totals: Totals) -> Tensor:
    """Real space gives the Gaussians a wave at k = 0, which a uniform background cancels."""
    charges = moments[:, 0]
    potential = variances * totals(charges) + totals(charges * variances)
    potential = math.tau / cell_volume(cell) * potential
    return torch.nn.functional.pad(potential[:, None], [0, moments.shape[1] - 1])


def slab(moments: Tensor, places: Tensor, cell: Tensor, totals: Totals) -> Tensor:
    """Takes a stack of slabs, with its background, to one slab.

    The mean over the plane of their potentials differs by −(2π/V)·(z² + L²/6), for a cell of
    height L. `places` are relative to the slab's middle.
    """
    height = cell[..., 2, :].square().sum(-1, keepdim=True).sqrt()
    normal, rank_width = cell[..., 2, :] / height, moments.shape[1]
    z = (places * normal).sum(1, keepdim=True)
    charges = moments[:, :1]
    dipole, second = charges * z, charges * z * z
    if rank_width > 1:
        along = (moments[:, 1:4] * normal).sum(1, keepdim=True)
        dipole, second = dipole + along, second + 2 * z * along
    if rank_width > 4:
        square = _traceless_square(normal)
        second = second + 2 * (moments[:, 4:] * square).sum(1, keepdim=True)
    charge, dipole, second = totals(torch.cat([charges, dipole, second], 1)).split(1, -1)
    parts = [(2 * dipole - charge * z) * z - second - charge * height**2 / 6]
    if rank_width > 1:
        parts.append(2 * (dipole - charge * z) * normal)
    if rank_width > 4:
        parts.append((-2 * charge * square).expand(len(z), 6))
    return torch.cat(parts, 1) * (math.tau / cell_volume(cell))[..., None]


@functools.cache
def _wire_couplings(degree: int) -> np.ndarray:
    """The matrix A for which Σ A[j, k]·uʲ·vᵏ is the series of ln(σ(w)/w) at w = u − v, where σ is
    Weierstrass's function for the unit square lattice."""
    series = {2: 3 * _LATTICE_SUM, 3: 0.0}  # those of ℘, whose recursion gives the rest
    for n in range(4, degree // 2 + 1):
        products = sum(series[m] * series[n - m] for m in range(2, n - 1))
        series[n] = 3 * products / ((2 * n + 1) * (n - 3))
    couplings = np.zeros((degree + 1, degree + 1))
    for power in range(4, degree + 1, 4):
        for k in range(power + 1):
            term = series[power // 2] / (power * (power - 1))
            couplings[power - k, k] = -term * math.comb(power, k) * (-1) ** k
    return couplings


def wire(moments: Tensor, places: Tensor, cell: Tensor, totals: Totals, accuracy: float) -> Tensor:
    """Takes a square array of wires, with its background, to one wire.

    With w for the complex distance across it in units of the array's side L, and c for the period,
    the mean along it of their potentials differs by (2/c)·(ln|2πη²·(c/L)·σ(w)/w| − π|w|²/2).
    """
    squares = cell.square().sum(-1)
    period, side = squares[..., 0, None].sqrt(), squares[..., 1, None].sqrt()
    along, first, second = cell.unbind(-2)
    across = torch.complex(first, second) / side**2  # the gradient of w
    w = (places * across).sum(1, keepdim=True)

    # |w| is at most 1/3, so each term of the series is 1/81 of the last.
    degree = 4 * math.ceil(math.log(1 / accuracy, 81)) + 8
    powers = [torch.ones_like(w)]
    for _ in range(degree):
        powers.append(powers[-1] * w)
    values, k = torch.cat(powers, 1), torch.arange(degree + 1, device=w.device)
    slopes = k * values.roll(1, 1)
    # What each moment multiplies: the value, gradient and curvature of wᵏ, and then of |w|².
    rank_width, square = moments.shape[1], (w * w.conj()).real
    jets, radial = [values[..., None]], [square]
    if rank_width > 1:
        jets.append(slopes[..., None] * across[..., None, :])
        radial.append(2 * (w.conj() * across).real)
    if rank_width > 4:
        jets.append((k * slopes.roll(1, 1))[..., None] * _six(across)[..., None, :])
        radial.append((-2 * _traceless_square(along / (period * side))).expand(len(w), 6))
    harmonics, radials = torch.cat(jets, 2), torch.cat(radial, 1)

    sources = totals((harmonics * moments[:, None]).sum(2))
    couplings = torch.as_tensor(_wire_couplings(degree), dtype=moments.dtype, device=w.device)
    weights = (couplings * sources[..., None, :]).sum(-1)
    series = (harmonics * weights[..., None]).sum(1).real
    charge, dipole = sources[..., :1].real, sources[..., 1:2]
    ones = harmonics[:, 0].real
    spread = totals((radials * moments).sum(1, keepdim=True))
    quadratic = charge * radials + spread * ones - 2 * (harmonics[:, 1] * dipole.conj()).real
    constant = charge * ones * torch.log(_THETA_SLOPE * period / side)
    return 2 / period * (series + constant - math.pi / 2 * quadratic)
