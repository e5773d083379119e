"""Dihedral angles, with the IUPAC sign."""

from __future__ import annotations

import math

import torch
from torch import Tensor

from .geometry import length, links, total


def torsions(coords: Tensor, torsions: Tensor, box: Tensor | None = None) -> Tensor:
    return dihedrals(*links(coords, torsions, box).unbind(1))


def dihedrals(first: Tensor, axis: Tensor, last: Tensor) -> Tensor:
    """From the three links of each row."""
    near, far = torch.linalg.cross(first, axis), torch.linalg.cross(axis, last)
    sine, cosine = length(axis) * (near * last).sum(1), (near * far).sum(1)
    # Three atoms in a line define no angle: call it zero, with no gradient.
    undefined = (near.square().sum(1) == 0) | (far.square().sum(1) == 0)
    return torch.atan2(torch.where(undefined, 0.0, sine), torch.where(undefined, 1.0, cosine))


_dihedrals = torsions


def periodic_torsion_energy(
    coords: Tensor,
    torsions: Tensor,
    fc: Tensor,
    per: Tensor,
    phase: Tensor,
    box: Tensor | None = None,
) -> Tensor:
    return total(fc * (1 + torch.cos(per * _dihedrals(coords, torsions, box) - phase)))


def harmonic_torsion_energy(
    coords: Tensor,
    torsions: Tensor,
    psi0: Tensor,
    k: Tensor,
    box: Tensor | None = None,
    wrap: bool = True,
) -> Tensor:
    psi = _dihedrals(coords, torsions, box)
    turns = ((psi - psi0) / math.tau).round() if wrap else -(psi <= -math.pi).to(psi.dtype)
    return total(0.5 * k * (psi - math.tau * turns - psi0) ** 2)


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
) -> Tensor:
    x = -torch.cos(_dihedrals(coords, torsions, box))
    return total(c0 + x * (c1 + x * (c2 + x * (c3 + x * (c4 + x * c5)))))
