"""Maps of energy over two dihedrals. `torsion_pairs` is (M, 8): four atoms for each."""

from __future__ import annotations

import torch
from torch import Tensor

from ..reference import cmap as reference
from ._rules import load_extension, register_energy

load_extension("torsion")
register_energy("compute_cmap_energy", reference.cmap_energy, tables=("energies",))


def cmap_energy(
    coords: Tensor,
    torsion_pairs: Tensor,
    maps: Tensor,
    energies: Tensor,
    box: Tensor | None = None,
    offsets: Tensor | None = None,
) -> Tensor:
    """The sum of periodic bicubic splines through the maps `energies` (K, n·n).

    Row m reads the map `maps[m]`, which is int64. A map's entry i·n + j is the energy where the
    first dihedral is 2π·i/n and the second is 2π·j/n.
    """
    return torch.ops.torchff.compute_cmap_energy(
        coords, torsion_pairs, maps, energies, box, offsets
    )
