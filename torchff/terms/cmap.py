"""Maps of energy over two dihedrals."""

import torch
from torch import Tensor, nn

from ..ops import torsions
from ..reference.cmap import map_values
from . import arrays
from .arrays import Array
from .bonded import BondedTerm
from .systems import Interactions, Systems


class CMAP(BondedTerm):
    """A periodic bicubic spline of two dihedrals. A row of `atoms` (M, 8) holds four for each.

    Row m reads the map `maps[m]` of `energies` (K, n, n), whose entry [i, j] is the energy where
    the first dihedral is 2π·i/n and the second is 2π·j/n. Maps of another size need another term.
    """

    maps: Tensor
    energies: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        maps: Array,
        energies: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        dtype = arrays.choose_dtype(dtype, energies)
        super().__init__(atoms, 8, periodic, dtype)
        self.energies = arrays.parameter("energies", energies, None, None, None, dtype=dtype)
        count, size, width = self.energies.shape
        if not size == width > 0:
            raise ValueError(
                f"energies must have shape (K, n, n) with K, n > 0, got {(count, size, width)}"
            )
        self.register_buffer("maps", arrays.indices("maps", maps, len(self.atoms), limit=count))
        arrays.gather_on_device(self)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        energies = self.energies.flatten(-2)
        return torch.ops.torchff.compute_cmap_energy_and_gradients(
            int(gradient), coords, self.atoms, self.maps, energies, self.own_box(box), offsets
        )

    def links(self) -> Tensor:
        """The pairs of atoms that it holds together. None joins the two dihedrals."""
        return self.atoms.reshape(-1, 4).unfold(1, 2, 1).reshape(-1, 2)

    def _interactions(self, systems: Systems) -> Interactions:
        coords, box, offsets = systems
        first, second = (
            torsions(coords, rows, self.own_box(box), offsets) for rows in self.atoms.split(4, 1)
        )
        energies = map_values(first, second, self.maps, self.energies.flatten(-2))
        return systems.listed(self.atoms, energies)

    def extra_repr(self) -> str:
        count, size, _ = self.energies.shape
        return f"{super().extra_repr()}, {count} maps of side {size}"
