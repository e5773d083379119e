"""The derivatives of an energy operator, in every mode.

The twin, `name_and_gradients(wanted, *args)`, returns the energy in float64 and then the gradient
for each argument whose bit is set. Those gradients are outputs of the energy's own autograd node,
so backward only scales them. `name_tangents(wanted, varied, tangents, *args)` returns the twin's
derivatives along a direction. That is forward mode and, as a Hessian is symmetric, double backward
too. Its own derivatives, of the third order, come from the PyTorch reference.

In a batch, each system's energy may have a weight of its own in the loss. So an argument that the
systems share is first expanded: then each element of a gradient comes from one system.

These run as the operators' Autograd kernels. torch.func calls such a kernel once for each transform
in force, so each handles one level and redispatches for the rest, as a built-in operator does.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch._functorch.utils import enable_single_level_autograd_function
from torch.autograd import forward_ad
from torch.autograd.function import _SingleLevelFunction

from ..reference.precision import widest
from ._batches import Layout

Reference = Callable[..., Tensor]
Direction = dict[int, Tensor]  # a tangent for each of some arguments, by position


def below_autograd(operator: Any, *args: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*args)


def positions(bits: int) -> list[int]:
    return [i for i in range(bits.bit_length()) if bits >> i & 1]


def _bits(places: Any) -> int:
    return sum(1 << i for i in places)


def tracked(args: Sequence[Any]) -> int:
    """A bit for each argument that backward will want a gradient for."""
    if not torch.is_grad_enabled():
        return 0
    return _bits(i for i, arg in enumerate(args) if isinstance(arg, Tensor) and arg.requires_grad)


def with_tangents(args: Sequence[Any]) -> int:
    """A bit for each that forward mode is at work on. Without a rule it sees a constant."""
    if forward_ad._current_level < 0:
        return 0
    tensors = ((i, arg) for i, arg in enumerate(args) if isinstance(arg, Tensor))
    return _bits(i for i, arg in tensors if forward_ad.unpack_dual(arg).tangent is not None)


def _primal(tensor: Tensor | None) -> Tensor | None:
    return None if tensor is None else forward_ad.unpack_dual(tensor).primal


def _pull_back(function: Callable[..., Any], args: Sequence[Any], places: list[int]) -> Any:
    """`torch.func.vjp` for the arguments at `places`: the result, and its pull-back."""

    def of_chosen(*values: Tensor) -> Any:
        replaced = dict(zip(places, values, strict=True))
        return function(*(replaced.get(i, arg) for i, arg in enumerate(args)))

    return torch.func.vjp(of_chosen, *(args[i] for i in places))[:2]


def reference_tangents(
    reference: Reference, wanted: int, varied: int, tangents: Sequence[Tensor], *args: Any
) -> list[Tensor]:
    def slope(*values: Any) -> Tensor:
        energy, pull_back = _pull_back(reference, values, positions(varied))

        def weighted(weights: Tensor) -> Tensor:
            products = zip(pull_back(weights), tangents, strict=True)
            return torch.stack([(gradient * tangent).sum() for gradient, tangent in products]).sum()

        # In a batch, each system's slope is the derivative for its weight.
        return (torch.func.grad(weighted) if energy.dim() else weighted)(torch.ones_like(energy))

    if not wanted:
        return [slope(*args).to(widest(args[0]))]
    energy, pull_back = _pull_back(slope, args, positions(wanted))
    return [energy.to(widest(energy)), *pull_back(torch.ones_like(energy))]


def _apply(node: Any, compute: Callable[[], list[Tensor]], *args: Any) -> Any:
    """A node's forward runs with both modes off, which would hide it from enclosing transforms."""
    modes = torch.is_grad_enabled(), torch._C._is_fwd_grad_enabled()

    def outputs() -> tuple[Tensor, ...]:
        with torch.set_grad_enabled(modes[0]), forward_ad._set_fwd_grad_enabled(modes[1]):
            return tuple(compute())

    with enable_single_level_autograd_function():
        return node.apply(outputs, *args)


def _save(ctx: Any, args: Sequence[Any], *more: Tensor) -> list[Tensor | None]:
    tensors = [arg if isinstance(arg, Tensor) else None for arg in args]
    ctx.constants = [None if isinstance(arg, Tensor) else arg for arg in args]
    ctx.save_for_backward(*tensors, *more)
    ctx.set_materialize_grads(False)
    return tensors


def _restore(ctx: Any, saved: Sequence[Tensor | None]) -> list[Any]:
    return [c if t is None else t for c, t in zip(ctx.constants, saved, strict=False)]


