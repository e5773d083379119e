"""Solves A·q + μ = b with Σ q fixed, and differentiates the solution implicitly.

A is the hardnesses plus the Coulomb matrix, and is never formed. The backward pass of a solve is
another solve, with a total of zero, so derivatives of any order never pass through an iteration.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from ...ops._conjugate_gradients import AtomGroups, conjugate_gradients
from ..electrostatics.geometry import Geometry, retraced


@dataclass(frozen=True)
class ChargeProblem:
    """Values for atoms are (N,). A `matrix` is what A depends on: coords, box, widths and
    hardnesses."""

    geometry: Geometry
    groups: AtomGroups
    diagonal: Tensor
    tolerance: float
    max_iterations: int

    def product(self, charges: Tensor, *matrix: Any) -> Tensor:
        *places, hardnesses = matrix
        at = retraced(self.geometry, *places)
        potential = at.potential(charges.reshape(places[0].shape[:-1]))
        return hardnesses * charges + potential.flatten()

    def energy(self, charges: Tensor, drives: Tensor, *matrix: Any) -> Tensor:
        *places, hardnesses = matrix
        own = self.sum(charges * (drives + 0.5 * hardnesses * charges))
        coulomb = retraced(self.geometry, *places).energy(charges.reshape(places[0].shape[:-1]))
        return own + coulomb.reshape(own.shape)

    def sum(self, values: Tensor) -> Tensor:
        return self.groups.sum(values[:, None])

    def mean(self, values: Tensor) -> Tensor:
        return self.sum(values) / self.groups.sizes

    def spread(self, values: Tensor) -> Tensor:
        return self.groups.spread(values).flatten()

    def solve(self, load: Tensor, totals: Tensor | None, *matrix: Any) -> Tensor:
        softness = 1 / self.diagonal
        shares = softness / self.spread(self.sum(softness))

        def level(potentials: Tensor) -> Tensor:
            """A common potential moves no charge, and its rounding would swamp the residual."""
            return potentials - self.spread(self.sum(shares * potentials))

        start = torch.zeros_like(load)
        if totals is not None and totals.any():
            start = shares * self.spread(totals)
            load = level(load) - self.product(start, *matrix)
        # A loss may have any scale, so nothing is squared before this.
        load = level(load)
        scale = self.spread(self.mean((softness * load).abs()))
        scale = torch.where(scale == 0, 1.0, scale)
        solution = conjugate_gradients(
            lambda _, step: level(self.product(step[:, 0], *matrix))[:, None],
            lambda residual: (softness * level(residual[:, 0]))[:, None],
            level(load / scale)[:, None],
            self.groups,
            self.tolerance,
            self.max_iterations,
            "charges",
        )
        return start + scale * (softness * level(solution.total[:, 0]))


class Solve(torch.autograd.Function):
    """(problem, load, totals or None for zeros, *matrix) to the charges."""

    @staticmethod
    def forward(ctx: Any, problem: ChargeProblem, load: Tensor, totals: Any, *matrix: Any) -> Any:
        charges = problem.solve(load, totals, *matrix)
        ctx.problem = problem
        ctx.save_for_backward(charges, *matrix)
        ctx.set_materialize_grads(False)
        return charges

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> Any:
        problem, (gradient,), (charges, *matrix) = ctx.problem, given, ctx.saved_tensors
        if gradient is None:
            return (None,) * len(ctx.needs_input_grad)
        _refuse_batched(gradient)
        response = Solve.apply(problem, gradient, None, *matrix)
        of_totals = None
        if ctx.needs_input_grad[2]:
            of_totals = problem.mean(gradient - problem.product(response, *matrix))
        of_matrix = _partials(
            problem.product, [charges, *matrix], [False, *ctx.needs_input_grad[3:]], -response
        )
        return None, response, of_totals, *of_matrix[1:]


class Minimum(torch.autograd.Function):
    """(problem, charges, totals, drives, *matrix) to the energy. It is stationary in the charges,
    so they get no gradient and forces need no solve. The forces still depend on them."""

    @staticmethod
    def forward(ctx: Any, problem: ChargeProblem, charges: Tensor, _: Tensor, *rest: Any) -> Any:
        ctx.problem = problem
        ctx.save_for_backward(charges, *rest)
        ctx.set_materialize_grads(False)
        return problem.energy(charges, *rest)

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> Any:
        problem, (weights,), needs = ctx.problem, given, ctx.needs_input_grad
        if weights is None:
            return (None,) * len(needs)
        _refuse_batched(weights)
        potentials, *rest = _partials(problem.energy, ctx.saved_tensors, needs[2:], weights)
        return None, None, None if potentials is None else problem.mean(potentials), *rest


def _partials(
    function: Callable[..., Tensor], args: Sequence[Any], wanted: Sequence[bool], weights: Tensor
) -> list[Any]:
    """Pulls `weights` back to each argument with the others held, though they depend on it."""
    if not any(wanted):
        return [None] * len(args)
    keeps_graph = torch.is_grad_enabled()
    if not keeps_graph:
        args = [None if each is None else each.detach() for each in args]
    with torch.enable_grad():
        own = [
            (each.view_as(each) if each.requires_grad else each.detach().requires_grad_())
            if needed
            else each
            for each, needed in zip(args, wanted, strict=True)
        ]
        chosen = [each for each, needed in zip(own, wanted, strict=True) if needed]
        found = iter(
            torch.autograd.grad(
                function(*own), chosen, weights, create_graph=keeps_graph, allow_unused=True
            )
        )
    return [next(found) if needed else None for needed in wanted]


def _refuse_batched(gradient: Tensor) -> None:
    if torch._C._functorch.is_legacy_batchedtensor(gradient):
        raise NotImplementedError(
            "ChargeEquilibration takes neither is_grads_batched nor vectorize=True: take one"
            " gradient at a time"
        )
