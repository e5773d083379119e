"""Autograd and fake rules, written once for each kind of operator.

An energy operator `name(*args)` has a twin, `name_and_gradients(wanted, *args)`. It returns the
energy in float64, then the gradient for each argument whose bit is set in `wanted`, all from one
pass. The gradients are outputs of the energy's own autograd node, so backward only scales them.
Derivatives and devices for which there is no kernel are served by the PyTorch reference.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Sequence
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import is_fake
from torch.autograd import forward_ad

from ..reference.precision import widest
from . import _fallback
from .transforms import outside_transforms, plain_slices

Reference = Callable[..., Tensor]

_library = torch.library.Library("torchff", "FRAGMENT")
# The dispatch key of every device that has no kernel of its own.
_OTHER_DEVICES = "CompositeExplicitAutograd"


def load_extension(directory: str) -> None:
    name = f"torchff_{directory}"
    try:
        importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name != name:
            raise
        # An editable install knows only the modules that there were when it was made.
        spec = PathFinder.find_spec(name, [str(Path(__file__).parents[2])])
        if spec is None or spec.loader is None:
            raise ImportError(f"{name} is not built: run `make build` or `pip install .`") from None
        sys.modules[name] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[name])


def _operator(name: str) -> Any:
    return getattr(torch.ops.torchff, name).default


def _below_autograd(operator: Any, *args: Any) -> Any:
    with torch._C._AutoDispatchBelowAutograd():
        return operator(*args)


def _is_transformed() -> bool:
    """Whether forward mode or torch.func is at work: they would see a kernel as a constant."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def _check(operator: Any, args: Sequence[Any]) -> None:
    """Runs the kernel for its refusals alone, since the reference checks nothing."""
    with outside_transforms():
        for values in plain_slices(args):
            _below_autograd(operator, *values)
            like = next(value for value in values if isinstance(value, Tensor))
            # A GPU reports late, and by then a bad index in the reference has ended its context.
            if _can_wait_for(like):
                _below_autograd(_operator("check_device"), like)


def _can_wait_for(like: Tensor) -> bool:
    if is_fake(like):
        return False
    return like.is_cpu or (like.is_cuda and not torch.cuda.is_current_stream_capturing())


def _without_autocast(reference: Reference) -> Reference:
    """Its backward may run outside this guard, so a reference avoids `@` below float64 too."""

    def guarded(*args: Any) -> Tensor:
        kind = args[0].device.type
        if not (torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)):
            return reference(*args)
        with torch.autocast(kind, enabled=False):
            return reference(*args)

    return guarded


def _tracked(args: Sequence[Any]) -> int:
    """A bit for each argument that backward will want a gradient for."""
    if not torch.is_grad_enabled():
        return 0
    return sum(
        1 << i for i, arg in enumerate(args) if isinstance(arg, Tensor) and arg.requires_grad
    )


def _positions(bits: int) -> list[int]:
    return [i for i in range(bits.bit_length()) if bits >> i & 1]


def _differentiate(
    reference: Reference, args: Sequence[Any], positions: Sequence[int]
) -> tuple[Tensor, Sequence[Tensor]]:
    """The reference's energy, and its partial derivatives for the arguments at `positions`."""

    def energy(*values: Tensor) -> Tensor:
        replaced = dict(zip(positions, values, strict=True))
        return reference(*(replaced.get(i, arg) for i, arg in enumerate(args)))

    if not positions:
        return energy(), ()
    value, pull_back = torch.func.vjp(energy, *(args[i] for i in positions))[:2]
    return value, pull_back(torch.ones_like(value))


def _hessian_product(
    reference: Reference, args: Sequence[Any], directions: dict[int, Tensor], wanted: list[int]
) -> Sequence[Tensor]:
    def slope(*values: Any) -> Tensor:
        gradients = _differentiate(reference, values, list(directions))[1]
        products = zip(gradients, directions.values(), strict=True)
        return torch.stack([(gradient * direction).sum() for gradient, direction in products]).sum()

    return _differentiate(slope, args, wanted)[1]


class _EnergyAndGradients(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, twin: Any, reference: Reference, wanted: int, *args: Any) -> Any:
        outputs = _below_autograd(twin, wanted, *args)
        ctx.reference, ctx.positions = reference, _positions(wanted)
        ctx.constants = [None if isinstance(arg, Tensor) else arg for arg in args]
        tensors = [arg if isinstance(arg, Tensor) else None for arg in args]
        ctx.save_for_backward(*tensors, *outputs[1:])
        ctx.set_materialize_grads(False)
        return tuple(outputs)

    @staticmethod
    def backward(ctx: Any, scale: Tensor | None, *cotangents: Tensor | None) -> Any:
        count, saved = len(ctx.constants), ctx.saved_tensors
        wanted = [i for i in range(count) if ctx.needs_input_grad[3 + i]]
        results: list[Tensor | None] = [None] * count
        if scale is not None:
            for i, gradient in zip(ctx.positions, saved[count:], strict=True):
                if i in wanted:
                    results[i] = scale.to(gradient.dtype) * gradient
        directions = {i: c for i, c in zip(ctx.positions, cotangents, strict=True) if c is not None}
        if directions:
            args = [c if t is None else t for c, t in zip(ctx.constants, saved, strict=False)]
            products = _hessian_product(ctx.reference, args, directions, wanted)
            for i, product in zip(wanted, products, strict=True):
                first_order = results[i]
                results[i] = product if first_order is None else first_order + product
        return None, None, None, *results


def register_fake(name: str, shapes: Callable[..., Any]) -> None:
    """`shapes` makes empty results. Its check also serves calls that mix in meta tensors."""
    operator = _operator(name)

    def fake(*args: Any) -> Any:
        _fallback.common_device(operator, args)
        return shapes(*args)

    torch.library.register_fake(f"torchff::{name}", fake, lib=_library)


