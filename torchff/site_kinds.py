"""Describes virtual sites. Each class holds M sites of one kind, with K parents each.

`atoms` is (M,) and `parents` (M, K). Every other field has a row for each site, or one for all.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from .reference.sites import AVERAGE, LOCAL_FRAME, OUT_OF_PLANE
from .terms import arrays
from .terms.arrays import Array

SUM_TOLERANCE = 1e-6  # as in OpenMM


class SiteArrays(NamedTuple):
    """Sites of any kinds, in the terms of `torchff.reference.sites`."""

    atoms: Tensor  # (S, 2): each site and its first parent
    links: Tensor  # (L, 2): a site and one of its other parents
    kinds: Tensor
    weights: Tensor
    positions: Tensor
    excess: Tensor


@dataclass(frozen=True, eq=False)
class _Sites:
    atoms: Array
    parents: Array

    def _indices(self, width: int | None = None) -> tuple[Tensor, Tensor]:
        atoms = arrays.indices("atoms", self.atoms, None).cpu()
        parents = arrays.indices("parents", self.parents, len(atoms), width).cpu()
        if len(atoms) and not parents.numel():
            raise ValueError("parents must hold at least one atom for each site, got none")
        return atoms, parents

    def _rows(self, name: str, count: int, width: int) -> Tensor:
        values = getattr(self, name) if count else ()
        shape = (width,) if count and arrays.axes(name, values) == 1 else (count, width)
        return arrays.reals_on_cpu(name, values, *shape, dtype=torch.float64).expand(count, width)


@dataclass(frozen=True, eq=False)
class AverageSites(_Sites):
    """At Σ wₖ·xₖ, for `weights` (M, K)."""

    weights: Array

    def _arrays(self) -> SiteArrays:
        atoms, parents = self._indices()
        weights = self._rows("weights", *parents.shape)
        nothing = torch.zeros_like(weights)
        return _joined(AVERAGE, atoms, parents, [weights, nothing, nothing], weights.new_zeros(3))


@dataclass(frozen=True, eq=False)
class OutOfPlaneSites(_Sites):
    """At x₁ + w₁₂·r₁₂ + w₁₃·r₁₃ + w·(r₁₂ × r₁₃), for three parents and `weights` (w₁₂, w₁₃, w)."""

    weights: Array

    def _arrays(self) -> SiteArrays:
        atoms, parents = self._indices(3)
        w12, w13, across = self._rows("weights", len(atoms), 3).unbind(1)
        _, second, third = (
            torch.eye(3, dtype=w12.dtype, device="cpu").expand(len(w12), 3, 3).unbind(1)
        )
        sums = [torch.stack([1 - w12 - w13, w12, w13], 1), second, third]
        return _joined(OUT_OF_PLANE, atoms, parents, sums, across[:, None] * third)


@dataclass(frozen=True, eq=False)
class LocalFrameSites(_Sites):
    """At `positions` (M, 3) in an orthonormal frame, from three weighted sums of the parents.

    They give its origin, its x axis, and a vector on the side of +y in its x-y plane.
    """

    origin_weights: Array
    x_weights: Array
    y_weights: Array
    positions: Array

    def _arrays(self) -> SiteArrays:
        atoms, parents = self._indices()
        sums = []
        for name, total in (("origin_weights", 1), ("x_weights", 0), ("y_weights", 0)):
            sums.append(self._rows(name, *parents.shape))
            found = sums[-1].sum(1)
            if len(wrong := found[(found - total).abs() > SUM_TOLERANCE]):
                raise ValueError(f"{name} must add up to {total}, got {float(wrong[0]):.8g}")
        return _joined(LOCAL_FRAME, atoms, parents, sums, self._rows("positions", len(atoms), 3))


SiteKind = AverageSites | OutOfPlaneSites | LocalFrameSites


def _joined(
    kind: int, atoms: Tensor, parents: Tensor, sums: list[Tensor], positions: Tensor
) -> SiteArrays:
    pairs = torch.stack([atoms[:, None].expand(parents.shape), parents], 2)
    return SiteArrays(
        pairs[:, :1].flatten(0, 1),
        pairs[:, 1:].flatten(0, 1),
        torch.full_like(atoms, kind),
        torch.stack(sums, 2)[:, 1:].flatten(0, 1),
        positions.expand(len(atoms), 3),
        sums[0].sum(1) - 1,
    )
