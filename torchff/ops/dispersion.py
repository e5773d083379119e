"""Damped dispersion.

Parameters are (P,), one for each pair, or (T, T) tables that `atom_types` indexes.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .. import reference
from ._rules import load_extension, register_energy
from .nblist import on_clusters

load_extension("dispersion")
register_energy("compute_tang_tonnies_dispersion_energy", reference.tang_toennies_energy)
register_energy(
    "compute_tang_tonnies_dispersion_energy_from_clusters",
    on_clusters(reference.tang_toennies_energy),
)


def tang_toennies_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    c6: Tensor,
    b: Tensor,
    cutoff: float,
    atom_types: Tensor | None = None,
    shifts: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of −c6·f₆(b·r)/r⁶, with f₆(u) = 1 − exp(−u)·Σ uᵏ/k! over k = 0…6."""
    return torch.ops.torchff.compute_tang_tonnies_dispersion_energy(
        coords, pairs, box, c6, b, cutoff, atom_types, shifts, offsets
    )
