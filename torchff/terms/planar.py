"""AMOEBA's terms for atoms with three neighbors, which keep them near a plane."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from ..reference.angle import AMOEBA_CUBIC, AMOEBA_PENTIC, AMOEBA_QUARTIC, AMOEBA_SEXTIC
from .arrays import Array
from .bonded import BondedTerm


class InPlaneAngle(BondedTerm):
    """As `AmoebaAngle`, with the vertex projected onto the plane of its three neighbors.

    A row of `atoms` (M, 4) holds the angle, then the vertex's third neighbor.
    """

    theta0: nn.Parameter
    k: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        theta0: Array,
        k: Array,
        cubic: float = AMOEBA_CUBIC,
        quartic: float = AMOEBA_QUARTIC,
        pentic: float = AMOEBA_PENTIC,
        sextic: float = AMOEBA_SEXTIC,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 4, periodic, dtype, theta0=theta0, k=k)
        self.anharmonicity = (float(cubic), float(quartic), float(pentic), float(sextic))

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        cubic, quartic, pentic, sextic = self.anharmonicity
        return torch.ops.torchff.compute_in_plane_angle_energy_and_gradients(
            wanted, coords, self.atoms, self.theta0, k, cubic, quartic, pentic, sextic, box, offsets
        )


class OutOfPlaneBend(BondedTerm):
    """k·χ²·(1 + cubic·χ + quartic·χ² + pentic·χ³ + sextic·χ⁴), with Allinger's angle χ ≥ 0.

    For a row (a, b, c, d) of `atoms`, χ is the angle between the bond d-b and the plane acd.
    """

    k: nn.Parameter
    _scales: ClassVar[dict[str, int]] = {"k": 2}

    def __init__(
        self,
        atoms: Array,
        k: Array,
        cubic: float = AMOEBA_CUBIC,
        quartic: float = AMOEBA_QUARTIC,
        pentic: float = AMOEBA_PENTIC,
        sextic: float = AMOEBA_SEXTIC,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 4, periodic, dtype, k=k)
        self.anharmonicity = (float(cubic), float(quartic), float(pentic), float(sextic))

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        cubic, quartic, pentic, sextic = self.anharmonicity
        return torch.ops.torchff.compute_out_of_plane_bend_energy_and_gradients(
            wanted, coords, self.atoms, k, cubic, quartic, pentic, sextic, box, offsets
        )


class PiTorsion(BondedTerm):
    """k·(1 − cos 2φ), where φ is the twist of the orbitals about a bond.

    In a row (a, b, c, d, e, f) of `atoms`, the bond is c-d. The other neighbors of c are a and b,
    and those of d are e and f. The orbitals are the normals of the planes abd and cef.
    """

    k: nn.Parameter
    _scales: ClassVar[dict[str, int]] = {"k": 2}

    def __init__(
        self,
        atoms: Array,
        k: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 6, periodic, dtype, k=k)

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_pi_torsion_energy_and_gradients(
            wanted, coords, self.atoms, k, box, offsets
        )
