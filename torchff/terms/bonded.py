"""Terms over a fixed table of bonds, angles or torsions.

A parameter is one value for each row, or one number for all rows.
"""

from __future__ import annotations

import torch
from torch import Tensor, nn

from ..reference.angle import AMOEBA_CUBIC, AMOEBA_PENTIC, AMOEBA_QUARTIC, AMOEBA_SEXTIC
from . import arrays
from .arrays import Array
from .base import Term


class BondedTerm(Term):
    """`atoms` holds a row of atom indices for each interaction."""

    atoms: Tensor

    def __init__(
        self,
        atoms: Array,
        width: int,
        periodic: bool | None,
        dtype: torch.dtype | None,
        **parameters: Array,
    ) -> None:
        super().__init__(periodic)
        self.register_buffer("atoms", arrays.indices("atoms", atoms, None, width))
        dtype = arrays.choose_dtype(dtype, *parameters.values())
        for name, values in parameters.items():
            setattr(self, name, arrays.parameter(name, values, len(self.atoms), dtype=dtype))
        self.to(arrays.choose_device(*self.parameters(), *self.buffers()))

    def extra_repr(self) -> str:
        return f"{len(self.atoms)} rows"


class HarmonicBond(BondedTerm):
    """½·k·(r − b0)²."""

    b0: nn.Parameter
    k: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        b0: Array,
        k: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 2, periodic, dtype, b0=b0, k=k)

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        return torch.ops.torchff.compute_harmonic_bond_energy_and_gradients(
            int(gradient), coords, self.atoms, self.b0, self.k, self.own_box(box)
        )


class MorseBond(BondedTerm):
    """d·(1 − exp(−β·(r − b0)))², with β = √(k / 2d)."""

    b0: nn.Parameter
    k: nn.Parameter
    d: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        b0: Array,
        k: Array,
        d: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 2, periodic, dtype, b0=b0, k=k, d=d)
        arrays.check_sign("k", self.k, allow_zero=True)
        arrays.check_sign("d", self.d, allow_zero=False)

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        return torch.ops.torchff.compute_morse_bond_energy_and_gradients(
            int(gradient), coords, self.atoms, self.b0, self.k, self.d, self.own_box(box)
        )


class AmoebaBond(BondedTerm):
    """k·Δ²·(1 + cubic·Δ + quartic·Δ²), with Δ = r − b0. The defaults are for nm."""

    b0: nn.Parameter
    k: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        b0: Array,
        k: Array,
        cubic: float = -25.5,
        quartic: float = 379.3125,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 2, periodic, dtype, b0=b0, k=k)
        self.anharmonicity = (cubic, quartic)

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        return torch.ops.torchff.compute_amoeba_bond_energy_and_gradients(
            int(gradient),
            coords,
            self.atoms,
            self.b0,
            self.k,
            *self.anharmonicity,
            self.own_box(box),
        )


class HarmonicAngle(BondedTerm):
    """½·k·(θ − theta0)². The vertex is the middle atom."""

    theta0: nn.Parameter
    k: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        theta0: Array,
        k: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 3, periodic, dtype, theta0=theta0, k=k)

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        return torch.ops.torchff.compute_harmonic_angle_energy_and_gradients(
            int(gradient), coords, self.atoms, self.theta0, self.k, self.own_box(box)
        )


class CosineAngle(BondedTerm):
    """½·k·(cos θ − cos theta0)²."""

    theta0: nn.Parameter
    k: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        theta0: Array,
        k: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 3, periodic, dtype, theta0=theta0, k=k)

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        return torch.ops.torchff.compute_cosine_angle_energy_and_gradients(
            int(gradient), coords, self.atoms, self.theta0, self.k, self.own_box(box)
        )


class AmoebaAngle(BondedTerm):
    """k·δ²·(1 + cubic·δ + quartic·δ² + pentic·δ³ + sextic·δ⁴), with δ = θ − theta0."""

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
        super().__init__(atoms, 3, periodic, dtype, theta0=theta0, k=k)
        self.anharmonicity = (cubic, quartic, pentic, sextic)

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        return torch.ops.torchff.compute_amoeba_angle_energy_and_gradients(
            int(gradient),
            coords,
            self.atoms,
            self.theta0,
            self.k,
            *self.anharmonicity,
            self.own_box(box),
        )


class PeriodicTorsion(BondedTerm):
    """k·(1 + cos(periodicity·ψ − phase))."""

    k: nn.Parameter
    phase: nn.Parameter
    periodicity: Tensor

    def __init__(
        self,
        atoms: Array,
        k: Array,
        periodicity: Array,
        phase: Array,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 4, periodic, dtype, k=k, phase=phase)
        self.register_buffer(
            "periodicity", arrays.integers("periodicity", periodicity, len(self.atoms))
        )
        self.to(arrays.choose_device(*self.parameters(), *self.buffers()))

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        return torch.ops.torchff.compute_periodic_torsion_energy_and_gradients(
            int(gradient),
            coords,
            self.atoms,
            self.k,
            self.periodicity,
            self.phase,
            self.own_box(box),
        )


class HarmonicTorsion(BondedTerm):
    """½·k·(ψ − psi0)², with the difference taken the short way round."""

    psi0: nn.Parameter
    k: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        k: Array,
        psi0: Array = 0.0,
        *,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 4, periodic, dtype, psi0=psi0, k=k)

    def evaluate(self, coords: Tensor, box: Tensor | None, gradient: bool) -> list[Tensor]:
        return torch.ops.torchff.compute_harmonic_torsion_energy_and_gradients(
            int(gradient), coords, self.atoms, self.psi0, self.k, self.own_box(box)
        )
