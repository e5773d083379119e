"""AMOEBA's terms that couple the bonds or angles along a row to its angle or dihedral."""

from typing import ClassVar

import torch
from torch import Tensor, nn

from . import arrays
from .arrays import Array
from .bonded import BondedTerm
from .systems import Interactions, Systems


class Coupling(BondedTerm):
    """Its energy is linear in several force constants, one for each coupled bond or angle."""

    k1: nn.Parameter
    k2: nn.Parameter
    _scales: ClassVar[dict[str, int]] = {"k1": 2, "k2": 3}

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        return self._couple(int(gradient), coords, self._constants(), self.own_box(box), offsets)

    def _constants(self) -> list[Tensor]:
        return [self.k1, self.k2]

    def _couple(
        self,
        wanted: int,
        coords: Tensor,
        k: list[Tensor],
        box: Tensor | None,
        offsets: Tensor | None,
    ) -> list[Tensor]:
        raise NotImplementedError

    def _interactions(self, systems: Systems) -> Interactions:
        coords, box, offsets = systems
        wanted = sum(1 << place for place in self._scales.values())
        k = [systems.for_frames(each) for each in self._constants()]
        _, *slopes = self._couple(wanted, coords, k, self.own_box(box), offsets)
        return systems.listed(self.atoms, (torch.stack(k) * torch.stack(slopes)).sum(0))


class StretchBend(Coupling):
    """(k1·(r₁ − b1) + k2·(r₂ − b2))·(θ − theta0), for the two bonds of an angle."""

    b1: nn.Parameter
    b2: nn.Parameter
    theta0: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        k1: Array,
        k2: Array,
        b1: Array,
        b2: Array,
        theta0: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 3, periodic, dtype, k1=k1, k2=k2, b1=b1, b2=b2, theta0=theta0)

    def _couple(
        self,
        wanted: int,
        coords: Tensor,
        k: list[Tensor],
        box: Tensor | None,
        offsets: Tensor | None,
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_stretch_bend_energy_and_gradients(
            wanted, coords, self.atoms, k[0], k[1], self.b1, self.b2, self.theta0, box, offsets
        )


class TorsionCoupling(Coupling):
    """A periodic torsion whose amplitude varies. A row holds one periodicity."""

    phase: nn.Parameter
    periodicity: Tensor

    def __init__(
        self,
        atoms: Array,
        periodicity: Array,
        periodic: bool | None,
        dtype: torch.dtype | None,
        **parameters: Array,
    ) -> None:
        super().__init__(atoms, 4, periodic, dtype, **parameters)
        self.register_buffer(
            "periodicity", arrays.integers("periodicity", periodicity, len(self.atoms))
        )
        arrays.gather_on_device(self)


class StretchTorsion(TorsionCoupling):
    """Σ kᵢ·(rᵢ − bᵢ)·(1 + cos(periodicity·ψ − phase)), for the three bonds of a torsion."""

    k3: nn.Parameter
    b1: nn.Parameter
    b2: nn.Parameter
    b3: nn.Parameter
    _scales: ClassVar[dict[str, int]] = {"k1": 2, "k2": 3, "k3": 4}

    def __init__(
        self,
        atoms: Array,
        k1: Array,
        k2: Array,
        k3: Array,
        b1: Array,
        b2: Array,
        b3: Array,
        periodicity: Array,
        phase: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        parameters = {"k1": k1, "k2": k2, "k3": k3, "b1": b1, "b2": b2, "b3": b3, "phase": phase}
        super().__init__(atoms, periodicity, periodic, dtype, **parameters)

    def _constants(self) -> list[Tensor]:
        return [self.k1, self.k2, self.k3]

    def _couple(
        self,
        wanted: int,
        coords: Tensor,
        k: list[Tensor],
        box: Tensor | None,
        offsets: Tensor | None,
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_stretch_torsion_energy_and_gradients(
            wanted, coords, self.atoms, k[0], k[1], k[2], self.b1, self.b2, self.b3,
            self.periodicity, self.phase, box, offsets,
        )  # fmt: skip


class AngleTorsion(TorsionCoupling):
    """Σ kᵢ·(θᵢ − thetaᵢ)·(1 + cos(periodicity·ψ − phase)), for the two angles of a torsion."""

    theta1: nn.Parameter
    theta2: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        k1: Array,
        k2: Array,
        theta1: Array,
        theta2: Array,
        periodicity: Array,
        phase: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        parameters = {"k1": k1, "k2": k2, "theta1": theta1, "theta2": theta2, "phase": phase}
        super().__init__(atoms, periodicity, periodic, dtype, **parameters)

    def _couple(
        self,
        wanted: int,
        coords: Tensor,
        k: list[Tensor],
        box: Tensor | None,
        offsets: Tensor | None,
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_angle_torsion_energy_and_gradients(
            wanted, coords, self.atoms, k[0], k[1], self.theta1, self.theta2, self.periodicity,
            self.phase, box, offsets,
        )  # fmt: skip
