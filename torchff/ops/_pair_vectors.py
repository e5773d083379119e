"""The derivatives of the vectors and distances that come with a neighbor list.

A vector is linear in the coordinates and the box, so plain PyTorch gives the rules to any order.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch import Tensor

from ..reference.precision import widest
from ._derivatives import below_autograd, tracked
from ._rules import is_transformed

Measured = tuple[Tensor, Tensor, Tensor, Tensor]  # pairs, shifts, vectors, distances


def _systems(atoms: Tensor, shape: torch.Size, offsets: Tensor | None) -> Tensor:
    """Of each of `atoms`, for coordinates of that shape."""
    if offsets is None:
        return atoms.div(max(shape[-2], 1), rounding_mode="floor")
    return torch.searchsorted(offsets.contiguous(), atoms.contiguous(), right=True) - 1


class _Reverse(torch.autograd.Function):
    """Takes its values from the search, so that a forward pass costs no more with gradients."""

    @staticmethod
    def forward(ctx: Any, operator: Any, *args: Any) -> Measured:
        coords, box, *_, offsets = args
        pairs, shifts, vectors, distances = below_autograd(operator, *args)
        ctx.shapes = coords.shape, None if box is None else box.shape
        ctx.set_materialize_grads(False)
        ctx.mark_non_differentiable(pairs, shifts)
        ctx.save_for_backward(pairs, shifts, vectors, distances, offsets)
        return pairs, shifts, vectors, distances

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor | None) -> Any:
        pairs, shifts, vectors, distances, offsets = ctx.saved_tensors
        coords_shape, box_shape = ctx.shapes
        pull, along = gradients[2:]
        if along is not None:
            radial = vectors * (along / distances.masked_fill(distances == 0, torch.inf))[:, None]
            pull = radial if pull is None else pull + radial
        results: list[Tensor | None] = [None] * len(ctx.needs_input_grad)
        if pull is not None and ctx.needs_input_grad[1]:
            first, second = (_sums(pull, end, coords_shape[:-1]) for end in pairs.unbind(1))
            results[1] = second - first
        if pull is not None and ctx.needs_input_grad[2]:
            if len(box_shape) == 3:
                systems = _systems(pairs[:, 0], coords_shape, offsets)
                rows = [_sums(pull * steps, systems, box_shape[:1]) for steps in shifts.split(1, 1)]
                results[2] = torch.stack(rows, 1)
            elif widest(pull) == torch.float64:  # below that, autocast or TF32 could round `@`
                results[2] = (shifts.double().T @ pull.double()).to(pull.dtype)
            else:
                results[2] = (shifts[:, :, None] * pull[:, None, :]).sum(0)
        return tuple(results)


def _sums(rows: Tensor, places: Tensor, shape: torch.Size) -> Tensor:
    """Of the rows (P, 3) that go to each place. By columns, it takes half the time on the CPU."""
    columns = rows.new_zeros(3, math.prod(shape)).scatter_add(1, places.expand(3, -1), rows.T)
    return columns.T.contiguous().view(*shape, 3)


def _with_all_rules(
    measured: Measured, coords: Tensor, box: Tensor | None, offsets: Tensor | None
) -> Measured:
    """Adds zeros that carry the derivatives, for forward mode and torch.func."""
    pairs, shifts, vectors, distances = measured
    moves = (coords - coords.detach()).flatten(0, -2)
    vectors = vectors + moves[pairs[:, 1]] - moves[pairs[:, 0]]
    if box is not None:
        finite = torch.where(box.isfinite(), box, 0)  # an open axis may hold anything
        strain = finite - finite.detach()
        if box.dim() == 3:
            strain = strain[_systems(pairs[:, 0], coords.shape, offsets)]
        vectors = vectors + (shifts[:, :, None] * strain).sum(1)
    apart = distances > 0
    lengths = torch.where(apart, vectors.square().sum(1), 1).sqrt()
    return pairs, shifts, vectors, distances + (lengths - lengths.detach())


def measured_list(
    coords: Tensor,
    box: Tensor | None,
    cutoff: float,
    periodic: Tensor | None = None,
    full: bool = True,
    offsets: Tensor | None = None,
) -> Measured:
    """The autograd kernel of `build_measured_neighbor_list`."""
    operator = torch.ops.torchff.build_measured_neighbor_list.default
    rest = cutoff, periodic, full, offsets
    if torch.compiler.is_dynamo_compiling():  # after a graph break, it would trace this kernel
        return torch.compiler.disable(measured_list)(coords, box, *rest)
    if is_transformed():
        values = coords.detach(), None if box is None else box.detach()
        return _with_all_rules(below_autograd(operator, *values, *rest), coords, box, offsets)
    if tracked((coords, box)):
        return _Reverse.apply(operator, coords, box, *rest)
    return below_autograd(operator, coords, box, *rest)
