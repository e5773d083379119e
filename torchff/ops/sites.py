"""The operators behind `torchff.VirtualSites`, and their derivatives.

Spreading is the backward pass of placing, so first derivatives for the coordinates and the box come
from the kernels. All others come from the PyTorch reference, with the kernels' choice of images.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ..reference import sites as reference
from ..reference.sites import Sites
from . import _fallback, _vmap
from ._derivatives import _pull_back, _restore, _save, below_autograd, tracked, with_tangents
from ._rules import (
    _OTHER_DEVICES,
    _library,
    is_transformed,
    load_extension,
    register_fake,
    register_vmap,
)

load_extension("sites")

place = torch.ops.torchff._place_sites.default
spread = torch.ops.torchff._spread_sites.default
place_in_place = torch.ops.torchff._place_sites_in_place.default
spread_in_place = torch.ops.torchff._spread_sites_in_place.default


def _reference_spread(coords: Tensor, shifts: Tensor, gradient: Tensor, *rest: Any) -> Any:
    return reference.spread_sites(coords, shifts, gradient, Sites(*rest))


def _by_reference(ctx: Any, function: Callable[..., Any], args: list[Any], cotangents: Any) -> Any:
    wanted = [i for i, needed in enumerate(ctx.needs_input_grad) if needed]
    found = dict(zip(wanted, _pull_back(function, args, wanted)[1](cotangents), strict=True))
    return tuple(map(found.get, range(len(args))))


class _Place(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> Any:
        placed, shifts = below_autograd(place, *args)
        _save(ctx, args, placed, shifts)
        ctx.set_materialize_grads(True)
        ctx.mark_non_differentiable(shifts)
        return placed, shifts

    @staticmethod
    def backward(ctx: Any, gradient: Tensor, _: Tensor) -> Any:
        *saved, placed, shifts = ctx.saved_tensors
        args = _restore(ctx, saved)
        if any(ctx.needs_input_grad[2:]):
            return _by_reference(
                ctx, lambda x, *rest: reference.place_sites(x, shifts, Sites(*rest)), args, gradient
            )
        sites, of_box = Sites(*args[1:]), None
        of_coords, of_links = spread(placed, shifts, gradient, *sites)
        if ctx.needs_input_grad[1]:
            of_box = reference.box_gradient(shifts, of_links, sites)
        return of_coords, of_box, *[None] * (len(args) - 2)


class _Spread(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, *args: Any) -> Any:
        _save(ctx, args)
        ctx.set_materialize_grads(True)
        return below_autograd(spread, *args)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> Any:
        return _by_reference(ctx, _reference_spread, _restore(ctx, ctx.saved_tensors), cotangents)


def _differentiable_place(*args: Any) -> Any:
    if not (tracked(args) or with_tangents(args)):
        return below_autograd(place, *args)
    if not is_transformed():
        return _Place.apply(*args)
    _, shifts = place(*(each.detach() if isinstance(each, Tensor) else each for each in args))
    return reference.place_sites(args[0], shifts, Sites(*args[1:])), shifts


def _differentiable_spread(*args: Any) -> Any:
    if not (tracked(args) or with_tangents(args)):
        return below_autograd(spread, *args)
    return _reference_spread(*args) if is_transformed() else _Spread.apply(*args)


def _register(operator: Any, differentiable: Callable[..., Any], vectors: int) -> None:
    """The first `vectors` arguments, and then the box, have an axis for frames if `coords` does."""
    one_by_one = _vmap.over_slices(operator)

    def shapes(*args: Any) -> tuple[Tensor, Tensor]:
        coords, links = args[0], Sites(*args[vectors:]).links
        return coords.new_empty(coords.shape), coords.new_empty(*coords.shape[:-2], len(links), 3)

    def as_frames(info: Any, dims: Any, *args: Any) -> tuple[Any, int]:
        own, sites = vectors + 1, Sites(*args[vectors:])
        is_one_frame = args[0].dim() - (dims[0] is not None) == 2 and sites.offsets is None
        if not is_one_frame or any(dim is not None for dim in dims[own:]):
            return one_by_one(info, dims, *args)

        def stacked(arg: Tensor | None, dim: int | None) -> Tensor | None:
            if arg is None:
                return None
            return arg.expand(info.batch_size, *arg.shape) if dim is None else arg.movedim(dim, 0)

        return operator(*map(stacked, args[:own], dims), *args[own:]), 0

    _library.impl(operator, differentiable, "Autograd")
    _library.impl(operator, _fallback.search_kernel(operator, None), _OTHER_DEVICES)
    register_fake(operator._opname, shapes)
    register_vmap(operator, as_frames)


_register(place, _differentiable_place, 1)
_register(spread, _differentiable_spread, 3)
