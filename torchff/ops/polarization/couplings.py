"""How permanent moments and induced dipoles interact, in real and reciprocal space together.

Induced dipoles are (N, 3), or (N, 6) for AMOEBA's two sets. The Coulomb constant is one.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from ...reference.moments import dipole_moments

_ops = torch.ops.torchff
_permanent = _ops.compute_multipole_pair_energy_and_gradients.default
_induced = _ops.compute_induced_pair_energy_and_gradients.default
_pme = _ops.compute_multipole_pme_energy_and_gradients.default
_ewald = _ops.compute_multipole_ewald_energy_and_gradients.default


class PairTable(NamedTuple):
    pairs: Tensor
    cutoff: float
    shifts: Tensor | None = None
    permanent_scales: Tensor | None = None
    induction_scales: Tensor | None = None


class Lattice(NamedTuple):
    alpha: float  # zero if there is no Ewald sum
    mesh: Sequence[int]
    order: int  # zero for a plain sum, whose waves `mesh` then counts
    max_spacing: float | None


def swapped(dipoles: Tensor) -> Tensor:
    """Each set in the other's place."""
    return dipoles if dipoles.shape[-1] == 3 else dipoles.roll(3, -1)


def _with_dipoles(moments: Tensor | None, dipoles: Tensor) -> Tensor:
    if moments is None:
        return dipole_moments(dipoles)
    return moments + pad(dipoles, [1, moments.shape[-1] - 4])


@dataclass
class Couplings:
    coords: Tensor
    box: Tensor | None
    offsets: Tensor | None
    tables: Sequence[PairTable]
    lattice: Lattice
    volumes: Tensor
    thole: Tensor

    def energy(self, induced: Tensor, moments: Tensor | None, mutual: bool) -> Tensor:
        """That of `induced_pair_energy` over the whole lattice, plus that of the `moments`."""
        parts = [self._pairs(0, table, induced, moments, mutual, 1)[0] for table in self.tables]
        if moments is not None:
            parts += [self._permanent_pairs(table, moments) for table in self.tables]
        if self.lattice.alpha:
            # The waves' energy is quadratic, so a product of the sets is a difference of squares.
            first, last = induced[:, :3], induced[:, -3:]
            mean = first if induced.shape[1] == 3 else (first + last) / 2
            parts.append(self._waves(0, _with_dipoles(moments, mean))[0])
            if not mutual or induced.shape[1] == 6:
                surplus = (first - last) / 2 if mutual else mean
                parts.append(-self._waves(0, dipole_moments(surplus))[0])
        return torch.stack(parts).sum(0)

    def fields(self, induced: Tensor, moments: Tensor | None, mutual: bool) -> Tensor:
        """On each set: from the `moments` under its own scales and, if `mutual`, from itself."""
        sets = induced.shape[1] // 3
        if moments is None and self._tensors:
            parts = [_ops._dipole_fields.default(induced, *each) for each in self._tensors]
        else:
            given = induced, moments, mutual, -sets
            parts = [swapped(self._pairs(0b1000, table, *given)[1]) for table in self.tables]
        fields = sum(parts[1:], parts[0])
        if self.lattice.alpha:
            sources = [moments]
            if mutual:
                sources = [_with_dipoles(moments, each) for each in induced.split(3, 1)]
            gradients = [self._waves(0b100, each)[1][:, 1:4] for each in sources]
            fields.view(-1, sets, 3).sub_(torch.stack(gradients, 1))
        return fields

    @cached_property
    def _tensors(self) -> list[tuple[Tensor, Tensor]]:
        """Each table's pairs, and how their dipoles interact. A GPU works that out each time."""
        has_kernel = torch._C._dispatch_has_kernel_for_dispatch_key
        if not (self.coords.is_cpu and has_kernel("torchff::_dipole_tensors", "CPU")):
            return []

        def tensors(table: PairTable) -> Tensor:
            return _ops._dipole_tensors.default(
                self.coords, table.pairs, self.box, self.volumes, self.thole, table.cutoff,
                self.lattice.alpha, table.induction_scales is not None, table.shifts, self.offsets,
            )  # fmt: skip

        return [(table.pairs, tensors(table)) for table in self.tables]

    def _pairs(
        self, wanted: int, table: PairTable, induced: Tensor, moments: Tensor | None, mutual: bool,
        constant: float,
    ) -> list[Tensor]:  # fmt: skip
        return _induced(
            wanted, self.coords, table.pairs, self.box, induced, moments, self.volumes, self.thole,
            constant, table.cutoff, self.lattice.alpha, table.induction_scales, table.shifts,
            mutual, self.offsets,
        )  # fmt: skip

    def _permanent_pairs(self, table: PairTable, moments: Tensor) -> Tensor:
        return _permanent(
            0, self.coords, table.pairs, self.box, moments, 1.0, table.cutoff, self.lattice.alpha,
            table.permanent_scales, table.shifts, self.offsets,
        )[0]  # fmt: skip

    def _waves(self, wanted: int, moments: Tensor | None) -> list[Tensor]:
        alpha, mesh, order, max_spacing = self.lattice
        given = wanted, self.coords, self.box, moments, mesh, alpha
        if order == 0:
            return _ewald(*given, offsets=self.offsets)
        return _pme(*given, order, 1.0, max_spacing, offsets=self.offsets)


def pair_tables(
    coords: Tensor, clusters: Tensor, box: Tensor | None, cutoff: float, offsets: Tensor | None,
    scaled: Tensor, permanent_scales: Tensor, induction_scales: Tensor,
) -> list[PairTable]:  # fmt: skip
    """The pairs within the cutoff, and the scaled ones, which count at any distance."""
    pairs, shifts = _ops.pairs_within(coords, box, clusters, cutoff, offsets)
    tables = [PairTable(pairs, cutoff, shifts if len(shifts) else None)]
    if len(scaled):
        tables.append(PairTable(scaled, math.inf, None, permanent_scales, induction_scales))
    return tables
