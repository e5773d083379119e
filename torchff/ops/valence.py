"""AMOEBA's valence terms, beyond its bonds, angles and periodic torsions. Angles are in radians."""

from __future__ import annotations

import torch
from torch import Tensor

from ..reference import valence as reference
from ..reference.angle import AMOEBA_CUBIC, AMOEBA_PENTIC, AMOEBA_QUARTIC, AMOEBA_SEXTIC
from ._rules import load_extension, register_energy

load_extension("valence")
register_energy("compute_in_plane_angle_energy", reference.in_plane_angle_energy)
register_energy("compute_out_of_plane_bend_energy", reference.out_of_plane_bend_energy)
register_energy("compute_stretch_bend_energy", reference.stretch_bend_energy)
register_energy("compute_stretch_torsion_energy", reference.stretch_torsion_energy)
register_energy("compute_angle_torsion_energy", reference.angle_torsion_energy)
register_energy("compute_pi_torsion_energy", reference.pi_torsion_energy)
register_energy(
    "compute_torsion_torsion_energy", reference.torsion_torsion_energy, tables=("energies",)
)


def in_plane_angle_energy(
    coords: Tensor,
    angles: Tensor,
    theta0: Tensor,
    k: Tensor,
    cubic: float = AMOEBA_CUBIC,
    quartic: float = AMOEBA_QUARTIC,
    pentic: float = AMOEBA_PENTIC,
    sextic: float = AMOEBA_SEXTIC,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """As `amoeba_angle_energy`, with the vertex projected onto the plane of its three neighbors.

    A row of `angles` (M, 4) holds the angle, then the vertex's third neighbor.
    """
    return torch.ops.torchff.compute_in_plane_angle_energy(
        coords, angles, theta0, k, cubic, quartic, pentic, sextic, box, offsets
    )


def out_of_plane_bend_energy(
    coords: Tensor,
    angles: Tensor,
    k: Tensor,
    cubic: float = AMOEBA_CUBIC,
    quartic: float = AMOEBA_QUARTIC,
    pentic: float = AMOEBA_PENTIC,
    sextic: float = AMOEBA_SEXTIC,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of k·χ²·(1 + cubic·χ + quartic·χ² + pentic·χ³ + sextic·χ⁴).

    For a row (a, b, c, d) of `angles`, χ ≥ 0 is the angle between the bond d-b and the plane acd.
    """
    return torch.ops.torchff.compute_out_of_plane_bend_energy(
        coords, angles, k, cubic, quartic, pentic, sextic, box, offsets
    )


def stretch_bend_energy(
    coords: Tensor,
    angles: Tensor,
    k1: Tensor,
    k2: Tensor,
    b1: Tensor,
    b2: Tensor,
    theta0: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of (k1·(r₁ − b1) + k2·(r₂ − b2))·(θ − theta0), over the rows of `angles` (M, 3)."""
    return torch.ops.torchff.compute_stretch_bend_energy(
        coords, angles, k1, k2, b1, b2, theta0, box, offsets
    )


def stretch_torsion_energy(
    coords: Tensor,
    torsions: Tensor,
    k1: Tensor,
    k2: Tensor,
    k3: Tensor,
    b1: Tensor,
    b2: Tensor,
    b3: Tensor,
    per: Tensor,
    phase: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of Σ kᵢ·(rᵢ − bᵢ)·(1 + cos(per·ψ − phase)), for a torsion's three bonds."""
    return torch.ops.torchff.compute_stretch_torsion_energy(
        coords, torsions, k1, k2, k3, b1, b2, b3, per, phase, box, offsets
    )


def angle_torsion_energy(
    coords: Tensor,
    torsions: Tensor,
    k1: Tensor,
    k2: Tensor,
    theta1: Tensor,
    theta2: Tensor,
    per: Tensor,
    phase: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of Σ kᵢ·(θᵢ − thetaᵢ)·(1 + cos(per·ψ − phase)), for a torsion's two angles."""
    return torch.ops.torchff.compute_angle_torsion_energy(
        coords, torsions, k1, k2, theta1, theta2, per, phase, box, offsets
    )


def pi_torsion_energy(
    coords: Tensor,
    torsions: Tensor,
    k: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of k·(1 − cos 2φ).

    For a row (a, b, c, d, e, f) of `torsions`, φ is the dihedral about the bond c-d, between the
    normals of the planes abd and cef.
    """
    return torch.ops.torchff.compute_pi_torsion_energy(coords, torsions, k, box, offsets)


def torsion_torsion_energy(
    coords: Tensor,
    torsion_pairs: Tensor,
    maps: Tensor,
    energies: Tensor,
    box: Tensor | None = None,
    limit: float | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of bicubic patches over the two dihedrals, φ and ψ, of five atoms in a chain.

    Row m of `torsion_pairs` (M, 6) reads the grid `maps[m]` of `energies` (K, n·n·4). Each knot
    holds E, ∂E/∂φ, ∂E/∂ψ and ∂²E/∂φ∂ψ. The knots go once round the circle from −π, or else from
    −`limit` to `limit`. For a row (a, b, c, d, e, x), both dihedrals change sign where
    (x − c)·((b − c)×(d − c)) < 0, and so never if x is d.
    """
    return torch.ops.torchff.compute_torsion_torsion_energy(
        coords, torsion_pairs, maps, energies, box, limit, offsets
    )
