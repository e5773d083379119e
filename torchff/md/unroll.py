"""The steps of a simulation in plain PyTorch, so that autograd can follow them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from .atoms import Atoms
from .integrators import Integrator, LangevinMiddle
from .stepping import noise_scales, noise_stream

_MOST_NEWTON_STEPS = 50


class Trajectory(NamedTuple):
    """The state after each step, along a new first axis."""

    coords: Tensor
    velocities: Tensor


class _Groups:
    """Groups with equally many constraints, each solved as one dense system."""

    def __init__(self, atoms: Atoms, rows: np.ndarray) -> None:
        self.pairs = torch.as_tensor(atoms.constraints.pairs[rows], device=atoms.masses.device)
        self.lengths = atoms.masses.new_tensor(atoms.constraints.lengths[rows])
        self.weights = atoms.inverse_masses[self.pairs] * atoms.masses.new_tensor([-1, 1])
        shared = self.pairs[:, :, None, :, None] == self.pairs[:, None, :, None, :]
        # How far an impulse along one constraint stretches another.
        on_ends = shared * self.weights[:, None, :, None, :]
        self.coupling = (on_ends[..., 1, :] - on_ends[..., 0, :]).sum(-1)

    def links(self, values: Tensor) -> Tensor:
        return values[:, self.pairs[..., 1]] - values[:, self.pairs[..., 0]]

    def corrected(self, values: Tensor, along: Tensor, slopes: Tensor, excess: Tensor) -> Tensor:
        """After the impulses `along` the links that remove `excess`, to first order."""
        impulses = torch.linalg.solve(self.coupling * (slopes @ along.mT), -excess[..., None])
        moves = (impulses * along)[..., None, :] * self.weights[..., None]
        return values.index_add(1, self.pairs.flatten(), moves.flatten(1, 3))

    def velocities(self, positions: Tensor, velocities: Tensor) -> Tensor:
        links = self.links(positions)
        return self.corrected(velocities, links, links, (links * self.links(velocities)).sum(-1))

    def positions(self, old: Tensor, positions: Tensor) -> Tensor:
        along = self.links(old)
        for _ in range(_MOST_NEWTON_STEPS):
            links = self.links(positions)
            excess = links.square().sum(-1) - self.lengths**2
            # One step past convergence, since derivatives converge a step later than values.
            positions = self.corrected(positions, along, 2 * links, excess)
            if (excess.abs() < 1e-9 * self.lengths**2).all():
                return positions
        raise ValueError("the constraints cannot be met: the time step may be too long")


def unrolled_steps(
    integrator: Integrator, atoms: Atoms, force: Callable[[Tensor, bool], Tensor], x: Tensor,
    v: Tensor, remove_com_every: int,
) -> Iterator[tuple[Tensor, Tensor]]:  # fmt: skip
    """Positions and velocities, (B, N, 3), with the noise that the native steps would get.

    `force(x, only_fast)` is that of all the terms, or of the fast ones.
    """
    sizes = np.unique(np.bincount(atoms.constraints.labels[atoms.constraints.pairs[:, 0]]))
    groups = [_Groups(atoms, atoms.constraints.groups_of_size(n)) for n in sizes[sizes > 0]]
    count, w = integrator.inner_steps, atoms.inverse_masses[:, None]
    dt = integrator.timestep / count

    def outer_force(x: Tensor) -> Tensor:
        return force(x, False) if count == 1 else force(x, True).lerp(force(x, False), count)

    def kicked(x: Tensor, v: Tensor, impulse: Tensor) -> Tensor:
        v = v + impulse * w
        for each in groups:
            v = each.velocities(x, v)
        return v

    def drifted(x: Tensor, before: Tensor, after: Tensor) -> tuple[Tensor, Tensor]:
        new = free = x + (before + after) * (dt / 2)
        for each in groups:
            new = each.positions(x, new)
        return new, after + (new - free) / dt

    v, step, forces = v * (w > 0), int(atoms.step), None
    while True:
        if isinstance(integrator, LangevinMiddle):
            for inner in range(count):
                v = kicked(x, v, (force(x, True) if inner else outer_force(x)) * dt)
                noise = atoms.normals(noise_stream(inner), atoms.step.new_tensor(step))
                noise *= noise_scales(integrator, atoms)[:, None, None] * w.sqrt()
                x, v = drifted(x, v, v * integrator.decay + noise)
        else:
            forces = outer_force(x) if forces is None else forces
            for inner in range(count):
                v = kicked(x, v, force(x, True) * dt if inner else forces * (dt / 2))
                x, v = drifted(x, v, v)
            forces = outer_force(x)
            v = kicked(x, v, forces * (dt / 2))
        step += 1
        if remove_com_every and step % remove_com_every == 0:
            v = v - atoms.drift_velocity(v)
        yield x, v
