"""Guesses the solution of a `SolvedTerm`, such as its induced dipoles, from those of past steps."""

from __future__ import annotations

from functools import cache
from math import comb

import torch
from torch import Tensor

_MEMORY = 6


@cache
def coefficients(count: int) -> tuple[float, ...]:
    """Of the always stable predictor (Kolafa, 2004), for `count` solutions, the newest first."""
    return tuple(
        (-1) ** (age + 1) * age * comb(2 * count, count - age) / comb(2 * count - 2, count - 1)
        for age in range(1, count + 1)
    )


class Predictor:
    """`past` alone decides the guess for a step's forces. They therefore have the same bits however
    often they are computed, as they are after a checkpoint."""

    def __init__(self) -> None:
        self.past: list[Tensor] = []  # the newest first
        self.present: Tensor | None = None  # where the atoms are now, once that is known

    def guess(self) -> Tensor | None:
        if not self.past:
            return None
        first, *others = coefficients(len(self.past))
        total = first * self.past[0]
        for coefficient, solution in zip(others, self.past[1:], strict=True):
            total.add_(solution, alpha=coefficient)
        return total

    def nearest(self) -> Tensor | None:
        """The guess for anything but a step."""
        return self.guess() if self.present is None else self.present.clone()

    def move_on(self) -> None:
        """The atoms have taken a step."""
        if self.present is not None:
            self.past, self.present = [self.present, *self.past][:_MEMORY], None

    def forget(self) -> None:
        self.past, self.present = [], None

    def saved(self, coords: Tensor) -> Tensor:
        """`past`, which must not be empty, as (steps, B, N, values for an atom)."""
        return torch.stack(self.past).reshape(len(self.past), *self._rows(self.past[0], coords))

    def restore(self, saved: Tensor, coords: Tensor) -> None:
        """Solutions that are not shaped like the present one are another model's, and left out."""
        present = self.present
        assert present is not None
        if saved.shape[1:] == self._rows(present, coords):
            self.past = [
                each.to(present, copy=True).view(present.shape) for each in saved[:_MEMORY]
            ]

    @staticmethod
    def _rows(solution: Tensor, coords: Tensor) -> tuple[int, int, int]:
        replicas, atoms, _ = coords.shape
        return replicas, atoms, solution.numel() // (replicas * atoms)
