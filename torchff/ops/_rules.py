"""Registers the autograd, vmap and fake rules, written once for each kind of operator."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable, Mapping, Sequence
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad

from ..reference.precision import widest
from . import _fallback, _vmap
from ._batches import Layout
from ._checks import with_tensors_checked
from ._derivatives import Reference, Rules, below_autograd, positions, tracked

_library = torch.library.Library("torchff", "FRAGMENT")
# The dispatch key of every device that has no kernel of its own.
_OTHER_DEVICES = "CompositeExplicitAutograd"

LAYOUTS: dict[str, Layout] = {}  # of every energy operator, by name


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


def is_transformed() -> bool:
    """Whether forward mode or torch.func is at work."""
    return forward_ad._current_level >= 0 or torch._C._are_functorch_transforms_active()


def without_autocast(reference: Reference) -> Reference:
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


def register_vmap(operator: Any, rule: _vmap.Rule) -> None:
    torch.library.register_vmap(operator, rule, lib=_library)


def register_kernel(operator: Any, kernel: Callable[..., Any]) -> None:
    """For every device that has no native one."""
    _library.impl(operator, kernel, _OTHER_DEVICES)


def energy_operators(name: str) -> tuple[Any, Any, Any]:
    return _operator(name), _operator(f"{name}_and_gradients"), _operator(f"{name}_tangents")


def define_energy(name: str, arguments: str) -> tuple[Any, Any, Any]:
    """The schemas of an energy operator that has no extension, as common/operator.h makes them."""
    rest = f"{arguments}, Tensor? offsets=None) -> Tensor"
    _library.define(f"{name}({rest}")
    _library.define(f"{name}_and_gradients(int wanted, {rest}[]")
    _library.define(f"{name}_tangents(int wanted, int varied, Tensor[] tangents, {rest}[]")
    return energy_operators(name)


def register_energy(
    name: str,
    reference: Reference,
    combines: bool = False,
    tables: Sequence[str] | None = None,
    per_atom: Mapping[str, int] | None = None,
    per_row: Mapping[str, int] | None = None,
    quadratic_in: str | None = None,
) -> None:
    """`reference` is for one system. The energy is of at most the second degree in the argument
    `quadratic_in`, whose gradient is a quantity in its own right, such as a field. `Layout`
    explains the other arguments."""
    plain, twin, tangents = energy_operators(name)
    layout = LAYOUTS[name] = Layout(plain, combines, tables, per_atom, per_row)
    reference = without_autocast(layout.over_systems(reference))
    register_kernel(plain, _fallback.value_kernel(plain, reference))
    register_kernel(twin, _fallback.twin_kernel(twin, reference))
    register_kernel(tangents, _fallback.tangents_kernel(tangents, reference))
    register_energy_rules(name, reference, layout, quadratic_in)


def register_energy_rules(
    name: str, reference: Reference, layout: Layout, quadratic_in: str | None
) -> None:
    """All but the kernels. `reference` takes batches."""
    plain, twin, tangents = energy_operators(name)
    quadratic = None if quadratic_in is None else layout.names.index(quadratic_in)
    rules = Rules(twin, tangents, reference, layout, quadratic)

    def energy(*args: Any) -> Tensor:
        if is_transformed() or tracked(args):
            return rules.energy_and_gradients(0, *args)[0].to(args[0].dtype)
        return below_autograd(plain, *args)

    def twin_shapes(wanted: int, *args: Any) -> list[Tensor]:
        gradients = [args[i].new_empty(args[i].shape) for i in positions(wanted)]
        return [args[0].new_empty(layout.energy_shape(args), dtype=widest(args[0])), *gradients]

    _library.impl(plain, energy, "Autograd")
    _library.impl(twin, rules.energy_and_gradients, "Autograd")
    _library.impl(tangents, rules.energy_tangents, "Autograd")
    register_fake(name, lambda *args: args[0].new_empty(layout.energy_shape(args)))
    register_fake(f"{name}_and_gradients", twin_shapes)
    register_fake(f"{name}_tangents", lambda wanted, _, __, *args: twin_shapes(wanted, *args))
    for operator, leading in ((plain, 0), (twin, 1), (tangents, 3)):
        register_vmap(operator, _vmap.energy_rule(operator, layout, leading))


def register_composite(name: str, signature: str, function: Callable[..., Any]) -> None:
    """An operator made of others, which give it all its rules."""
    _library.define(name + signature)
    _library.impl(
        name, with_tensors_checked(_operator(name), function), "CompositeImplicitAutograd"
    )
    _library.impl(name, function, "FuncTorchBatchedDecomposition")


class _Measure(torch.autograd.Function):
    """A value for each row. Its backward is the gradient of the rows' weighted sum."""

    @staticmethod
    def forward(ctx: Any, operator: Any, twin: Any, *args: Tensor | None) -> Tensor:
        ctx.twin = twin
        ctx.save_for_backward(*args)
        return below_autograd(operator, *args)

    @staticmethod
    def backward(ctx: Any, weights: Tensor) -> Any:
        coords, rows, box, offsets = ctx.saved_tensors
        with_box = ctx.needs_input_grad[4]
        gradients = ctx.twin(0b1001 if with_box else 0b0001, coords, rows, weights, box, offsets)
        return None, None, gradients[1], None, gradients[2] if with_box else None, None


def register_measure(name: str, weighted_sum: str, reference: Reference) -> None:
    def sum_reference(
        coords: Tensor, rows: Tensor, weights: Tensor, box: Tensor | None = None
    ) -> Tensor:
        return (weights * reference(coords, rows, box)).sum()

    register_energy(weighted_sum, sum_reference)
    operator, twin = _operator(name), _operator(f"{weighted_sum}_and_gradients")

    def zeros(coords: Tensor, rows: Tensor, *_: Any) -> Tensor:
        return coords.new_zeros((*coords.shape[:-2], *rows.shape[:1]))

    def by_twin(coords: Tensor, rows: Tensor, *rest: Any) -> Tensor:
        """Each value is the sum's gradient for its weight, and the twin has rules for all modes."""
        return twin(0b0100, coords, rows, zeros(coords, rows), *rest)[1]

    def measure(
        coords: Tensor, rows: Tensor, box: Tensor | None = None, offsets: Tensor | None = None
    ) -> Tensor:
        if is_transformed():
            return by_twin(coords, rows, box, offsets)
        return _Measure.apply(operator, twin, coords, rows, box, offsets)

    _library.impl(operator, measure, "Autograd")
    _library.impl(operator, _fallback.value_kernel(operator, by_twin), _OTHER_DEVICES)
    register_vmap(operator, _vmap.over_slices(operator))
    register_fake(name, zeros)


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
        if is_transformed():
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
    _library.impl(operator, with_tensors_checked(operator, add_forces), "Autograd")
    _library.impl(operator, _fallback.forces_kernel(operator, twin), _OTHER_DEVICES)
    register_fake(name, lambda *_: None)


def register_search(
    name: str,
    shapes: Callable[..., Any],
    writes: int | None = None,
    autograd: Callable[..., Any] | None = None,
) -> None:
    """`writes` is the argument that the search overwrites, if any. One that gives reals as well as
    integers needs an `autograd` kernel."""
    operator = _operator(name)

    def search(*args: Any) -> Any:
        result = below_autograd(operator, *args)
        if writes is not None:
            torch.autograd.graph.increment_version(args[writes])
        return result

    _library.impl(operator, autograd or search, "Autograd")
    _library.impl(operator, _fallback.search_kernel(operator, writes), _OTHER_DEVICES)
    register_fake(name, shapes)
