"""Registers the autograd, vmap and fake rules, written once for each kind of operator."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..reference.precision import widest
from . import _fallback
from ._derivatives import Reference, Rules, below_autograd, positions, tracked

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


def _is_transformed() -> bool:
    """Whether forward mode or torch.func is at work."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def _without_autocast(reference: Reference) -> Reference:
    """Its backward may run outside this guard, so a reference avoids `@` below float64 too."""

    def guarded(*args: Any) -> Tensor:
        kind = args[0].device.type
        if not (torch.amp.is_autocast_available(kind) and torch.is_autocast_enabled(kind)):
            return reference(*args)
        with torch.autocast(kind, enabled=False):
            return reference(*args)

    return guarded


def register_fake(name: str, shapes: Callable[..., Any]) -> None:
    """`shapes` makes empty results. Its check also serves calls that mix in meta tensors."""
    operator = _operator(name)

    def fake(*args: Any) -> Any:
        _fallback.common_device(operator, args)
        return shapes(*args)

    torch.library.register_fake(f"torchff::{name}", fake, lib=_library)


def _register_slices(operator: Any) -> None:
    """Under vmap, the operator is called on each slice in turn."""

    def over_slices(info: Any, dims: Any, *args: Any) -> tuple[Any, int]:
        def select(arg: Any, dim: Any, index: int) -> Any:
            if isinstance(arg, list) and isinstance(dim, list):
                return [select(*each, index) for each in zip(arg, dim, strict=True)]
            return arg if dim is None else arg.select(dim, index)

        slices = [operator(*select(list(args), list(dims), i)) for i in range(info.batch_size)]
        if not slices:
            raise ValueError(f"vmap over {operator.name()} needs at least one slice, got none")
        if isinstance(slices[0], Tensor):
            return torch.stack(slices), 0
        return [torch.stack(column) for column in zip(*slices, strict=True)], 0

    torch.library.register_vmap(operator, over_slices, lib=_library)


def register_energy(name: str, reference: Reference) -> None:
    plain, twin = _operator(name), _operator(f"{name}_and_gradients")
    tangents, reference = _operator(f"{name}_tangents"), _without_autocast(reference)
    rules = Rules(twin, tangents, reference)

    def energy(*args: Any) -> Tensor:
        if _is_transformed() or tracked(args):
            return rules.energy_and_gradients(0, *args)[0].to(args[0].dtype)
        return below_autograd(plain, *args)

    def twin_shapes(wanted: int, *args: Any) -> list[Tensor]:
        gradients = [args[i].new_empty(args[i].shape) for i in positions(wanted)]
        return [args[0].new_empty((), dtype=widest(args[0])), *gradients]

    _library.impl(plain, energy, "Autograd")
    _library.impl(twin, rules.energy_and_gradients, "Autograd")
    _library.impl(tangents, rules.energy_tangents, "Autograd")
    _library.impl(plain, _fallback.value_kernel(plain, reference), _OTHER_DEVICES)
    _library.impl(twin, _fallback.twin_kernel(twin, reference), _OTHER_DEVICES)
    _library.impl(tangents, _fallback.tangents_kernel(tangents, reference), _OTHER_DEVICES)
    register_fake(name, lambda first, *_: first.new_empty(()))
    register_fake(f"{name}_and_gradients", twin_shapes)
    register_fake(f"{name}_tangents", lambda wanted, _, __, *args: twin_shapes(wanted, *args))
    for operator in (plain, twin, tangents):
        _register_slices(operator)


class _Measure(torch.autograd.Function):
    """A value for each row. Its backward is the gradient of the rows' weighted sum."""

    @staticmethod
    def forward(
        ctx: Any, operator: Any, twin: Any, coords: Tensor, rows: Tensor, box: Tensor | None
    ) -> Tensor:
        ctx.twin = twin
        ctx.save_for_backward(coords, rows, box)
        return below_autograd(operator, coords, rows, box)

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
            # Each value is the sum's gradient for its weight, and the twin has rules for all modes.
            return twin(0b0100, coords, rows, coords.new_zeros(rows.shape[:1]), box)[1]
        return _Measure.apply(operator, twin, coords, rows, box)

    _library.impl(operator, measure, "Autograd")
    _library.impl(operator, _fallback.value_kernel(operator, reference), _OTHER_DEVICES)
    _register_slices(operator)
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
        inputs = [args[i] for i in positions(tracked(args)) if i != position]
        if torch.is_grad_enabled() and forces.requires_grad and forces.is_leaf:
            raise ValueError("forces is changed in place, so it must not be a leaf that needs grad")
        below_autograd(operator, *args)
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
        result = below_autograd(operator, *args)
        if writes is not None:
            torch.autograd.graph.increment_version(args[writes])
        return result

    _library.impl(operator, search, "Autograd")
    _library.impl(operator, _fallback.search_kernel(operator, writes), _OTHER_DEVICES)
    register_fake(name, shapes)
