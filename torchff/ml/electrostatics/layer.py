"""The module that users hold."""

from __future__ import annotations

import math

from torch import Tensor, nn

from ...terms.electrostatics import COULOMB_CONSTANT
from .geometry import Fields, Geometry
from .inputs import NUMBERS, Periodic


class Electrostatics(nn.Module):
    """The Coulomb energy of charges, dipoles and quadrupoles in molecules, wires, slabs and
    crystals, by a direct sum, Ewald or PME. It has no parameters, and keeps no list between calls.

    `accuracy` is the relative RMS error of the forces. An atom's potential is
    (q − p·∇ + Q:∇∇)(1/r), so Q is ½·Σ q·r⊗r, and its trace is ignored. `widths` make the atoms
    Gaussians with those standard deviations, and `self_energy` adds each Gaussian's own energy.

    `coords` is (N, 3), with the sorted system index `batch` (N,) if it holds several, or frames
    (B, N, 3). `box` is None, (3, 3) or (B, 3, 3), and `periodic` is a bool, three, or (B, 3).
    """

    def __init__(
        self,
        accuracy: float = 1e-4,
        *,
        coulomb_constant: float = COULOMB_CONSTANT,
        self_energy: bool = False,
    ) -> None:
        super().__init__()
        if not (isinstance(accuracy, NUMBERS) and 1e-13 <= accuracy <= 0.1):
            raise ValueError(f"accuracy must be a number from 1e-13 to 0.1, got {accuracy!r}")
        if not (isinstance(coulomb_constant, NUMBERS) and math.isfinite(coulomb_constant)):
            raise ValueError(f"coulomb_constant must be a finite number, got {coulomb_constant!r}")
        self.accuracy, self.coulomb_constant = float(accuracy), float(coulomb_constant)
        self.self_energy = bool(self_energy)

    def extra_repr(self) -> str:
        return (
            f"accuracy={self.accuracy:g}, coulomb_constant={self.coulomb_constant:g},"
            f" self_energy={self.self_energy}"
        )

    def at(
        self,
        coords: Tensor,
        box: Tensor | None,
        *,
        batch: Tensor | None = None,
        systems: int | None = None,
        periodic: Periodic = True,
        widths: float | Tensor | None = None,
    ) -> Geometry:
        """For many sums at these positions, with one choice of method and one search."""
        return Geometry(
            coords,
            box,
            batch=batch,
            systems=systems,
            periodic=periodic,
            widths=widths,
            accuracy=self.accuracy,
            coulomb_constant=self.coulomb_constant,
            self_energy=self.self_energy,
        )

    def forward(
        self,
        coords: Tensor,
        box: Tensor | None,
        charges: Tensor | None,
        dipoles: Tensor | None = None,
        quadrupoles: Tensor | None = None,
        *,
        batch: Tensor | None = None,
        systems: int | None = None,
        periodic: Periodic = True,
        widths: float | Tensor | None = None,
    ) -> Tensor:
        """The energy, of shape (), or (B,) for a batch."""
        at = self.at(coords, box, batch=batch, systems=systems, periodic=periodic, widths=widths)
        return at.energy(charges, dipoles, quadrupoles)

    def fields(
        self,
        coords: Tensor,
        box: Tensor | None,
        charges: Tensor | None,
        dipoles: Tensor | None = None,
        quadrupoles: Tensor | None = None,
        *,
        batch: Tensor | None = None,
        systems: int | None = None,
        periodic: Periodic = True,
        widths: float | Tensor | None = None,
    ) -> Fields:
        """The energy, with the potential and the field at each atom."""
        at = self.at(coords, box, batch=batch, systems=systems, periodic=periodic, widths=widths)
        return at.fields(charges, dipoles, quadrupoles)
