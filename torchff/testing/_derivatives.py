"""Derivatives of every order and mode, against finite differences of the operator itself."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence

import numpy as np
import torch
from torch import Tensor
from torch.autograd import forward_ad

from ._compare import Arguments, Energy, assert_near, real_names

STEP = 1e-6
DIFFERENCE_TOLERANCE = 1e-6
EXACT_TOLERANCE = 1e-10  # between two routes to one number in float64


def magnitude(value: Tensor) -> float:
    return (value.abs().mean().item() if value.numel() else 0.0) or 1.0


@contextlib.contextmanager
def deterministic() -> Iterator[None]:
    before = torch.are_deterministic_algorithms_enabled()
    warn_only = torch.is_deterministic_algorithms_warn_only_enabled()
    # Only a warning, since a reference may use operators of torch that have no such form.
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(before, warn_only=warn_only)


class Line:
    """An energy as a function of its real tensors, and a direction that moves them all.

    `slack` multiplies the tolerance of each check.
    """

    def __init__(
        self, operator: Energy, arguments: Arguments, rng: np.random.Generator, slack: float = 1.0
    ) -> None:
        self.operator, self.arguments, self.slack = operator, arguments, slack
        self.names = real_names(arguments)
        self.values = tuple(arguments[name] for name in self.names)
        self.directions = tuple(
            value.new_tensor(rng.uniform(-0.1, 0.1, value.shape)) * magnitude(value)
            for value in self.values
        )

    def energy(self, *values: Tensor) -> Tensor:
        return self.operator(**self.arguments | dict(zip(self.names, values, strict=True)))

    def at(self, step: float | Tensor) -> list[Tensor]:
        return [x + step * dx for x, dx in zip(self.values, self.directions, strict=True)]

    def leaves(self, step: float = 0.0) -> list[Tensor]:
        return [value.requires_grad_() for value in self.at(step)]

    def gradients(self, step: float = 0.0) -> tuple[Tensor, ...]:
        leaves = self.leaves(step)
        return torch.autograd.grad(self.energy(*leaves), leaves)

    def along(self, gradients: Iterable[Tensor]) -> Tensor:
        pairs = zip(gradients, self.directions, strict=True)
        return torch.stack([(g * dx).sum() for g, dx in pairs]).sum()

    def variation(self) -> float:
        """What the energy would change by along the line if no two contributions cancelled."""
        pairs = zip(self.gradients(), self.directions, strict=True)
        return sum((g * dx).abs().sum().item() for g, dx in pairs)

    def hessian_product(self) -> list[Tensor]:
        ahead, behind = self.gradients(STEP), self.gradients(-STEP)
        return [(a - b) / (2 * STEP) for a, b in zip(ahead, behind, strict=True)]

    def assert_near(
        self,
        actual: Sequence[Tensor],
        expected: Sequence[Tensor],
        tolerance: float,
        label: str = "derivative",
    ) -> None:
        for name, found, wanted in zip(self.names, actual, expected, strict=True):
            assert_near(found, wanted, self.slack * tolerance, f"{label} for {name}")

    def check_slopes(self) -> None:
        """Moves one argument at a time, uphill in each element, so that nothing cancels."""
        # A difference of two energies is no better than their rounding.
        least = 0.01 * (abs(self.energy(*self.values).item()) + self.variation())
        for place, gradient in enumerate(self.gradients()):
            uphill = self.directions[place].copysign(gradient)
            before, value, after = self.values[:place], self.values[place], self.values[place + 1 :]
            ahead, behind = (
                self.energy(*before, value + step * uphill, *after) for step in (STEP, -STEP)
            )
            slope, label = (ahead - behind) / (2 * STEP), f"slope along {self.names[place]}"
            tolerance = self.slack * DIFFERENCE_TOLERANCE
            assert_near((gradient * uphill).sum(), slope, tolerance, label, least)

    def gradcheck(self, fast: bool) -> None:
        """Every element is moved in turn, or if `fast` all along one direction."""
        tolerance = self.slack * 1e-5
        torch.autograd.gradcheck(
            self.energy, self.leaves(), eps=1e-7, atol=tolerance, rtol=tolerance, fast_mode=fast
        )

    def gradgradcheck(self) -> None:
        atol, rtol = self.slack * 1e-5, self.slack * 1e-3
        torch.autograd.gradgradcheck(
            self.energy, self.leaves(), atol=atol, rtol=rtol, fast_mode=True
        )

    def check_double_backward(self) -> None:
        leaves = self.leaves()
        gradients = torch.autograd.grad(self.energy(*leaves), leaves, create_graph=True)
        products = torch.autograd.grad(self.along(gradients), leaves)
        self.assert_near(products, self.hessian_product(), DIFFERENCE_TOLERANCE, "Hessian product")

    def check_forward_mode(self, least: float = 0.0) -> None:
        with forward_ad.dual_level():
            energy = self.energy(*map(forward_ad.make_dual, self.values, self.directions))
            slope = forward_ad.unpack_dual(energy).tangent
        slope = torch.zeros_like(energy) if slope is None else slope
        tolerance = self.slack * EXACT_TOLERANCE
        assert_near(slope, self.along(self.gradients()), tolerance, "slope", least)
