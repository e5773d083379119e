"""The parts of CMM, the Completely Multipolar Model, with a Coulomb constant of 1.

Moments are packed. Each pair sum ends at its cutoff, and a switch takes it there over the last
`switch_width`. Values for atoms, such as fields, are gradients of these sums.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ..reference import cmm
from ._rules import load_extension, register_energy, register_measure

load_extension("cmm")
register_measure("compute_lengths", "compute_length_sum", cmm.lengths)
register_energy("compute_cmm_bond_energy", cmm.bond_energy)
register_energy("compute_cmm_angle_energy", cmm.angle_energy)
register_energy(
    "compute_cmm_overlap_energy", cmm.overlap_energy, per_atom={"moments": 2, "partners": 2}
)
register_energy(
    "compute_cmm_penetration_energy",
    cmm.penetration_energy,
    per_atom={"shells": 2, "probes": 2, "cores": 1, "b": 1},
    quadratic_in="probes",
)
register_energy(
    "compute_cmm_induced_energy",
    cmm.induced_energy,
    per_atom={"induced": 2},
    quadratic_in="induced",
)
register_energy(
    "compute_cmm_transfer_sum",
    cmm.transfer_sum,
    per_atom={"weights": 1, "donors": 1, "acceptors": 1},
    quadratic_in="weights",
)
register_energy("compute_cmm_dispersion_energy", cmm.dispersion_energy)

_ops = torch.ops.torchff
_MOMENTS = 0b1000  # among the arguments of a pair sum


def lengths(
    coords: Tensor, pairs: Tensor, box: Tensor | None = None, offsets: Tensor | None = None
) -> Tensor:
    """The distance between the atoms of each row."""
    return torch.ops.torchff.compute_lengths(coords, pairs, box, offsets)


def scaled_moments(
    moments: Tensor, charges: Tensor, dipoles: Tensor, quadrupoles: Tensor
) -> Tensor:
    """A channel's moments: its own charges, and the dipoles and quadrupoles times its factors."""
    parts = [dipoles[..., None] * moments[..., 1:4], quadrupoles[..., None] * moments[..., 4:]]
    shape = torch.broadcast_shapes(charges.shape, *(part.shape[:-1] for part in parts))
    return torch.cat([part.expand(*shape, -1) for part in (charges[..., None], *parts)], -1)


class PairSums:
    """The sums over one list of pairs. Energies are in float64. A pair counts below a cutoff."""

    def __init__(
        self,
        coords: Tensor,
        box: Tensor | None,
        pairs: Tensor,
        shifts: Tensor | None,
        offsets: Tensor | None,
    ) -> None:
        self.coords, self.box, self.offsets = coords, box, offsets
        self.pairs, self.shifts = pairs, shifts

    @cached_property
    def atoms(self) -> list[Tensor]:
        """The columns of `pairs`, to gather by."""
        return [column.contiguous() for column in self.pairs.unbind(1)]

    def overlap(
        self, moments: Tensor, partners: Tensor | None, b: Tensor, cutoff: float, width: float
    ) -> Tensor:
        twin = _ops.compute_cmm_overlap_energy_and_gradients
        return self._sum(twin, 0, moments, partners, b, self._below(cutoff), width)[0]

    def dispersion(self, c6: Tensor, b: Tensor, cutoff: float, width: float) -> Tensor:
        twin = _ops.compute_cmm_dispersion_energy_and_gradients
        return self._sum(twin, 0, c6, b, self._below(cutoff), width)[0]

    def transferred_charges(
        self, donors: Tensor, acceptors: Tensor, b: Tensor, eps: Tensor, cutoff: float, width: float
    ) -> Tensor:
        twin, weights = _ops.compute_cmm_transfer_sum_and_gradients, self._zeros()
        values = weights, donors, acceptors, b, eps
        return self._sum(twin, _MOMENTS, *values, self._below(cutoff), width)[1]

    def penetration(
        self, shells: Tensor, cores: Tensor, b: Tensor, b_pairs: Tensor, cutoff: float, width: float
    ) -> Tensor:
        """What the overlap of the shells with each other and with the cores takes away."""
        twin = _ops.compute_cmm_penetration_energy_and_gradients
        (mixed,) = self._sum(twin, 0, shells, self._zeros(4), cores, b, self._below(cutoff), width)
        return mixed + self.overlap(shells, None, b_pairs, cutoff, width)

    def penetration_potentials(self, shells: Tensor, b: Tensor, cutoff: float) -> Tensor:
        """What the shells take from (φ, −F) at each atom."""
        twin = _ops.compute_cmm_penetration_energy_and_gradients
        values = shells, self._zeros(4), self._zeros(), b
        return self._sum(twin, 0b10000, *values, self._below(cutoff), 0.0)[1]

    def permanent(
        self, moments: Tensor, exclusions: Tensor | None, alpha: float, cutoff: float
    ) -> tuple[Tensor, Tensor]:
        """The real space of point multipoles: the energy, and (φ, −F) at each atom."""
        twin, moments = _ops.compute_multipole_pair_energy_and_gradients, self._by_frame(moments)
        near = self._sum(twin, _MOMENTS, moments, 1.0, self._below(cutoff), alpha, None)
        energy, potentials = self._with_exclusions(near, moments, exclusions, alpha)
        return energy, potentials[..., :4]

    def induced(
        self,
        induced: Tensor,
        b: Tensor,
        exclusions: Tensor | None,
        alpha: float,
        short_cutoff: float,
        cutoff: float,
        potentials: bool,
    ) -> list[Tensor]:
        """The real space of induced charges and dipoles: the energy, then (φ, −F) if asked for."""
        twin, induced = _ops.compute_cmm_induced_energy_and_gradients, self._by_frame(induced)
        cutoffs = self._below(cutoff), self._below(short_cutoff)
        near = self._sum(twin, _MOMENTS * potentials, induced, b, *cutoffs, alpha)
        return self._with_exclusions(near, induced, exclusions, alpha)

    def _with_exclusions(
        self, results: list[Tensor], moments: Tensor, exclusions: Tensor | None, alpha: float
    ) -> list[Tensor]:
        """Takes out what reciprocal space holds of the excluded pairs."""
        if exclusions is None or alpha == 0:
            return results
        corrections = _ops.compute_multipole_pair_energy_and_gradients(
            _MOMENTS * (len(results) - 1), self.coords, exclusions, self.box, moments, 1.0,
            math.inf, alpha, moments.new_zeros(exclusions.shape[:1]), None, self.offsets,
        )  # fmt: skip
        return [own + more for own, more in zip(results, corrections, strict=True)]

    def _sum(self, twin: Any, wanted: int, *values: Any) -> list[Tensor]:
        return twin(wanted, self.coords, self.pairs, self.box, *values, self.shifts, self.offsets)

    def _below(self, cutoff: float) -> float:
        """The kernels count a pair that is exactly at their cutoff, and CMM does not."""
        return cutoff * (1 - torch.finfo(self.coords.dtype).eps)

    def _zeros(self, *width: int) -> Tensor:
        return self.coords.new_zeros((*self.coords.shape[:-1], *width))

    def _by_frame(self, moments: Tensor) -> Tensor:
        """Or their gradient would be summed over the frames."""
        shared = moments.dim() < self.coords.dim()
        return moments.expand(len(self.coords), *moments.shape) if shared else moments
