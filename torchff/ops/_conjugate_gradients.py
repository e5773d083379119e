"""Preconditioned conjugate gradients, for each system of a batch at once."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor


class ConvergenceError(RuntimeError):
    """Induced moments were not found: they need more iterations, or have no stable solution."""


class AtomGroups:
    """Sums over each system's atoms, for values (N, ...) of systems that are concatenated."""

    def __init__(self, atoms: Tensor, offsets: Tensor | None) -> None:
        self.count = 1 if offsets is None else len(offsets) - 1
        self.sizes: Tensor | int = max(len(atoms), 1)
        self._owners = None
        if offsets is not None and self.count != 1:
            numbers = torch.arange(len(atoms), device=atoms.device)
            self._owners = torch.bucketize(numbers, offsets[1:-1], right=True)
            self.sizes = offsets.diff().clamp(min=1)

    def sum(self, values: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """() for one system, or else (B,)."""
        if self._owners is None:
            return values.sum(dtype=dtype)
        by_atom = values.flatten(1).sum(1, dtype=dtype)
        return by_atom.new_zeros(self.count).index_add(0, self._owners, by_atom)

    def rms(self, values: Tensor) -> Tensor:
        return (self.sum(values.square()) / self.sizes).sqrt()

    def spread(self, values: Tensor) -> Tensor:
        """The result of `sum`, in a shape that multiplies values (N, K)."""
        return values if self._owners is None else values[self._owners, None]


class Solution(NamedTuple):
    """The solution is the preconditioner times `total`, and leaves `residual`."""

    total: Tensor
    residual: Tensor
    iterations: int


def conjugate_gradients(
    product: Callable[[Tensor, Tensor], Tensor],
    precondition: Callable[[Tensor], Tensor],
    residual: Tensor,
    groups: AtomGroups,
    tolerance: Tensor | float,
    max_iterations: int,
    name: str,
) -> Solution:
    """Solves A·x = `residual` (N, K), until each system's preconditioned residual has an RMS over
    its atoms within the tolerance. `name` says what x is, for errors.

    `product(u, p)` gives A·p, where p is the preconditioner M times u. So a matrix such as
    M⁻¹ + T needs no inverse, and M may be singular.
    """
    total = torch.zeros_like(residual)
    u, step = residual, precondition(residual)
    p, size = step, groups.sum(residual * step)
    for iteration in range(max_iterations + 1):
        errors = groups.rms(step)
        unfinished = ~(errors <= tolerance)
        if not unfinished.any():
            return Solution(total, residual, iteration)
        if iteration == max_iterations:
            break
        image = product(u, p)
        curvature = groups.sum(p * image)
        if (unstable := unfinished & ~(curvature > 0)).any():
            raise _instability(name, unstable, curvature)
        length = groups.spread(torch.where(unfinished, size / curvature, 0.0))
        total, residual = total.addcmul(length, u), residual.addcmul(length, image, value=-1)
        step, earlier = precondition(residual), size
        size = groups.sum(residual * step)
        memory = groups.spread(torch.where(unfinished, size / earlier, 0.0))
        u, p = residual.addcmul(memory, u), step.addcmul(memory, p)
    excess = float(torch.where(unfinished, errors / tolerance, 0.0).max())
    raise ConvergenceError(
        f"the {name}{_of_system(unfinished)} did not converge in {max_iterations} iterations:"
        f" the error is {excess:.3g} times the tolerance. Raise max_iterations or the tolerance"
    )


def _of_system(failed: Tensor) -> str:
    return f" of system {int(failed.nonzero()[0])}" if failed.dim() else ""


def _instability(name: str, unstable: Tensor, curvature: Tensor) -> ConvergenceError:
    if math.isfinite(float(curvature[unstable][0])):
        cause = "they grow without bound. Look for atoms too close, or too little damping"
    else:
        cause = "their field is not finite. Look for coincident atoms, or a negative or NaN value"
    return ConvergenceError(f"the {name}{_of_system(unstable)} have no solution, since {cause}")
