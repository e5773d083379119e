"""The real-space part of an Ewald sum, or a whole direct sum, for point or Gaussian sources.

Two atoms interact through (erf(βr) − erf(αr))/r, where 1/(2β²) is the sum of their `variances`
(N,). Those may be zero, for points. Gaussians may coincide.
"""

from __future__ import annotations

import torch
from torch import Tensor

from ..reference import screened
from ._rules import load_extension, register_energy

load_extension("screened")
register_energy(
    "compute_screened_charge_energy", screened.screened_charge_energy, quadratic_in="charges"
)
register_energy(
    "compute_gaussian_multipole_energy",
    screened.gaussian_multipole_energy,
    per_atom={"moments": 2, "variances": 1},
    quadratic_in="moments",
)


def screened_charge_energy(
    coords: Tensor,
    clusters: Tensor,
    box: Tensor | None,
    charges: Tensor,
    coulomb_constant: float,
    cutoff: float,
    ewald_alpha: float = 0.0,
    variances: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """For charges, over a list from `cluster_list`."""
    return torch.ops.torchff.compute_screened_charge_energy(
        coords, clusters, box, charges, coulomb_constant, cutoff, ewald_alpha, variances, offsets
    )


def gaussian_multipole_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    moments: Tensor,
    variances: Tensor,
    coulomb_constant: float,
    cutoff: float,
    ewald_alpha: float = 0.0,
    shifts: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """For packed `moments` (N, K), over a list of pairs."""
    return torch.ops.torchff.compute_gaussian_multipole_energy(
        coords, pairs, box, moments, variances, coulomb_constant, cutoff, ewald_alpha, shifts,
        offsets,
    )  # fmt: skip
