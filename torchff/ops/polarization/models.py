"""Mutual, direct and extrapolated polarization, each as a Lagrangian that is made stationary.

The variables are (2, M, N, 3·sets): dipoles μ, then the fields f that induce them, in M stages.
Each atom adds μ·f − ½·α·f² to the couplings' energy, with each product taken across the two sets.
That is stationary at μ = α·f, and unlike μ²/2α it has derivatives where α is zero.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

import torch
from torch import Tensor

from ...reference.precision import widest
from ...units import DEBYE
from .._conjugate_gradients import AtomGroups, conjugate_gradients
from .couplings import Couplings, swapped


@dataclass
class Polarization:
    couplings: Couplings
    groups: AtomGroups
    moments: Tensor
    polarizabilities: Tensor  # (N, 1)
    field: Tensor  # from outside, on each set
    constant: float

    def lagrangian(self, variables: Tensor) -> Tensor:
        dipoles, fields = variables
        energy, induced = self._couple(dipoles)
        own = ((dipoles - 0.5 * self.polarizabilities * fields) * swapped(fields)).sum(0)
        local = self.groups.sum(own - induced * swapped(self.field), widest(own))
        return self.constant * (energy + local / self._sets)

    def solve(self) -> Tensor:
        raise NotImplementedError

    def respond(self, load: Tensor) -> Tensor:
        """A load on the dipoles acts as a field, and one on the fields as a fixed dipole."""
        fields, dipoles = swapped(load) * (-self._sets / self.constant)
        return self._respond(fields, dipoles)

    def _respond(self, fields: Tensor, dipoles: Tensor) -> Tensor:
        raise NotImplementedError

    def _couple(self, dipoles: Tensor) -> tuple[Tensor, Tensor]:
        """The couplings' energy, and the dipoles that the permanent moments meet."""
        raise NotImplementedError

    @property
    def _sets(self) -> int:
        return self.field.shape[1] // 3

    def _direct_field(self) -> Tensor:
        return self.field + self.couplings.fields(self.field, self.moments, mutual=False)

    def _field_of(self, dipoles: Tensor) -> Tensor:
        return self.couplings.fields(dipoles, None, mutual=True)


@dataclass
class Mutual(Polarization):
    """One stage, whose dipoles feel each other."""

    guess: Tensor | None
    tolerance: float  # in debye; for a response, as a share of its size
    max_iterations: int

    def solve(self) -> Tensor:
        alpha = self.polarizabilities
        if self.guess is None:
            start, field = torch.zeros_like(self.field), self._direct_field()
        else:
            start = torch.where(alpha > 0, self.guess / alpha, 0.0)
            field = self.field + self.couplings.fields(alpha * start, self.moments, mutual=True)
        tolerance = self._floor(field).clamp(min=self.tolerance * DEBYE)
        fields = start + self._relax(field - start, tolerance)
        return torch.stack([alpha * fields, fields])[:, None]

    def _respond(self, fields: Tensor, dipoles: Tensor) -> Tensor:
        field = fields[0] + self._field_of(dipoles[0]) if dipoles.any() else fields[0]
        # A loss may have any scale, and the solver's sums of squares must not underflow.
        size = self.groups.spread(self.groups.sum(field.abs()))
        field = field / torch.where(size > 0, size, 1.0)
        tolerance = self.tolerance * self.groups.rms(self.polarizabilities * field)
        total = size * self._relax(field, tolerance.maximum(self._floor(field)))
        return torch.stack([self.polarizabilities * total + dipoles[0], total])[:, None]

    def _floor(self, field: Tensor) -> Tensor:
        """The rounding error of the dipoles, below which iterations gain nothing."""
        return 4 * torch.finfo(field.dtype).eps * self.groups.rms(self.polarizabilities * field)

    def _relax(self, residual: Tensor, tolerance: Tensor) -> Tensor:
        """The field f that equals `residual` plus the field of the dipoles α·f."""
        solution = conjugate_gradients(
            lambda field, dipoles: field - self._field_of(dipoles),
            self.polarizabilities.mul,
            residual,
            self.groups,
            tolerance,
            self.max_iterations,
            "induced dipoles",
        )
        # This last step is free, and is all that an atom with no polarizability needs.
        return solution.total + solution.residual

    def _couple(self, dipoles: Tensor) -> tuple[Tensor, Tensor]:
        return self.couplings.energy(dipoles[0], self.moments, mutual=True), dipoles[0]


@dataclass
class Extrapolated(Polarization):
    """Σ cₖ·μₖ, where μₖ has had k rounds of induction. One coefficient gives direct polarization.

    In the first set, stage m holds what round m adds. In the second it holds the multiplier that
    enforces that, so the second runs from the last stage to the first.
    """

    coefficients: Sequence[float]

    @property
    def _weights(self) -> Tensor:
        """Of each stage, in the sum."""
        weights = list(accumulate(reversed(self.coefficients)))[::-1]
        return self.field.new_tensor(weights)[:, None, None]

    def solve(self) -> Tensor:
        direct = self._direct_field()
        fields = self._weights * direct
        if self._sets == 2:
            fields[:, :, :3] = 0
            fields[0, :, :3] = direct[:, :3]
        return self._respond(fields, torch.zeros_like(fields))

    def _respond(self, fields: Tensor, dipoles: Tensor) -> Tensor:
        fields, dipoles = _second_reversed(fields), _second_reversed(dipoles)
        for stage in range(len(fields)):
            if stage > 0:
                fields[stage] += self._field_of(dipoles[stage - 1])
            dipoles[stage] += self.polarizabilities * fields[stage]
        return torch.stack([_second_reversed(dipoles), _second_reversed(fields)])

    def _couple(self, dipoles: Tensor) -> tuple[Tensor, Tensor]:
        rounds, multipliers = dipoles[..., :3], dipoles[..., 3:]
        induced = torch.cat([(self._weights * rounds).sum(0), multipliers[0]], 1)
        energy = self.couplings.energy(induced, self.moments, mutual=False)
        for stages in torch.cat([rounds[:-1], multipliers[1:]], 2):
            energy = energy + self.couplings.energy(stages, None, mutual=True)
        return energy, induced


def _second_reversed(stages: Tensor) -> Tensor:
    return torch.cat([stages[..., :3], stages[..., 3:].flip(0)], -1)
