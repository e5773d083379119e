"""Energy operators whose value is that of a Lagrangian where it is stationary in some variables.

The gradient is then the Lagrangian's own, with the variables held. A second derivative adds their
response, which is one more linear solve. No derivative passes through the solver's iterations.

These kernels are Python, and call other operators, so they serve every device.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from itertools import zip_longest
from typing import Any, NoReturn, Protocol

import torch
from torch import Tensor

from ._batches import Layout
from ._checks import Arguments, check_solver, check_tangents, chosen_reals, with_tensors_checked
from ._derivatives import positions
from ._fallback import owned
from ._rules import define_energy, register_energy_rules, register_kernel


class Problem(Protocol):
    """It is made from the operator's arguments, in which the Lagrangian is differentiable."""

    def lagrangian(self, variables: Tensor) -> Tensor:
        """In float64, for each system."""

    def solve(self) -> Tensor:
        """The variables at which it is stationary."""

    def respond(self, load: Tensor) -> Tensor:
        """How they move if `load` is added to its gradient for them: −H⁻¹·load."""


def register_stationary(
    name: str,
    arguments: str,
    problem: Callable[..., Problem],
    check_shapes: Callable[[Arguments], None],
    per_atom: Mapping[str, int],
    per_row: Mapping[str, int] | None = None,
    quadratic_in: str | None = None,
) -> None:
    """Defines `name`, its twin and its tangents. `problem` gets the arguments, then `offsets`."""
    plain, twin, tangents = define_energy(name, arguments)
    layout = Layout(plain, tables=(), per_atom=per_atom, per_row=per_row)

    def checked(wanted: int, args: tuple[Any, ...]) -> Arguments:
        named = dict(zip_longest(layout.names, args))
        check_solver(named)
        check_shapes(named)
        chosen_reals("wanted", wanted, named)
        return named

    def solved(differentiated: int, args: tuple[Any, ...]) -> tuple[Problem, Tensor, list[Any]]:
        copies = list(map(_detached, args))
        for i in positions(differentiated):
            copies[i].requires_grad_()
        own = problem(*copies)
        with torch.no_grad():
            return own, own.solve(), copies

    def energy_and_gradients(wanted: int, *args: Any) -> list[Tensor]:
        checked(wanted, args)
        # This turns autograd back on, which is off in a kernel.
        with torch.inference_mode(False), torch.enable_grad():
            own, variables, copies = solved(wanted, args)
            energy = own.lagrangian(variables).reshape(layout.energy_shape(args))
            gradients = _gradients(energy.sum(), [copies[i] for i in positions(wanted)])
        return owned([energy, *gradients])

    def energy_tangents(wanted: int, varied: int, given: list[Tensor], *args: Any) -> list[Tensor]:
        check_tangents(given, chosen_reals("varied", varied, checked(wanted, args)))
        with torch.inference_mode(False), torch.enable_grad():
            own, variables, copies = solved(wanted | varied, args)
            moved, leaves = ([copies[i] for i in positions(bits)] for bits in (varied, wanted))
            energy = own.lagrangian(variables.requires_grad_()).reshape(layout.energy_shape(args))
            # Each system's slope is the derivative for its weight.
            weights = torch.ones_like(energy).requires_grad_()
            balance, *gradients = _gradients((weights * energy).sum(), [variables, *moved], True)
            products = [(g * _detached(t)).sum() for g, t in zip(gradients, given, strict=True)]
            slope, load, *held = _gradients(sum(products), [weights, variables, *leaves])
            with torch.no_grad():
                response = own.respond(load if leaves else torch.zeros_like(load))
            relaxed = _gradients((balance * response).sum(), leaves)
        return owned([slope, *map(torch.add, held, relaxed)])

    def no_reference(*_: Any) -> NoReturn:
        raise NotImplementedError(
            "an energy with induced moments has first and second derivatives only, and does not"
            " take is_grads_batched or vectorize=True: use torch.func.jacrev or hessian instead"
        )

    def energy(*args: Any) -> Tensor:
        return energy_and_gradients(0, *args)[0].to(args[0].dtype)

    register_kernel(plain, with_tensors_checked(plain, energy))
    register_kernel(twin, with_tensors_checked(twin, energy_and_gradients))
    register_kernel(tangents, with_tensors_checked(tangents, energy_tangents))
    register_energy_rules(name, no_reference, layout, quadratic_in)


def _detached(arg: Any) -> Any:
    if not isinstance(arg, Tensor):
        return arg
    return arg.clone() if arg.is_inference() else arg.detach()


def _gradients(total: Any, leaves: list[Tensor], create_graph: bool = False) -> tuple[Tensor, ...]:
    if not (leaves and total.requires_grad):
        return tuple(map(torch.zeros_like, leaves))
    return torch.autograd.grad(
        total, leaves, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )
