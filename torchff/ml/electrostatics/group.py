"""The sum for a group of systems that share one method."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from ... import ops
from . import corrections
from .cells import Cells, padded_cells
from .choice import Plan

_NATIVE = torch.ops.torchff
_CHARGES = _NATIVE.compute_screened_charge_energy_and_gradients.default
_GAUSSIANS = _NATIVE.compute_gaussian_multipole_energy_and_gradients.default
_MULTIPOLES = _NATIVE.compute_multipole_pair_energy_and_gradients.default
_EWALD = _NATIVE.compute_multipole_ewald_energy_and_gradients.default
_PME = _NATIVE.compute_multipole_pme_energy_and_gradients.default


class Group:
    """It holds index tables and lists but no graph, so it serves any number of backward passes.

    A group of one system calls the operators without a batch, and gives an energy of shape ().
    """

    def __init__(self, plan: Plan, cells: Cells, like: Tensor, constant: float, accuracy: float):
        def table(values: np.ndarray, dtype: torch.dtype = torch.int64) -> Tensor:
            return torch.as_tensor(values, dtype=dtype, device=like.device)

        self.method, self._dimensions = plan.method, plan.dimensions
        self._constant, self._accuracy = constant, accuracy
        self._clusters: Tensor | None = None
        self._pairs: tuple[Tensor, Tensor | None] | None = None
        counts = cells.counts[plan.systems]
        self.systems = self.atoms = self._offsets = self._owners = self._transforms = None
        if len(counts) != len(cells.counts):
            members = np.zeros(len(cells.counts), dtype=bool)
            members[plan.systems] = True
            self.systems = table(plan.systems)
            self.atoms = table(np.flatnonzero(members.repeat(cells.counts)))
        if len(counts) != 1:
            self._offsets = table(np.append(0, counts.cumsum()))
            self._owners = table(np.arange(len(counts)).repeat(counts))
        transforms = cells.transforms[plan.systems]
        if plan.dimensions and (transforms != np.eye(3)).any():
            self._transforms = table(transforms, like.dtype)[..., None]
        if plan.dimensions in (1, 2):
            self._padded = table(plan.padded, like.dtype)
            self._vectors = table(cells.vectors[plan.systems], like.dtype)
            self._centers = table(cells.centers[plan.systems].repeat(counts, 0), like.dtype)

    def __call__(
        self,
        coords: Tensor,
        box: Tensor | None,
        moments: Tensor,
        variances: Tensor | None,
        with_gradient: bool,
    ) -> list[Tensor]:
        """From the whole batch's arguments, this group's energies in float64 and, if wanted, their
        gradient for its moments."""
        if self.atoms is not None:
            coords, moments = (each.index_select(0, self.atoms) for each in (coords, moments))
            variances = None if variances is None else variances.index_select(0, self.atoms)
        cell = self._cell(box) if box is not None and self._dimensions else None
        results = self._real_space(coords, cell, moments, variances, with_gradient)
        if cell is None:
            return results
        far = self._reciprocal_space(coords, cell, moments, with_gradient)
        results = [a + b for a, b in zip(results, far, strict=True)]
        if self._dimensions == 3 and variances is None:
            return results
        gradient = self._constant * self._correction(coords, cell, moments, variances)
        energy = self._sum((moments * gradient).sum(1)) / 2
        return [a + b for a, b in zip(results, (energy, gradient), strict=False)]

    def _cell(self, box: Tensor) -> Tensor:
        if self.systems is not None and box.dim() == 3:
            box = box.index_select(0, self.systems)
        if self._transforms is not None:  # the rows of open axes may hold anything
            used = torch.where(self._transforms != 0, box[..., None, :, :], 0.0)
            box = (self._transforms * used).sum(2)
        if self._dimensions < 3:
            box = padded_cells(box, self._dimensions, self._vectors, self._padded)
        return box[0] if self._offsets is None and box.dim() == 3 else box

    def _real_space(
        self,
        coords: Tensor,
        cell: Tensor | None,
        moments: Tensor,
        variances: Tensor | None,
        with_gradient: bool,
    ) -> list[Tensor]:
        cutoff, offsets = self.method.cutoff, self._offsets
        wanted, options = 0b1000 * with_gradient, (self._constant, cutoff, self.method.alpha)
        if self._clusters is None:
            self._clusters = ops.cluster_list(coords, cell, cutoff, offsets=offsets)
        if moments.shape[1] == 1:
            charges = moments.squeeze(1)
            energy, *potential = _CHARGES(
                wanted, coords, self._clusters, cell, charges, *options, variances, offsets
            )
            return [energy, *(each[:, None] for each in potential)]
        if self._pairs is None:
            found = ops.pairs_within(coords, cell, self._clusters, cutoff, offsets)
            self._pairs = found[0], found[1] if len(found[1]) else None
        pairs, shifts = self._pairs
        if variances is None:
            return _MULTIPOLES(
                wanted, coords, pairs, cell, moments, *options, None, shifts, offsets
            )
        return _GAUSSIANS(
            wanted, coords, pairs, cell, moments, variances, *options, shifts, offsets
        )

    def _reciprocal_space(
        self, coords: Tensor, cell: Tensor, moments: Tensor, with_gradient: bool
    ) -> list[Tensor]:
        method, sources = self.method, (0b100 * with_gradient, coords, cell, moments)
        if method.mesh is None:
            return _EWALD(*sources, method.waves, method.alpha, self._constant, self._offsets)
        options = method.mesh, method.alpha, method.order, self._constant
        return _PME(*sources, *options, None, False, self._offsets)

    def _correction(
        self, coords: Tensor, cell: Tensor, moments: Tensor, variances: Tensor | None
    ) -> Tensor:
        if self._owners is not None and cell.dim() == 3:
            cell = cell.index_select(0, self._owners)
        if self._dimensions == 3:
            assert variances is not None
            return corrections.gaussian_background(moments, variances, cell, self._totals)
        places = coords - self._centers
        if self._dimensions == 2:
            return corrections.slab(moments, places, cell, self._totals)
        return corrections.wire(moments, places, cell, self._totals, self._accuracy)

    def _sum(self, values: Tensor) -> Tensor:
        if self._offsets is None or self._owners is None:
            return values.sum(0)
        return sum_by_system(values, self._owners, len(self._offsets) - 1)

    def _totals(self, values: Tensor) -> Tensor:
        sums = self._sum(values)
        return sums if self._owners is None else sums.index_select(0, self._owners)


def sum_by_system(values: Tensor, owners: Tensor, systems: int) -> Tensor:
    return values.new_zeros(systems, *values.shape[1:]).index_add(0, owners, values)
