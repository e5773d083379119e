"""Damped dispersion, and the correction of its Ewald sum for excluded pairs.

Parameters are (P,), one for each pair, or (T, T) tables that `atom_types` indexes.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .. import reference
from ..reference import dispersion
from ._rules import load_extension, register_energy
from .nblist import on_clusters

load_extension("dispersion")
register_energy("compute_tang_tonnies_dispersion_energy", reference.tang_toennies_energy)
register_energy(
    "compute_tang_tonnies_dispersion_energy_from_clusters",
    on_clusters(reference.tang_toennies_energy),
)
register_energy(
    "compute_dispersion_exclusion_energy", dispersion.dispersion_exclusion_energy, combines=True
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


def dispersion_exclusion_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    c6_roots: Tensor,
    alpha: float,
    offsets: Tensor | None = None,
) -> Tensor:
    """Takes excluded pairs out of `dispersion_pme_energy`, at any distance. `c6_roots` is (N,).

    It is the sum of ci·cj·(1 − exp(−x)·(1 + x + x²/2))/r⁶, with x = α²r².
    """
    return torch.ops.torchff.compute_dispersion_exclusion_energy(
        coords, pairs, box, c6_roots, alpha, offsets
    )
