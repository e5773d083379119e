"""Dihedral angles ψ, with the IUPAC sign: cis is 0. `torsions` is (M, 4)."""

from __future__ import annotations

import torch
from torch import Tensor

from .. import reference
from ._rules import load_extension, register_energy, register_forces, register_measure

load_extension("torsion")
register_measure("compute_torsion", "compute_torsion_sum", reference.torsions)
register_energy("compute_periodic_torsion_energy", reference.periodic_torsion_energy)
register_energy("compute_harmonic_torsion_energy", reference.harmonic_torsion_energy)
register_forces("compute_periodic_torsion_forces")


def torsions(
    coords: Tensor, torsions: Tensor, box: Tensor | None = None, offsets: Tensor | None = None
) -> Tensor:
    """ψ for each row, from −π to π."""
    return torch.ops.torchff.compute_torsion(coords, torsions, box, offsets)


def periodic_torsion_energy(
    coords: Tensor,
    torsions: Tensor,
    fc: Tensor,
    per: Tensor,
    phase: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of fc·(1 + cos(per·ψ − phase)). `per` is int64."""
    return torch.ops.torchff.compute_periodic_torsion_energy(
        coords, torsions, fc, per, phase, box, offsets
    )


def harmonic_torsion_energy(
    coords: Tensor,
    torsions: Tensor,
    psi0: Tensor,
    k: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of ½·k·(ψ − psi0)², with the difference taken the short way round."""
    return torch.ops.torchff.compute_harmonic_torsion_energy(
        coords, torsions, psi0, k, box, offsets
    )
