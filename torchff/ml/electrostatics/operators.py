"""Real and reciprocal space as one autograd node, which saves Python's work for a small cell."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ... import reference
from ...ops._batches import Layout
from ...ops._derivatives import Rules, below_autograd, positions
from ...ops._rules import LAYOUTS, energy_operators, is_transformed, without_autocast

MOMENTS = 3  # their position among the arguments of real space
# Reciprocal space begins with these of those arguments: coordinates, box and moments.
_SHARED = (0, 2, MOMENTS)
_SEARCH = torch.ops.torchff.refresh_cluster_list.default


class Operator(NamedTuple):
    twin: Any
    tangents: Any
    reference: Callable[..., Tensor]
    layout: Layout


def _operator(name: str, formula: Callable[..., Tensor]) -> Operator:
    layout = LAYOUTS[name]
    whole = without_autocast(layout.over_systems(formula))
    return Operator(*energy_operators(name)[1:], whole, layout)


CHARGES = _operator("compute_screened_charge_energy", reference.screened_charge_energy)
GAUSSIANS = _operator("compute_gaussian_multipole_energy", reference.gaussian_multipole_energy)
MULTIPOLES = _operator("compute_multipole_pair_energy", reference.multipole_pair_energy)
EWALD = _operator("compute_multipole_ewald_energy", reference.multipole_ewald_energy)
PME = _operator("compute_multipole_pme_energy", reference.multipole_pme_energy)


def cluster_list(
    coords: Tensor, cell: Tensor | None, cutoff: float, offsets: Tensor | None
) -> Tensor:
    """A new one. A search has no derivatives, so its autograd kernel is only a detour."""
    args = coords, cell, cutoff, 0.0, None, None, None, offsets
    return _SEARCH(*args) if is_transformed() else below_autograd(_SEARCH, *args)


def _shared_bits(bits: int) -> int:
    return bits & 1 | bits >> 1 & 0b110


class EwaldSum(NamedTuple):
    """It takes the arguments of `near`. `options` are those of `far` after its moments."""

    near: Operator
    far: Operator
    options: tuple[Any, ...]

    def __call__(self, wanted: int, *args: Any) -> list[Tensor]:
        """The energy in float64, and the gradient for each argument whose bit is set."""
        if is_transformed():  # torch.func reaches a rule only through the dispatcher
            return self._twin(wanted, *args)
        rules = Rules(self._twin, self._tangents, self._reference, self.near.layout, MOMENTS)
        return rules.energy_and_gradients(wanted, *args)

    def _packed(self, moments: Tensor) -> Tensor:
        return moments.unsqueeze(1) if self.near is CHARGES else moments

    def _far_arguments(self, args: Sequence[Any]) -> tuple[Any, ...]:
        return args[0], args[2], self._packed(args[MOMENTS]), *self.options

    def _added(self, wanted: int, near: list[Tensor], far: list[Tensor]) -> list[Tensor]:
        if wanted >> MOMENTS & 1 and self.near is CHARGES:
            far[-1] = far[-1].squeeze(1)
        # The shared arguments come first, so those that remain are real space's alone.
        return list(map(torch.add, near, far)) + near[len(far) :]

    def _twin(self, wanted: int, *args: Any) -> list[Tensor]:
        far = self.far.twin(_shared_bits(wanted), *self._far_arguments(args))
        return self._added(wanted, self.near.twin(wanted, *args), far)

    def _tangents(
        self, wanted: int, varied: int, tangents: list[Tensor], *args: Any
    ) -> list[Tensor]:
        near = self.near.tangents(wanted, varied, tangents, *args)
        shared = [
            self._packed(tangent) if place == MOMENTS else tangent
            for place, tangent in zip(positions(varied), tangents, strict=True)
            if place in _SHARED
        ]
        if not shared:
            return near
        bits = _shared_bits(wanted), _shared_bits(varied)
        far = self.far.tangents(*bits, shared, *self._far_arguments(args))
        return self._added(wanted, near, far)

    def _reference(self, *args: Any) -> Tensor:
        return self.near.reference(*args) + self.far.reference(*self._far_arguments(args))