def register_energy(name: str, reference: Reference) -> None:
    plain, twin = _operator(name), _operator(f"{name}_and_gradients")
    reference = _without_autocast(reference)

    def energy_and_gradients(wanted: int, *args: Any) -> list[Tensor]:
        if _is_transformed():
            _check(twin, (wanted, *args))
            energy, gradients = _differentiate(reference, args, _positions(wanted))
            return [energy.to(widest(energy)), *gradients]
        tracked = _tracked(args)
        if not tracked:
            return _below_autograd(twin, wanted, *args)
        energy, *gradients = _EnergyAndGradients.apply(twin, reference, wanted | tracked, *args)
        computed = dict(zip(_positions(wanted | tracked), gradients, strict=True))
        return [energy, *(computed[i] for i in _positions(wanted))]

    def energy(*args: Any) -> Tensor:
        if _is_transformed() or _tracked(args):
            return energy_and_gradients(0, *args)[0].to(args[0].dtype)
        return _below_autograd(plain, *args)

    def twin_shapes(wanted: int, *args: Any) -> list[Tensor]:
        gradients = [args[i].new_empty(args[i].shape) for i in _positions(wanted)]
        return [args[0].new_empty((), dtype=widest(args[0])), *gradients]

    _library.impl(plain, energy, "Autograd")
    _library.impl(twin, energy_and_gradients, "Autograd")
    _library.impl(plain, _fallback.value_kernel(plain, reference), _OTHER_DEVICES)
    _library.impl(twin, _fallback.twin_kernel(twin, reference), _OTHER_DEVICES)
    register_fake(name, lambda first, *_: first.new_empty(()))
    register_fake(f"{name}_and_gradients", twin_shapes)


class _Measure(torch.autograd.Function):
    """A value for each row. Its backward is the gradient of the rows' weighted sum."""

    @staticmethod
    def forward(
        ctx: Any, operator: Any, twin: Any, coords: Tensor, rows: Tensor, box: Tensor | None
    ) -> Tensor:
        ctx.twin = twin
        ctx.save_for_backward(coords, rows, box)
        return _below_autograd(operator, coords, rows, box)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> Any:
        coords, rows, box = ctx.saved_tensors
        with_box = ctx.needs_input_grad[4]
        gradients = ctx.twin(0b1001 if with_box else 0b0001, coords, rows, weights, box)
        return None, None, gradients[1], None, gradients[2] if with_box else None


def register_measure(name: str, weighted_sum: str, reference: Reference) -> None:
    reference = _without_autocast(reference)

    def sum_reference(
        coords: Tensor, rows: Tensor, weights: Tensor, box: Tensor | None = None
    ) -> Tensor:
        return (weights * reference(coords, rows, box)).sum()

    register_energy(weighted_sum, sum_reference)
    operator, twin = _operator(name), _operator(f"{weighted_sum}_and_gradients")

    def measure(coords: Tensor, rows: Tensor, box: Tensor | None = None) -> Tensor:
        if _is_transformed():
            _check(operator, (coords, rows, box))
            return reference(coords, rows, box)
        return _Measure.apply(operator, twin, coords, rows, box)

    _library.impl(operator, measure, "Autograd")
    _library.impl(operator, _fallback.value_kernel(operator, reference), _OTHER_DEVICES)
    register_fake(name, lambda coords, rows, *_: coords.new_empty(rows.shape[0]))


def _not_differentiable(name: str) -> RuntimeError:
    return RuntimeError(
        f"torchff::{name} adds in place and has no derivative: differentiate the energy operator"
    )


class _PoisonedForces(torch.autograd.Function):
    """Ties `forces` to the inputs, so that a backward pass through it raises."""

    @staticmethod
    def forward(ctx: Any, forces: Tensor, name: str, *inputs: Tensor) -> Tensor:
        ctx.operator_name = name
        ctx.mark_dirty(forces)
        return forces

    @staticmethod
    def backward(ctx: Any, *_: Tensor) -> Any:
        raise _not_differentiable(ctx.operator_name)


def register_forces(name: str) -> None:
    operator = _operator(name)
    position = [argument.name for argument in operator._schema.arguments].index("forces")

    def add_forces(*args: Any) -> None:
        if _is_transformed():
            raise _not_differentiable(name)
        forces = args[position]
        inputs = [args[i] for i in _positions(_tracked(args)) if i != position]
        if torch.is_grad_enabled() and forces.requires_grad and forces.is_leaf:
            raise ValueError("forces is changed in place, so it must not be a leaf that needs grad")
        _below_autograd(operator, *args)
        if inputs:
            _PoisonedForces.apply(forces, name, *inputs)
        else:
            torch.autograd.graph.increment_version(forces)

    twin = _operator(f"{name.replace('_forces', '_energy')}_and_gradients")
    _library.impl(operator, add_forces, "Autograd")
    _library.impl(operator, _fallback.forces_kernel(operator, twin), _OTHER_DEVICES)
    register_fake(name, lambda *_: None)


def register_search(name: str, shapes: Callable[..., Any], writes: int | None = None) -> None:
    """An operator with integer results. `writes` is the argument that it overwrites, if any."""
    operator = _operator(name)

    def search(*args: Any) -> Any:
        result = _below_autograd(operator, *args)
        if writes is not None:
            torch.autograd.graph.increment_version(args[writes])
        return result

    _library.impl(operator, search, "Autograd")
    _library.impl(operator, _fallback.search_kernel(operator, writes), _OTHER_DEVICES)
    register_fake(name, shapes)
