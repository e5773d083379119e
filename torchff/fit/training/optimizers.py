"""Adam and L-BFGS, as functions from one state to the next.

torch.optim's change their state in place, and its L-BFGS cannot back away from a loss that is not
finite. Here a step that fails or is interrupted leaves the last state whole, ready to be saved.
"""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from ...ops import ConvergenceError
from .objective import Evaluation

Memory = dict[str, np.ndarray]
Evaluate = Callable[[np.ndarray], Evaluation]

_BETAS, _EPSILON = (0.9, 0.999), 1e-8

_PAIRS = 100  # far more than is usual, since parameters are few and the loss is dear
_DESCENT, _CURVATURE = 1e-4, 0.9  # of Wolfe's conditions
_TRIALS = 20
# In the parameters' scales. A long leap could strand one where its bound leaves it no gradient.
_FIRST_MOVE, _LONGEST_MOVE = 0.1, 4.0
_ROUNDING = 4 * np.finfo(np.float64).eps


def adam_step(
    now: Evaluation, memory: Memory, step: int, rate: float, evaluate: Evaluate
) -> tuple[Evaluation, Memory]:
    """`step` counts from one."""
    first, second = _BETAS
    mean = first * memory.get("mean", 0.0) + (1 - first) * now.gradient
    square = second * memory.get("square", 0.0) + (1 - second) * now.gradient**2
    move = mean / (1 - first**step) / (np.sqrt(square / (1 - second**step)) + _EPSILON)
    return evaluate(now.point - rate * move), {"mean": mean, "square": square}


def lbfgs_step(
    now: Evaluation, memory: Memory, evaluate: Evaluate
) -> tuple[Evaluation, Memory] | None:
    """None if no lower loss can be found."""
    if not now.gradient.any():
        return None
    nothing = np.zeros((0, len(now.point)))
    moves, changes = memory.get("moves", nothing), memory.get("changes", nothing)
    found = None
    if len(moves):
        found = _search(now, _direction(now.gradient, moves, changes), evaluate)
    if found is None:
        moves = changes = nothing
        found = _search(now, -_FIRST_MOVE / np.abs(now.gradient).max() * now.gradient, evaluate)
    if found is None:
        return None
    move, change = found.point - now.point, found.gradient - now.gradient
    if move @ change > 1e-10 * np.linalg.norm(move) * np.linalg.norm(change):
        moves, changes = np.vstack([moves, move])[-_PAIRS:], np.vstack([changes, change])[-_PAIRS:]
    return found, {"moves": moves, "changes": changes}


def _direction(gradient: np.ndarray, moves: np.ndarray, changes: np.ndarray) -> np.ndarray:
    """−H·gradient, for the inverse Hessian H that the pairs imply."""
    products = (moves * changes).sum(axis=1)
    direction, shares = -gradient, np.zeros(len(moves))
    for index in reversed(range(len(moves))):
        shares[index] = (moves[index] * direction).sum() / products[index]
        direction = direction - shares[index] * changes[index]
    direction = direction * (products[-1] / np.square(changes[-1]).sum())
    for move, change, product, share in zip(moves, changes, products, shares, strict=True):
        direction = direction + (share - (change * direction).sum() / product) * move
    return direction


def _search(now: Evaluation, direction: np.ndarray, evaluate: Evaluate) -> Evaluation | None:
    """A point along `direction` that meets Wolfe's weak conditions, or at least lies lower."""
    slope = float(now.gradient @ direction)
    if not slope < 0:
        return None
    longest = _LONGEST_MOVE / np.abs(direction).max()
    short, long, length = 0.0, math.inf, min(1.0, longest)
    best = None
    for _ in range(_TRIALS):
        if -slope * length <= _ROUNDING * abs(now.loss):
            break
        try:
            trial = evaluate(now.point + length * direction)
            rise = trial.loss - now.loss if trial.is_finite else math.inf
        except ConvergenceError:  # induced dipoles may have no solution that far out
            rise = math.inf
        if rise > _DESCENT * length * slope:
            long = length
        else:
            short, best = length, trial
            if trial.gradient @ direction >= _CURVATURE * slope or length == longest:
                break
        if long == math.inf:
            length = min(4 * length, longest)
        elif short:
            length = (short + long) / 2
        else:  # to the minimum of the parabola through what is known
            length *= max(0.1, -slope * length / (2 * (rise - slope * length)))
    return best
