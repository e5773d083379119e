"""Springs that tie atoms to points in space."""

import torch
from torch import Tensor, nn

from . import arrays
from .arrays import Array
from .indexing import IndexingTerm
from .systems import Interactions, Systems, sum_by_atoms


class PositionRestraints(IndexingTerm):
    """½·k·|x − position|² for each of `atoms` (M,), with `positions` (M, 3).

    `k` is one number, or one for each atom. Coordinates count as given: the box is ignored.
    """

    atoms: Tensor
    positions: nn.Parameter
    k: nn.Parameter
    _conserves_momentum = False

    def __init__(
        self, atoms: Array, positions: Array, k: Array, *, dtype: torch.dtype | None = None
    ) -> None:
        super().__init__(periodic=False)
        self.register_buffer("atoms", arrays.indices("atoms", atoms, None))
        dtype = arrays.choose_dtype(dtype, positions, k)
        self.positions = arrays.parameter("positions", positions, len(self.atoms), 3, dtype=dtype)
        self.k = arrays.parameter("k", k, len(self.atoms), dtype=dtype)
        arrays.check_sign("k", self.k, allow_zero=True)
        self._note_last_atom()
        arrays.gather_on_device(self)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        return springs(coords, self.atoms, self._displacements(coords), self.k, gradient, offsets)

    def _displacements(self, coords: Tensor) -> Tensor:
        self._check_last_atom(coords)
        if coords.dtype != self.positions.dtype:  # a script has no other check
            raise ValueError("coords must have the dtype of the restraints' positions")
        return coords.index_select(-2, self.atoms) - self.positions

    def _interactions(self, systems: Systems) -> Interactions:
        squares = self._displacements(systems.coords).square().sum(-1)
        return systems.listed(self.atoms[:, None], 0.5 * self.k * squares)

    def extra_repr(self) -> str:
        return f"{len(self.atoms)} atoms"


def springs(
    coords: Tensor, atoms: Tensor, displacements: Tensor, k: Tensor, gradient: bool,
    offsets: Tensor | None,
) -> list[Tensor]:  # fmt: skip
    """What `evaluate` gives, for atoms that are so far from their positions."""
    slopes = k.unsqueeze(-1) * displacements
    energy = sum_by_atoms(0.5 * (slopes * displacements).sum(-1), atoms, offsets)
    if not gradient:
        return [energy]
    return [energy, torch.zeros_like(coords).index_add(-2, atoms, slopes)]
