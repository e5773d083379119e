"""Smooth particle-mesh Ewald for point charges and multipoles, and for dispersion."""

from __future__ import annotations

from collections.abc import Sequence

import torch
from torch import Tensor

from .. import reference
from ..reference import pme
from ._rules import load_extension, register_energy

load_extension("pme")
register_energy("compute_pme_energy", reference.pme_energy)
register_energy(
    "compute_multipole_pme_energy",
    pme.multipole_pme_energy,
    per_atom={"moments": 2},
    quadratic_in="moments",
)
register_energy("compute_dispersion_pme_energy", pme.dispersion_pme_energy)


def pme_energy(
    coords: Tensor,
    box: Tensor,
    charges: Tensor,
    mesh: Sequence[int],
    alpha: float,
    order: int = 5,
    coulomb_constant: float = 1.0,
    max_spacing: float | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The reciprocal, self and net-charge parts of the Ewald sum, in a conducting medium.

    `mesh` is the number of points along each lattice vector, and `order` is from 4 to 8. With
    `max_spacing`, a box for which the mesh is coarser than that is refused.
    """
    return torch.ops.torchff.compute_pme_energy(
        coords, box, charges, mesh, alpha, order, coulomb_constant, max_spacing, offsets
    )


def multipole_pme_energy(
    coords: Tensor,
    box: Tensor,
    moments: Tensor,
    mesh: Sequence[int],
    alpha: float,
    order: int = 5,
    coulomb_constant: float = 1.0,
    max_spacing: float | None = None,
    amoeba_mesh: bool = True,
    offsets: Tensor | None = None,
) -> Tensor:
    """`pme_energy` for packed `moments` (N, K). Quadrupoles need an order of at least 5.

    With `amoeba_mesh`, the mesh has the origin and the wave factors of OpenMM's AMOEBA. Without
    it, it is that of `pme_energy`. Both converge to the same sum.
    """
    return torch.ops.torchff.compute_multipole_pme_energy(
        coords,
        box,
        moments,
        mesh,
        alpha,
        order,
        coulomb_constant,
        max_spacing,
        amoeba_mesh,
        offsets,
    )


def dispersion_pme_energy(
    coords: Tensor,
    box: Tensor,
    c6_roots: Tensor,
    mesh: Sequence[int],
    alpha: float,
    order: int = 5,
    max_spacing: float | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The reciprocal and self parts of the Ewald sum of −ci·cj/r⁶, where c is `c6_roots` (N,).

    The wave m = 0 is included. The other arguments are those of `pme_energy`.
    """
    return torch.ops.torchff.compute_dispersion_pme_energy(
        coords, box, c6_roots, mesh, alpha, order, max_spacing, offsets
    )
