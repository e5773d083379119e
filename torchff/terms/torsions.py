"""Torsions with a row of coefficients each."""

import torch
from torch import Tensor, nn

from . import arrays
from .arrays import Array
from .bonded import BondedTerm
from .systems import Interactions, Systems

_ALL_COEFFICIENTS = 0b11111100  # their places among the operator's arguments


class RBTorsion(BondedTerm):
    """Ryckaert-Bellemans: Σ cₙ·cosⁿ(ψ − π). `coefficients` (M, 6) holds c₀ to c₅ for each row."""

    coefficients: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        coefficients: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        dtype = arrays.choose_dtype(dtype, coefficients)
        super().__init__(atoms, 4, periodic, dtype)
        self.coefficients = arrays.parameter(
            "coefficients", coefficients, len(self.atoms), 6, dtype=dtype
        )
        arrays.gather_on_device(self)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        return self._call(int(gradient), coords, self.coefficients, self.own_box(box), offsets)

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        c = k.movedim(-1, 0).contiguous().unbind()
        return torch.ops.torchff.compute_rb_torsion_energy_and_gradients(
            wanted, coords, self.atoms, c[0], c[1], c[2], c[3], c[4], c[5], box, offsets
        )

    def _interactions(self, systems: Systems) -> Interactions:
        coords, box, offsets = systems
        for_frames = self.coefficients.expand(*coords.shape[:-2], -1, -1)
        _, *powers = self._call(_ALL_COEFFICIENTS, coords, for_frames, self.own_box(box), offsets)
        return systems.listed(self.atoms, (self.coefficients * torch.stack(powers, -1)).sum(-1))
