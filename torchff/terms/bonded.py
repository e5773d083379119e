"""Terms over a fixed table of bonds, angles or torsions.

A parameter is one value for each row, or one number for all rows.
"""

from typing import TYPE_CHECKING, ClassVar

import torch
from torch import Tensor, nn

from ..reference.angle import AMOEBA_CUBIC, AMOEBA_PENTIC, AMOEBA_QUARTIC, AMOEBA_SEXTIC
from . import arrays
from .arrays import Array
from .base import Term
from .systems import Interactions, Systems


class BondedTerm(Term):
    """`atoms` holds a row of atom indices for each interaction."""

    atoms: Tensor
    if TYPE_CHECKING:  # A subclass that has no `k` has an `evaluate` of its own.
        k: nn.Parameter
    # The parameters that scale the energy, by their places among the operator's arguments.
    _scales: ClassVar[dict[str, int]] = {"k": 3}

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
        arrays.gather_on_device(self)

    def evaluate(
        self, coords: Tensor, box: Tensor | None, gradient: bool, offsets: Tensor | None = None
    ) -> list[Tensor]:
        return self._call(int(gradient), coords, self.k, self.own_box(box), offsets)

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        raise NotImplementedError

    def _interactions(self, systems: Systems) -> Interactions:
        """By Euler's theorem, a row's energy is k·∂E/∂k."""
        coords, box, offsets = systems
        wanted = sum(1 << place for place in self._scales.values())
        k = systems.for_frames(self.k)
        _, *slopes = self._call(wanted, coords, k, self.own_box(box), offsets)
        parts = [getattr(self, name) * s for name, s in zip(self._scales, slopes, strict=True)]
        return systems.listed(self.atoms, sum(parts[1:], parts[0]))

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

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_harmonic_bond_energy_and_gradients(
            wanted, coords, self.atoms, self.b0, k, box, offsets
        )


class MorseBond(BondedTerm):
    """d·(1 − exp(−β·(r − b0)))², with β = √(k / 2d)."""

    b0: nn.Parameter
    k: nn.Parameter
    d: nn.Parameter
    _scales: ClassVar[dict[str, int]] = {"k": 3, "d": 4}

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

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        # Scaling k and d together scales the energy, so both need a gradient for each frame.
        d = self.d if wanted <= 1 else self.d.expand_as(k)
        return torch.ops.torchff.compute_morse_bond_energy_and_gradients(
            wanted, coords, self.atoms, self.b0, k, d, box, offsets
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
        self.anharmonicity = (float(cubic), float(quartic))

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        cubic, quartic = self.anharmonicity
        return torch.ops.torchff.compute_amoeba_bond_energy_and_gradients(
            wanted, coords, self.atoms, self.b0, k, cubic, quartic, box, offsets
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

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_harmonic_angle_energy_and_gradients(
            wanted, coords, self.atoms, self.theta0, k, box, offsets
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

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_cosine_angle_energy_and_gradients(
            wanted, coords, self.atoms, self.theta0, k, box, offsets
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
        self.anharmonicity = (float(cubic), float(quartic), float(pentic), float(sextic))

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        cubic, quartic, pentic, sextic = self.anharmonicity
        return torch.ops.torchff.compute_amoeba_angle_energy_and_gradients(
            wanted, coords, self.atoms, self.theta0, k, cubic, quartic, pentic, sextic, box, offsets
        )


class PeriodicTorsion(BondedTerm):
    """k·(1 + cos(periodicity·ψ − phase))."""

    k: nn.Parameter
    phase: nn.Parameter
    periodicity: Tensor
    _scales: ClassVar[dict[str, int]] = {"k": 2}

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
        arrays.gather_on_device(self)

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_periodic_torsion_energy_and_gradients(
            wanted, coords, self.atoms, k, self.periodicity, self.phase, box, offsets
        )


class HarmonicTorsion(BondedTerm):
    """½·k·(ψ − psi0)².

    The difference is taken the short way round if `wrap`, and else as it is, with ψ in (−π, π].
    """

    psi0: nn.Parameter
    k: nn.Parameter

    def __init__(
        self,
        atoms: Array,
        k: Array,
        psi0: Array = 0.0,
        *,
        wrap: bool = True,
        periodic: bool | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        super().__init__(atoms, 4, periodic, dtype, psi0=psi0, k=k)
        self.wrap = bool(wrap)

    def _call(
        self, wanted: int, coords: Tensor, k: Tensor, box: Tensor | None, offsets: Tensor | None
    ) -> list[Tensor]:
        return torch.ops.torchff.compute_harmonic_torsion_energy_and_gradients(
            wanted, coords, self.atoms, self.psi0, k, box, self.wrap, offsets
        )
