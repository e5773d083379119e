"""Slater exchange repulsion.

Parameters are (P,), one for each pair, or (T, T) tables that `atom_types` indexes.
"""

from __future__ import annotations

import torch
from torch import Tensor

from .. import reference
from ._rules import load_extension, register_energy
from .nblist import on_clusters

load_extension("slater")
register_energy("compute_slater_energy", reference.slater_energy)
register_energy("compute_slater_energy_from_clusters", on_clusters(reference.slater_energy))


def slater_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    A: Tensor,
    B: Tensor,
    cutoff: float,
    atom_types: Tensor | None = None,
    shifts: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of A·(1 + u + u²/3)·exp(−u), with u = B·r."""
    return torch.ops.torchff.compute_slater_energy(
        coords, pairs, box, A, B, cutoff, atom_types, shifts, offsets
    )
