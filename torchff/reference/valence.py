"""AMOEBA's valence terms, beyond its bonds, angles and periodic torsions."""

from __future__ import annotations

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.linalg import cross

from .angle import AMOEBA_CUBIC, AMOEBA_PENTIC, AMOEBA_QUARTIC, AMOEBA_SEXTIC, anharmonic_factor
from .geometry import length, links, total
from .torsion import dihedrals


def _angle(first: Tensor, second: Tensor) -> Tensor:
    """At the atom between two links."""
    return torch.atan2(length(cross(first, second)), -(first * second).sum(-1))


def _normal_and_height(vectors: Tensor) -> tuple[Tensor, Tensor]:
    """Of the plane through atoms 1, 3 and 4, and of atom 2 above it."""
    area = cross(vectors[:, 0] + vectors[:, 1], vectors[:, 2])
    size = length(area)[:, None]
    normal = torch.where(size == 0, 0.0, area / torch.where(size == 0, 1.0, size))
    return normal, (normal * vectors[:, 0]).sum(1)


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
) -> Tensor:
    vectors = links(coords, angles, box)
    normal, height = _normal_and_height(vectors)
    lift = normal * height[:, None]
    delta = _angle(vectors[:, 0] - lift, vectors[:, 1] + lift) - theta0
    return total(k * delta**2 * anharmonic_factor(delta, cubic, quartic, pentic, sextic))


def out_of_plane_bend_energy(
    coords: Tensor,
    angles: Tensor,
    k: Tensor,
    cubic: float = AMOEBA_CUBIC,
    quartic: float = AMOEBA_QUARTIC,
    pentic: float = AMOEBA_PENTIC,
    sextic: float = AMOEBA_SEXTIC,
    box: Tensor | None = None,
) -> Tensor:
    vectors = links(coords, angles, box)
    normal, height = _normal_and_height(vectors)
    reach = length(vectors[:, 1] + vectors[:, 2] + normal * height[:, None])
    # Not abs(), which would lose the second derivatives in the plane.
    chi = torch.atan2(torch.where(height < 0, -height, height), reach)
    return total(k * chi**2 * anharmonic_factor(chi, cubic, quartic, pentic, sextic))


def _deviations(values: Tensor, k: Sequence[Tensor], rests: Sequence[Tensor]) -> Tensor:
    return (torch.stack(list(k), 1) * (values - torch.stack(list(rests), 1))).sum(1)


def stretch_bend_energy(
    coords: Tensor,
    angles: Tensor,
    k1: Tensor,
    k2: Tensor,
    b1: Tensor,
    b2: Tensor,
    theta0: Tensor,
    box: Tensor | None = None,
) -> Tensor:
    vectors = links(coords, angles, box)
    stretches = _deviations(length(vectors), (k1, k2), (b1, b2))
    return total(stretches * (_angle(vectors[:, 0], vectors[:, 1]) - theta0))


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
) -> Tensor:
    vectors = links(coords, torsions, box)
    stretches = _deviations(length(vectors), (k1, k2, k3), (b1, b2, b3))
    return total(stretches * (1 + torch.cos(per * dihedrals(*vectors.unbind(1)) - phase)))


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
) -> Tensor:
    vectors = links(coords, torsions, box)
    bends = _deviations(_angle(vectors[:, :2], vectors[:, 1:]), (k1, k2), (theta1, theta2))
    return total(bends * (1 + torch.cos(per * dihedrals(*vectors.unbind(1)) - phase)))


def pi_torsion_energy(
    coords: Tensor, torsions: Tensor, k: Tensor, box: Tensor | None = None
) -> Tensor:
    first, before, axis, after, last = links(coords, torsions, box).unbind(1)
    twist = dihedrals(cross(before + axis, first), axis, cross(axis + after, last))
    return total(2 * k * twist.sin() ** 2)


def _hermite(angles: Tensor, size: int, limit: float | None) -> tuple[Tensor, Tensor]:
    """The two knots around each angle, and for each, the weights of its value and its slope."""
    reach, cells = (math.pi, size) if limit is None else (limit, size - 1)
    width = 2 * reach / cells
    scaled = (angles + reach) / width
    cell = scaled.detach().nan_to_num().floor().clamp(0, cells - 1)
    t, u = scaled - cell, 1 + cell - scaled
    weights = [u * u * (1 + 2 * t), width * t * u * u, t * t * (1 + 2 * u), -width * t * t * u]
    knots = torch.stack([cell, cell + 1], -1).long() % size
    return knots, torch.stack(weights, -1).unflatten(-1, (2, 2))


def grid_values(
    phi: Tensor, psi: Tensor, mirrored: Tensor, maps: Tensor, energies: Tensor, limit: float | None
) -> Tensor:
    """The value of each row's grid at two angles (..., M). `energies` is (K, n·n·4)."""
    size = round(math.sqrt(energies.shape[-1] / 4))
    (rows, first), (columns, second) = (
        _hermite(torch.where(mirrored, -each, each), size, limit) for each in (phi, psi)
    )
    # By φ's knot, ψ's knot, the order of the derivative for ψ, and that for φ.
    grids = energies.reshape(len(energies), size, size, 2, 2)
    corners = grids[maps[:, None, None], rows[..., :, None], columns[..., None, :]]
    weights = first[..., :, None, None, :] * second[..., None, :, :, None]
    return (corners * weights).sum((-4, -3, -2, -1))


def torsion_torsion_energy(
    coords: Tensor,
    torsion_pairs: Tensor,
    maps: Tensor,
    energies: Tensor,
    box: Tensor | None = None,
    limit: float | None = None,
) -> Tensor:
    a, b, c, d, to_sixth = links(coords, torsion_pairs, box).unbind(1)
    mirrored = ((d + to_sixth) * cross(c, b)).sum(1) < 0
    phi, psi = dihedrals(a, b, c), dihedrals(b, c, d)
    return total(grid_values(phi, psi, mirrored, maps, energies, limit))
