"""AMOEBA's grids of energy over two adjacent dihedrals."""

import math

import torch
from torch import Tensor, nn

from ..ops import torsions
from ..reference.valence import grid_values
from . import arrays
from .arrays import Array
from .bonded import BondedTerm
from .systems import Interactions, Systems


class TorsionTorsion(BondedTerm):
    """Bicubic patches over the two dihedrals, φ and ψ, of five atoms in a chain.

    Args:
        atoms: (M, 6). For a row (a, b, c, d, e, x), both dihedrals change sign where
            (x − c)·((b − c)×(d − c)) < 0. A row whose centre is not chiral has d for x.
        maps: (M,), the grid that each row reads.
        energies: (K, n, n, 4). The knot [k, i, j] holds E, ∂E/∂φ, ∂E/∂ψ and ∂²E/∂φ∂ψ, where φ is
            at knot i and ψ at knot j.
        limit: The knots run from −limit to limit, and the outer patches go on beyond. None means
            that they go round the circle, with knot i at −π + 2π·i/n.
    """

    maps: Tensor
    energies: nn.Parameter
    limit: float | None

    def __init__(
        self,
        atoms: Array,
        maps: Array,
        energies: Array,
        *,
        limit: float | None = None,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        dtype = arrays.choose_dtype(dtype, energies)
        super().__init__(atoms, 6, periodic, dtype)
        self.limit = None if limit is None else arrays.checked_positive("limit", limit)
        self.energies = arrays.parameter("energies", energies, None, None, None, 4, dtype=dtype)
        count, size, width, _ = self.energies.shape
        fewest = 1 if limit is None else 2
        if not size == width >= fewest:
            raise ValueError(
                f"energies must have shape (K, n, n, 4) with K > 0 and n ≥ {fewest},"
                f" got {tuple(self.energies.shape)}"
            )
        self.register_buffer("maps", arrays.indices("maps", maps, len(self.atoms), limit=count))
        arrays.gather_on_device(self)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        energies, box = self.energies.flatten(-3), self.own_box(box)
        return torch.ops.torchff.compute_torsion_torsion_energy_and_gradients(
            int(gradient), coords, self.atoms, self.maps, energies, box, self.limit, offsets
        )

    def _interactions(self, systems: Systems) -> Interactions:
        coords, box, offsets = systems
        phi, psi, side = (
            torsions(coords, self.atoms[:, columns], self.own_box(box), offsets)
            for columns in ([0, 1, 2, 3], [1, 2, 3, 4], [1, 2, 3, 5])
        )
        mirrored = (side > 0) & (side < math.pi)
        values = grid_values(phi, psi, mirrored, self.maps, self.energies.flatten(-3), self.limit)
        return systems.listed(self.atoms[:, :5], values)

    def extra_repr(self) -> str:
        count, size = self.energies.shape[:2]
        return f"{super().extra_repr()}, {count} grids of side {size}"
