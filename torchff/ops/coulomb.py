"""Point charges in real space. `charges` is (N,)."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import reference
from ._rules import load_extension, register_energy

load_extension("coulomb")
register_energy("compute_coulomb_energy", reference.coulomb_energy)
register_energy("compute_ewald_exclusion_energy", reference.ewald_exclusion_energy)


def coulomb_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    charges: Tensor,
    coulomb_constant: float,
    cutoff: float,
    do_shift: bool,
    shifts: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of C·qi·qj/r. `do_shift` moves each pair's energy to zero at the cutoff."""
    return torch.ops.torchff.compute_coulomb_energy(
        coords, pairs, box, charges, coulomb_constant, cutoff, do_shift, shifts, offsets
    )


def ewald_exclusion_energy(
    coords: Tensor,
    pairs: Tensor,
    box: Tensor | None,
    charges: Tensor,
    coulomb_constant: float,
    ewald_alpha: float,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of −C·qi·qj·erf(αr)/r at any distance: it takes excluded pairs out of the mesh."""
    return torch.ops.torchff.compute_ewald_exclusion_energy(
        coords, pairs, box, charges, coulomb_constant, ewald_alpha, offsets
    )
