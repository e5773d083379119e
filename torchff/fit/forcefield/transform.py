"""Maps unconstrained offsets smoothly to values that keep their bounds and their sums.

A bound is a mirror with a rounded edge. So an optimum on it is an ordinary minimum, and a step
beyond it leads back inside, where a clamp or a sigmoid would leave no gradient.
"""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from .selection import Variable

_EDGE = 0.05  # the half-width of a rounded edge, in natural scales
_INSET = 1e-4  # of that. On the bound itself the slope is 0, and this far inside it is 0.01.
_FAR = 10.0  # a bound that no charge reaches
_RESIDUAL = 1e-13
_MOST_STEPS = 200


class Transform:
    """`sums` holds a row of weights for each sum of the values that must stay as it starts.

    It works in float64 on the CPU.
    """

    def __init__(self, variables: Sequence[Variable], sums: np.ndarray) -> None:
        start, low, high, scale = np.reshape([each[2:6] for each in variables], (-1, 4)).T.copy()
        self.sums = None
        if len(tied := np.flatnonzero(sums.any(0))):
            if np.isfinite([low[tied], high[tied]]).any():
                low[tied] = np.maximum(low[tied], start[tied] - _FAR)
                high[tied] = np.minimum(high[tied], start[tied] + _FAR)
            self.sums = _Sums(tied, sums[:, tied], *(a[tied] for a in (start, low, high, scale)))
        self.low, self.high = _tensors(low, high)

        # Energies go with √ε, whose slope is infinite at 0.
        squared = np.array([each.slots[0].kind.is_epsilon for each in variables], dtype=bool)
        self.squared = torch.from_numpy(squared) if squared.any() else None
        scale[squared] = np.sqrt(start[squared] + scale[squared]) - np.sqrt(start[squared])
        for each in (start, low, high):
            each[squared] = np.sqrt(each[squared])

        edge = np.minimum(_EDGE * scale, (high - low) / 4)
        origin = start.copy()
        for room, inwards in ((start - low, 1), (high - start, -1)):
            near = room < edge
            room, own = room[near], edge[near]
            origin[near] += inwards * (
                2 * np.sqrt(own * np.maximum(room, _INSET * own)) - own - room
            )
        self.origin, self.scale, self.edge = _tensors(origin, scale, edge)
        self.floor, self.ceiling = _tensors(low - edge, high + edge)
        self.is_bounded = bool(np.isfinite([low, high]).any())
        is_closed = (self.ceiling - self.floor).isfinite()
        self.middle = torch.where(is_closed, (self.floor + self.ceiling) / 2, 0)
        self.period = torch.where(is_closed, 2 * (self.ceiling - self.floor), 0)

    def __call__(self, offsets: Tensor) -> Tensor:
        values = torch.addcmul(self.origin, self.scale, offsets.cpu().double())
        if self.is_bounded:
            values = self._mirrored(values)
        if self.squared is not None:
            values = torch.where(self.squared, values.square(), values)
        if self.sums is not None:
            values = self.sums.restored(values)
        # Only rounding can have crossed a bound.
        return values.clamp(self.low, self.high) if self.is_bounded else values

    def pinned(self) -> list[int]:
        """The values that the sums leave no freedom."""
        return [] if self.sums is None else self.sums.pinned

    def _mirrored(self, x: Tensor) -> Tensor:
        turns = ((x.detach() - self.middle) / self.period).round().nan_to_num(0, 0, 0)
        x = x - turns * self.period
        x = x + 2 * ((self.floor - x).relu() - (x - self.ceiling).relu())
        below = (self.floor + 2 * self.edge - x).relu()
        above = (x - self.ceiling + 2 * self.edge).relu()
        return x + (below.square() - above.square()) / (4 * self.edge)


class _Sums:
    """Shares out what the sums are off by. A value takes less the nearer it is to a bound."""

    def __init__(
        self, index: np.ndarray, sums: np.ndarray, start: np.ndarray, low: np.ndarray,
        high: np.ndarray, scale: np.ndarray,
    ) -> None:  # fmt: skip
        _, sizes, rows = np.linalg.svd(sums, full_matrices=False)
        rows = rows[sizes > 1e-9 * sizes[0]]
        self.pinned: list[int] = index[(rows**2).sum(0) > 1 - 1e-9].tolist()
        self.index, self.rows, self.start = _tensors(index, rows, start)
        self.is_bounded = bool(np.isfinite(low).any())
        if self.is_bounded:
            width = high - low
            inset = np.minimum(scale / width, 0.5)
            share = np.clip((start - low) / width, inset, 1 - inset)
            rates = scale**2 / (width * share * (1 - share))
            self.low, self.width, self.rates = _tensors(low, width, rates)
            self.pulls = (self.rows * self.rates).T
        else:
            pulls = rows * scale**2
            (self.pulls,) = _tensors(np.linalg.solve(pulls @ rows.T, pulls).T)

    def restored(self, values: Tensor) -> Tensor:
        own = values[self.index]
        if self.is_bounded:
            own = self._within_bounds(own)
        else:
            own = own - self.pulls @ (self.rows @ (own - self.start))
        return values.index_copy(0, self.index, own)

    def _within_bounds(self, values: Tensor) -> Tensor:
        """Newton's method on the values' log-odds between their bounds."""
        given = ((values - self.low) / self.width).logit(1e-15)
        odds = given.detach()
        for _ in range(_MOST_STEPS):
            step, residual = self._newton(odds)
            if not residual > _RESIDUAL:
                break
            # A step of at most 1 always goes downhill.
            while step.abs().max() > 1 and self._potential(odds - step) > self._potential(odds):
                step = step / 2
            odds = odds - step
        else:
            raise ValueError("the bounds must leave room to keep each net charge: widen them")
        # From the solution, two more steps give derivatives that are right to the third order.
        odds = odds + (given - given.detach())
        for _ in range(2):
            odds = odds - self._newton(odds)[0]
        return self.low + self.width * odds.sigmoid()

    def _potential(self, odds: Tensor) -> Tensor:
        """A convex function, whose gradient along the steps is what the sums are off by."""
        areas = self.width * odds.logaddexp(torch.zeros_like(odds)) + (self.low - self.start) * odds
        return (areas / self.rates).sum()

    def _newton(self, odds: Tensor) -> tuple[Tensor, float]:
        shares = odds.sigmoid()
        residual = self.rows @ (self.low + self.width * shares - self.start)
        slopes = self.rows * (self.width * (shares * (-odds).sigmoid()).clamp(min=1e-14))
        step = self.pulls @ torch.linalg.solve_ex(slopes @ self.pulls, residual)[0]
        return step, float(residual.detach().abs().max())


def _tensors(*arrays: np.ndarray) -> list[Tensor]:
    return [torch.from_numpy(np.array(each)) for each in arrays]
