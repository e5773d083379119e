"""The plain Ewald sum for point charges and multipoles."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from ..reference import ewald as reference
from ._rules import load_extension, register_energy

load_extension("ewald")
register_energy("compute_ewald_energy", reference.ewald_energy)
register_energy(
    "compute_multipole_ewald_energy",
    reference.multipole_ewald_energy,
    per_atom={"moments": 2},
    quadratic_in="moments",
)


def ewald_energy(
    coords: Tensor,
    box: Tensor,
    charges: Tensor,
    waves: Sequence[int],
    alpha: float,
    coulomb_constant: float = 1.0,
    offsets: Tensor | None = None,
) -> Tensor:
    """The reciprocal, self and net-charge parts of the Ewald sum, in a conducting medium.

    It sums the waves whose three indices have |n| ≤ `waves`. Each of those limits is from 0 to
    1000, and together they may give at most 2²³ waves.
    """
    return torch.ops.torchff.compute_ewald_energy(
        coords, box, charges, waves, alpha, coulomb_constant, offsets
    )


def multipole_ewald_energy(
    coords: Tensor,
    box: Tensor,
    moments: Tensor,
    waves: Sequence[int],
    alpha: float,
    coulomb_constant: float = 1.0,
    offsets: Tensor | None = None,
) -> Tensor:
    """`ewald_energy` for packed `moments` (N, K)."""
    return torch.ops.torchff.compute_multipole_ewald_energy(
        coords, box, moments, waves, alpha, coulomb_constant, offsets
    )