@dataclass(frozen=True)
class Rules:
    twin: Any
    tangents: Any
    reference: Reference
    layout: Layout
    quadratic: int | None = None  # the position of an argument of at most the second degree

    def energy_and_gradients(self, wanted: int, *args: Any) -> list[Tensor]:
        computed = wanted | (recorded := tracked(args))
        if not (differentiated := recorded | with_tangents(args)):
            return below_autograd(self.twin, wanted, *args)
        shared: list[int] = []
        if shape := self.layout.energy_shape(args):
            shared = [i for i in positions(differentiated) if self.layout.is_shared(i, args)]
            args = tuple(
                a.expand(*shape, *a.shape) if i in shared else a for i, a in enumerate(args)
            )
        compute = partial(below_autograd, self.twin, computed, *args)
        energy, *gradients = _apply(_EnergyAndGradients, compute, self, computed, *args)
        found = dict(zip(positions(computed), gradients, strict=True))
        return [energy, *(found[i].sum(0) if i in shared else found[i] for i in positions(wanted))]

    def hessian_product(self, wanted: int, direction: Direction, args: list[Any]) -> list[Tensor]:
        tangents = list(direction.values())
        # The vmap behind `is_grads_batched` takes no rules for an operator that returns a list.
        batched = any(map(torch._C._functorch.is_legacy_batchedtensor, tangents))
        if not batched and torch.is_grad_enabled() and list(direction) == [self.quadratic]:
            return self._central_difference(wanted, *direction.popitem(), args)
        operator = partial(reference_tangents, self.reference) if batched else self.tangents
        return operator(wanted, _bits(direction), tangents, *args)[1:]

    def _central_difference(
        self, wanted: int, position: int, tangent: Tensor, args: list[Any]
    ) -> list[Tensor]:
        """Exact for a quadratic. It is made of twins, so that a field's second derivatives come
        from kernels too. A step of each system's own size loses the fewest digits."""
        value, layout = args[position], self.layout
        by_system = bool(layout.energy_shape(args)) and not layout.is_shared(position, args)

        def total(values: Tensor) -> Tensor:
            return layout.total(values, position, args) if by_system else values.sum()

        def spread(values: Tensor, place: int = position) -> Tensor:
            return layout.spread(values, place, args) if by_system else values

        # A loss may have any scale, so nothing is squared.
        size, length = (total(each.detach().abs()) for each in (value, tangent))
        size = torch.where(size > 0, size, total(torch.ones_like(value)).clamp(min=1))
        length = torch.where(length > 0, length, 1.0)
        step = tangent / spread(length) * spread(size)
        ahead, behind = (
            self.twin(wanted, *args[:position], value + each, *args[position + 1 :])[1:]
            for each in (step, -step)
        )
        differences = zip(positions(wanted), ahead, behind, strict=True)
        return [(a - b) / spread(2 * size, i) * spread(length, i) for i, a, b in differences]

    def energy_tangents(
        self, wanted: int, varied: int, tangents: list[Tensor], *args: Any
    ) -> list[Tensor]:
        compute = partial(below_autograd, self.tangents, wanted, varied, tangents, *args)
        count, flat = len(tangents), (*tangents, *args)

        def reference(*values: Any) -> list[Tensor]:
            return reference_tangents(
                self.reference, wanted, varied, values[:count], *values[count:]
            )

        if not with_tangents(flat):
            recorded = tracked(flat)
            return list(_apply(_Tangents, compute, reference, *flat)) if recorded else compute()
        if torch._C._are_functorch_transforms_active():  # a kernel cannot start another transform
            raise NotImplementedError(
                "torchff has third derivatives only in reverse mode: use torch.func.grad or jacrev"
                " for the outermost transform"
            )
        return reference(*flat)


class _EnergyAndGradients(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, compute: Any, rules: Rules, computed: int, *args: Any) -> Any:
        outputs = compute()
        ctx.rules, ctx.computed = rules, computed
        ctx.save_for_forward(*_save(ctx, args, *outputs[1:]))
        return outputs

    @staticmethod
    def backward(ctx: Any, scale: Tensor | None, *cotangents: Tensor | None) -> Any:
        count, saved, places = len(ctx.constants), ctx.saved_tensors, positions(ctx.computed)
        wanted = [i for i in range(count) if ctx.needs_input_grad[3 + i]]
        results: list[Tensor | None] = [None] * count
        args = _restore(ctx, saved)
        if scale is not None:
            for i, gradient in zip(places, saved[count:], strict=True):
                if i in wanted:
                    own = ctx.rules.layout.spread(scale, i, args) if scale.dim() else scale
                    results[i] = own.to(gradient.dtype) * gradient
        if direction := {i: c for i, c in zip(places, cotangents, strict=True) if c is not None}:
            products = ctx.rules.hessian_product(_bits(wanted), direction, args)
            for i, product in zip(wanted, products, strict=True):
                first_order = results[i]
                results[i] = product if first_order is None else first_order + product
        return None, None, None, *results

    @staticmethod
    def jvp(ctx: Any, *tangents: Tensor | None) -> Any:
        # Forward mode is off in here, and an enclosing jvp would then get a silent zero.
        with forward_ad._set_fwd_grad_enabled(True):
            primals = [_primal(tensor) for tensor in ctx.saved_tensors]
            args, rules = _restore(ctx, primals), ctx.rules
            varied = _bits(i for i, tangent in enumerate(tangents[3:]) if tangent is not None)
            given = [tangent for tangent in tangents if tangent is not None]
            # From the twin, so that the energy's second derivatives come from kernels too.
            energy, *gradients = rules.twin(varied, *args)
            products = zip(positions(varied), gradients, given, strict=True)
            slopes = [rules.layout.total((g * t).to(energy.dtype), i, args) for i, g, t in products]
            slope = torch.stack(slopes).sum(0)
            if not ctx.computed:
                return (slope,)
            return slope, *rules.tangents(ctx.computed, varied, given, *args)[1:]


class _Tangents(_SingleLevelFunction):
    @staticmethod
    def forward(ctx: Any, compute: Any, reference: Any, *args: Any) -> Any:
        ctx.reference = reference
        _save(ctx, args)
        ctx.set_materialize_grads(True)
        return compute()

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor) -> Any:
        args = _restore(ctx, ctx.saved_tensors)
        wanted = [i for i in range(len(args)) if ctx.needs_input_grad[2 + i]]
        gradients = _pull_back(ctx.reference, args, wanted)[1](list(cotangents))
        by_position = dict(zip(wanted, gradients, strict=True))
        return None, None, *map(by_position.get, range(len(args)))
