"""The sum for a group of systems that share one method."""

from __future__ import annotations

from typing import Any

import numpy as np
import torch
from torch import Tensor

from ... import ops
from . import corrections, operators
from .cells import Cells, padded_cells
from .choice import Plan
from .operators import CHARGES, EWALD, GAUSSIANS, MOMENTS, MULTIPOLES, PME, EwaldSum, Operator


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
        if plan.transforms is not None:
            self._transforms = table(plan.transforms, like.dtype)[..., None]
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
        gradient for its moments. Those are packed (N, K), or charges alone (N,)."""
        if self.atoms is not None:
            coords, moments = (each.index_select(0, self.atoms) for each in (coords, moments))
            variances = None if variances is None else variances.index_select(0, self.atoms)
        cell = self._cell(box) if box is not None and self._dimensions else None
        near, args = self._real_space(coords, cell, moments, variances)
        wanted = with_gradient << MOMENTS
        if cell is None:
            return near.twin(wanted, *args)
        results = EwaldSum(near, *self._reciprocal_space())(wanted, *args)
        if self._dimensions == 3 and variances is None:
            return results
        packed = as_rows(moments)
        gradient = self._constant * self._correction(coords, cell, packed, variances)
        energy = self._sum((packed * gradient).sum(1)) / 2
        return [a + b for a, b in zip(results, (energy, gradient.view_as(moments)), strict=False)]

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
        self, coords: Tensor, cell: Tensor | None, moments: Tensor, variances: Tensor | None
    ) -> tuple[Operator, tuple[Any, ...]]:
        cutoff, offsets = self.method.cutoff, self._offsets
        options = self._constant, cutoff, self.method.alpha
        if self._clusters is None:
            self._clusters = operators.cluster_list(coords, cell, cutoff, offsets)
        if moments.dim() == 1:
            return CHARGES, (coords, self._clusters, cell, moments, *options, variances, offsets)
        if self._pairs is None:
            found = ops.pairs_within(coords, cell, self._clusters, cutoff, offsets)
            self._pairs = found[0], found[1] if len(found[1]) else None
        pairs, shifts = self._pairs
        if variances is None:
            return MULTIPOLES, (coords, pairs, cell, moments, *options, None, shifts, offsets)
        return GAUSSIANS, (coords, pairs, cell, moments, variances, *options, shifts, offsets)

    def _reciprocal_space(self) -> tuple[Operator, tuple[Any, ...]]:
        method, constant, offsets = self.method, self._constant, self._offsets
        if method.mesh is None:
            return EWALD, (method.waves, method.alpha, constant, offsets)
        return PME, (method.mesh, method.alpha, method.order, constant, None, False, offsets)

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


def as_rows(moments: Tensor) -> Tensor:
    return moments.unsqueeze(1) if moments.dim() == 1 else moments


def sum_by_system(values: Tensor, owners: Tensor, systems: int) -> Tensor:
    return values.new_zeros(systems, *values.shape[1:]).index_add(0, owners, values)
