"""Estimates of an Ewald sum's force error, and the splittings that meet an accuracy.

Lengths are in units of the atoms' mean spacing, and moments have unit size and random places and
directions. So one table serves every system and every unit of length.
"""

from __future__ import annotations

import functools
import math
from typing import NamedTuple

import numpy as np

from ...terms.mesh_sizes import mesh_error

ORDERS = (5, 6, 7, 8)  # at order 4, the derivatives of a field would jump

# For each rank: the force that the accuracy is relative to, which is on the low side of those in
# condensed matter; the power by which smearing lowers it; and the mean of cos² for a moment.
_TYPICAL_FORCE = (0.2, 1.2, 16.0)
_SMEARING_POWER = (1.25, 1.25, 2.25)
_ALIGNMENT = (1.0, 1 / 3, 2 / 15)

_CUTOFFS = 1.6 * 2 ** (np.arange(28) / 8)
_COARSENESS = np.geomspace(0.01, 1.2, 16)  # α times the mesh's spacing


class Splittings(NamedTuple):
    """For each of C cutoffs, the rest of a sum that is just accurate enough."""

    cutoffs: np.ndarray
    alphas: np.ndarray
    wave_numbers: np.ndarray  # the largest that a plain Ewald sum needs
    spacings: np.ndarray  # (orders, C), the widest that a mesh may have


def allowed_error(accuracy: float, rank: int, width: float) -> float:
    """The RMS error of the force between moments of a rank, with Gaussians up to this width."""
    return accuracy * _TYPICAL_FORCE[rank] / (1 + 9 * width**2) ** _SMEARING_POWER[rank]


def float32_error(width: float) -> float:
    """The relative force error from rounding. Smearing leaves a small sum of large terms."""
    return 2e-5 * (1 + 9 * width**2) ** _SMEARING_POWER[0]


@functools.lru_cache(maxsize=256)
def splittings(accuracy: float, rank: int, width: float) -> Splittings:
    # Real and reciprocal space each get half of the squared error, for every rank that is present.
    shares = [(allowed_error(accuracy, r, width) / _ALIGNMENT[r]) ** 2 / 2 for r in range(rank + 1)]

    def decay(prefactor: np.ndarray, wave_number: np.ndarray) -> np.ndarray:
        """The x for which an error of prefactor·exp(−2x²) is allowed."""
        excess = np.max([prefactor * wave_number ** (4 * r) / s for r, s in enumerate(shares)], 0)
        return np.sqrt(np.log(np.maximum(excess, 20.0)) / 2)

    # Two Gaussians must look like points at the cutoff, which bounds α·cutoff/(2·width) below.
    cutoffs, reach = _CUTOFFS.copy(), np.full_like(_CUTOFFS, 3.0)
    for _ in range(6):  # Kolafa and Perram's estimates, solved by iteration
        cutoffs = _CUTOFFS * max(1.0, 2 * width * reach[0] / _CUTOFFS[0])
        reach = decay(4 / cutoffs, 2 * reach**2 / cutoffs)
    alphas = reach / cutoffs
    wave_numbers = 2 * alphas * reach
    for _ in range(6):
        wave_numbers = 2 * alphas * decay(8 * alphas**2 / wave_numbers, wave_numbers)

    def spacing(order: int) -> np.ndarray:
        limits = [
            np.interp(np.log(s / alphas ** (1 + 4 * r)), _aliasing(order, r), np.log(_COARSENESS))
            for r, s in enumerate(shares)
        ]
        # The mesh must also hold the waves that matter, with room to spare for their errors.
        return np.minimum(np.exp(np.min(limits, 0)) / alphas, 0.9 * math.pi / wave_numbers)

    return Splittings(cutoffs, alphas, wave_numbers, np.stack([spacing(n) for n in ORDERS]))


@functools.cache
def _aliasing(order: int, rank: int) -> np.ndarray:
    """The logarithm of the squared error at α = 1, for each coarseness."""
    return np.log([mesh_error(1.0, spacing, order, rank) for spacing in _COARSENESS])
