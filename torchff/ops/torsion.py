"""Dihedral angles ψ, with the IUPAC sign: cis is 0. `torsions` is (M, 4)."""

from __future__ import annotations

import torch
from torch import Tensor

from ..reference import torsion as reference
from ._rules import load_extension, register_energy, register_forces, register_measure

load_extension("torsion")
register_measure("compute_torsion", "compute_torsion_sum", reference.torsions)
register_energy("compute_periodic_torsion_energy", reference.periodic_torsion_energy)
register_energy("compute_harmonic_torsion_energy", reference.harmonic_torsion_energy)
register_energy("compute_rb_torsion_energy", reference.rb_torsion_energy)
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
    wrap: bool = True,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of ½·k·(ψ − psi0)².

    The difference is taken the short way round if `wrap`, and else as it is, with ψ in (−π, π].
    """
    return torch.ops.torchff.compute_harmonic_torsion_energy(
        coords, torsions, psi0, k, box, wrap, offsets
    )


def rb_torsion_energy(
    coords: Tensor,
    torsions: Tensor,
    c0: Tensor,
    c1: Tensor,
    c2: Tensor,
    c3: Tensor,
    c4: Tensor,
    c5: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """Ryckaert-Bellemans torsions: the sum of cₙ·cosⁿ(ψ − π), for n from 0 to 5."""
    return torch.ops.torchff.compute_rb_torsion_energy(
        coords, torsions, c0, c1, c2, c3, c4, c5, box, offsets
    )
