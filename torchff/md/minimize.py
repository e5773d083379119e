"""L-BFGS on the surface where the constraints hold. Each replica takes its own steps."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import ConvergenceError
from .atoms import Atoms
from .forces import Forces

_MEMORY = 8
_LONGEST_MOVE, _FIRST_MOVE = 0.03, 0.005  # nm, for any one atom
_BACKTRACK, _LEAST_SHARE = 0.3, 1e-6
# Rounding, and pairs that cross the cutoff, blur an energy by about this share. Below that, the
# forces tell whether a step went downhill.
_BLUR = 2e-6

Progress = Callable[[int, float, float], None]


class Minimization(NamedTuple):
    """With replicas, the highest energy and force among them, and whether all have converged."""

    energy: float
    rms_force: float  # over the components of the forces, less what the constraints bear
    iterations: int
    converged: bool


def minimize(
    atoms: Atoms, forces: Forces, tolerance: float, max_iterations: int, callback: Progress | None
) -> Minimization:
    mobile = (atoms.masses > 0).double()
    components = 3 * max(float(mobile.sum()), 1)
    positions = atoms.positions.clone()
    energy, gradient = _evaluate(atoms, forces, mobile)
    if not energy.isfinite().all():
        atom = int(atoms.gradient.abs().nan_to_num(torch.inf).amax((0, 2)).argmax())
        raise ValueError(f"the energy and forces must be finite to be minimised: see atom {atom}")
    history: deque[tuple[Tensor, Tensor, Tensor]] = deque(maxlen=_MEMORY)
    scale = _FIRST_MOVE / _longest(gradient)
    share, moves = torch.ones_like(energy), torch.zeros_like(positions)
    take_step = atoms.advance(1.0, drifts=True, velocities=moves, inverse_masses=mobile)
    iteration = 0
    try:
        while True:
            rms = (_dot(gradient, gradient) / components).sqrt()
            active = (rms > tolerance) & (share > _LEAST_SHARE)
            if callback:
                callback(iteration, float(energy.max()), float(rms.max()))
            if iteration == max_iterations or not active.any():
                worst = float(rms.max())
                return Minimization(float(energy.max()), worst, iteration, worst <= tolerance)
            iteration += 1

            direction = _direction(gradient, history, scale)
            limit = (_LONGEST_MOVE / _longest(direction)).clamp(max=1)
            torch.mul(direction, limit * share * active, out=moves)
            atoms.place(positions)
            take_step()
            if failure := atoms.take_failure():
                share[failure[0]] *= _BACKTRACK
                continue
            try:
                new_energy, new_gradient = _evaluate(atoms, forces, mobile)
            except ConvergenceError:  # the move has brought polarizable atoms too close
                share *= _BACKTRACK
                continue
            step, change = atoms.positions - positions, new_gradient - gradient
            blurred = new_energy - energy <= _BLUR * energy.abs()
            downhill = blurred & (_dot(gradient + new_gradient, step) < 0)
            better = active & ((new_energy < energy) | downhill)

            curvature = _dot(step, change)
            useful = better & (curvature > 0)
            if useful.any():
                history.append((step, change, (1 / curvature).where(useful, 0)))
            scale = (curvature / _dot(change, change)).where(useful, scale * (1 + better))
            share = torch.where(better, 1, share * _BACKTRACK)
            for _, _, weight in history:  # after three failures, what was learnt misleads
                weight *= share > _BACKTRACK**2.5
            positions = atoms.positions.where(better, positions)
            energy, gradient = (
                new_energy.where(better, energy),
                new_gradient.where(better, gradient),
            )
    finally:
        atoms.place(positions)


def _evaluate(atoms: Atoms, forces: Forces, mobile: Tensor) -> tuple[Tensor, Tensor]:
    """The energy is infinite, and the gradient zero, in a replica where either is not finite."""
    energy = forces.energy(with_gradient=True)[:, None, None]
    finite = energy.isfinite() & atoms.gradient.abs().amax((1, 2), keepdim=True).isfinite()
    if not finite.all():
        forces.forget_solutions()  # or the next evaluation would start from NaN
    gradient = atoms.constrained(atoms.gradient.where(finite, 0), mobile)
    return energy.where(finite, torch.inf), gradient


def _direction(
    gradient: Tensor, history: deque[tuple[Tensor, Tensor, Tensor]], scale: Tensor
) -> Tensor:
    """Nocedal's two loops."""
    direction, amounts = -gradient, []
    for step, change, weight in reversed(history):
        amounts.append(weight * _dot(step, direction))
        direction.addcmul_(amounts[-1], change, value=-1)
    direction *= scale
    for (step, change, weight), amount in zip(history, reversed(amounts), strict=True):
        direction.addcmul_(amount - weight * _dot(change, direction), step)
    return direction


def _dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum((1, 2), keepdim=True)


def _longest(vectors: Tensor) -> Tensor:
    return vectors.norm(dim=2, keepdim=True).amax(1, keepdim=True).clamp(min=1e-100)
