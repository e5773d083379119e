"""Charge equilibration: the charges that minimise a quadratic energy at a fixed total."""

from __future__ import annotations

import math
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ...ops._conjugate_gradients import AtomGroups
from ...ops._derivatives import with_tangents
from ...terms.arrays import checked_count
from ...terms.electrostatics import COULOMB_CONSTANT
from ..electrostatics import Electrostatics, inputs
from .solver import ChargeProblem, Minimum, Solve

_TOLERANCES = {torch.float32: 1e-5, torch.float64: 1e-9}


class Equilibrium(NamedTuple):
    """Both are differentiable."""

    charges: Tensor  # (N,), or (B, N) for frames
    energy: Tensor  # (), or (B,)


class ChargeEquilibration(nn.Module):
    """Minimises Σ (χ·q + ½·J·q²) plus the Coulomb energy, for each system's total charge.

    With `widths` the charges are Gaussians, and the Coulomb energy includes each one's own.
    `accuracy` and the arguments that describe the systems are those of `Electrostatics`.
    `tolerance` is the share of the first residual that a solve may leave.
    """

    tolerance: float | None
    max_iterations: int
    _constant: float
    _points: Electrostatics
    _gaussians: Electrostatics

    def __init__(
        self,
        accuracy: float = 1e-4,
        *,
        coulomb_constant: float = COULOMB_CONSTANT,
        tolerance: float | None = None,
        max_iterations: int = 500,
    ) -> None:
        super().__init__()
        if not (tolerance is None or (isinstance(tolerance, Real) and 0 < tolerance < 1)):
            raise ValueError(f"tolerance must be None or between 0 and 1, got {tolerance!r}")
        self.tolerance = tolerance
        self.max_iterations = checked_count("max_iterations", max_iterations, 1)
        self._points = Electrostatics(accuracy, coulomb_constant=coulomb_constant)
        self._gaussians = Electrostatics(
            accuracy, coulomb_constant=coulomb_constant, self_energy=True
        )
        self._constant = float(coulomb_constant)

    def extra_repr(self) -> str:
        return f"tolerance={self.tolerance}, max_iterations={self.max_iterations}"

    @torch._disable_dynamo  # torch.compiler.disable would load the compiler on import
    def forward(
        self,
        coords: Tensor,
        box: Tensor | None,
        electronegativities: Tensor,
        hardnesses: Tensor,
        widths: float | Tensor | None = None,
        *,
        total_charge: float | Tensor = 0.0,
        batch: Tensor | None = None,
        systems: int | None = None,
        periodic: inputs.Periodic = True,
    ) -> Equilibrium:
        # Only tangents count, since forward mode is on for all threads while one of them uses it.
        given = coords, box, electronegativities, hardnesses, widths, total_charge
        if torch._C._are_functorch_transforms_active() or with_tangents(given):
            raise NotImplementedError(
                "ChargeEquilibration takes neither forward mode nor torch.func: use backward or"
                " torch.autograd.grad"
            )
        counts = inputs.atom_counts(coords, box, batch, systems)
        if isinstance(widths, Real):
            widths = coords.new_tensor(widths)
        assert not isinstance(widths, float)
        layer = self._points if widths is None else self._gaussians
        at = layer.at(coords, box, batch=batch, systems=systems, periodic=periodic, widths=widths)
        shape = (len(counts),) if batch is not None or coords.dim() == 3 else ()
        drives = _finite("electronegativities", electronegativities, coords)
        hardnesses = _finite("hardnesses", hardnesses, coords)
        totals = _totals(total_charge, coords, counts, shape)

        offsets = torch.as_tensor(np.cumsum([0, *counts]), device=coords.device)
        problem = ChargeProblem(
            at,
            AtomGroups(drives, offsets),
            _diagonal(hardnesses, widths, coords, self._constant),
            self.tolerance or _TOLERANCES[coords.dtype],
            self.max_iterations,
        )
        matrix = coords, box, widths, hardnesses
        charges = Solve.apply(problem, -drives, totals, *matrix)
        energy = Minimum.apply(problem, charges, totals, drives, *matrix)
        return Equilibrium(charges.view(coords.shape[:-1]), energy.view(shape))


def _finite(name: str, values: Tensor, coords: Tensor) -> Tensor:
    values = inputs.per_atom(name, values, coords)
    if len(bad := (~values.isfinite()).nonzero()):
        atom = int(bad[0])
        raise ValueError(f"{name} must be finite, got {values[atom].item()} for atom {atom}")
    return values


def _totals(given: Any, coords: Tensor, counts: tuple[int, ...], shape: tuple[int, ...]) -> Tensor:
    """In the shape of the sums of `AtomGroups`."""
    try:
        totals = torch.as_tensor(given, dtype=coords.dtype, device=coords.device)
    except (TypeError, ValueError, RuntimeError):
        raise ValueError(f"total_charge must be a number or a tensor, got {given!r:.60}") from None
    if totals.shape not in ((), shape):
        raise ValueError(
            f"total_charge must be one number, or one for each of {len(counts)} systems,"
            f" got shape {tuple(totals.shape)}"
        )
    totals = totals.expand(len(counts))
    for system, (total, count) in enumerate(zip(totals.tolist(), counts, strict=True)):
        if not math.isfinite(total) or (total and not count):
            raise ValueError(
                "total_charge must be finite, and zero where there are no atoms, got"
                f" {total:g} for system {system}"
            )
    return totals[0] if len(counts) == 1 else totals


def _diagonal(hardnesses: Tensor, widths: Tensor | None, coords: Tensor, constant: float) -> Tensor:
    """The curvature of each atom's own energy."""
    diagonal = hardnesses.detach()
    if widths is not None:
        each = widths.detach().to(coords).expand(coords.shape[:-1]).flatten()
        diagonal = diagonal + constant / math.sqrt(math.pi) / each
    if len(bad := (diagonal <= 0).nonzero()):
        atom = int(bad[0])
        least = (hardnesses - diagonal)[atom].item()
        raise ValueError(
            f"hardnesses must make each atom's own energy convex, got {hardnesses[atom].item():g}"
            f" for atom {atom}, which needs more than {least:g}"
        )
    return diagonal
