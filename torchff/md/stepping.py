"""Runs plain steps: call by call, or as replays of a CUDA graph."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops import check_device
from ..ops.md import draw_normals
from .atoms import Atoms, Stream
from .forces import Forces
from .integrators import Integrator, LangevinMiddle, thermal_energies


class _Stage(NamedTuple):
    """A move of the atoms, which counts itself once it has succeeded, and the forces after it."""

    moves: list[Callable[[], object]]
    forces: list[Callable[[], object]]


def noise_scales(integrator: LangevinMiddle, atoms: Atoms) -> Tensor:
    """The velocity that a unit of noise gives a unit mass, in each replica."""
    thermal = thermal_energies(integrator.temperature, len(atoms.positions))
    refilled = -math.expm1(-2 * integrator.friction * integrator.timestep / integrator.inner_steps)
    return atoms.positions.new_tensor(thermal * refilled).sqrt()


def noise_stream(inner_step: int) -> int:
    return Stream.INNER_STEPS + inner_step - 1 if inner_step else int(Stream.THERMOSTAT)


class Stepper:
    """A step begins and ends with the gradient at the atoms' positions."""

    def __init__(self, integrator: Integrator, atoms: Atoms, forces: Forces) -> None:
        self._atoms, self._forces = atoms, forces
        # The last stage of a step counts in `atoms.step`, and the others here.
        self._early_stages = torch.empty_like(atoms.step)
        self._stages = _stages_of_step(integrator, atoms, forces, self._early_stages)
        torch.mul(atoms.step, len(self._stages) - 1, out=self._early_stages)
        self._calls = _calls_of(self._stages)
        # Only the CPU can look after each step. A GPU's kernels idle once they have failed.
        self._fault = None if atoms.fault.is_cuda else atoms.fault.numpy()
        self._graph: torch.cuda.CUDAGraph | None = None
        self._captured: list[object] = []
        self._stream: torch.cuda.Stream | None = None

    @property
    def has_graphs(self) -> bool:
        return self._atoms.step.is_cuda

    def run(self, steps: int) -> None:
        for _ in range(steps):
            for call in self._calls:
                call()
            if self._fault is not None and self._fault[0]:
                return

    def finish_step(self) -> None:
        """One that Ctrl-C or an error in a term has cut short."""
        if done := int(self._early_stages - self._atoms.step * (len(self._stages) - 1)):
            for call in self._stages[done - 1].forces + _calls_of(self._stages[done:]):
                call()

    def replay(self, steps: int) -> None:
        """A list cannot grow inside a graph. If one overflows, the steps are done again without."""
        atoms = self._atoms
        state = [atoms.positions, atoms.velocities, atoms.coords, atoms.gradient]
        state += [atoms.fast_gradient, atoms.step, self._early_stages]
        saved = [each.clone() for each in state]
        with torch.cuda.device(atoms.step.device):
            graph = self._current_graph()
            for _ in range(steps):
                graph.replay()
        try:
            check_device(atoms.step.device)
        except ValueError:
            for each, before in zip(state, saved, strict=True):
                each.copy_(before)
            atoms.fault.zero_()
            for neighbors in self._forces.lists:
                neighbors.clusters = None
            self._graph = None
            self.run(steps)

    def _current_graph(self) -> torch.cuda.CUDAGraph:
        lists = [each.clusters for each in self._forces.lists]
        places = [each if each is None else (each.data_ptr(), len(each)) for each in lists]
        if self._graph is None or self._captured != [self._forces.binding, *places]:
            self._graph, graph = None, torch.cuda.CUDAGraph()
            self._stream = self._stream or torch.cuda.Stream()  # on this device
            with torch.cuda.graph(graph, stream=self._stream):
                self.run(1)
            self._graph, self._captured = graph, [self._forces.binding, *places]
        return self._graph


def _calls_of(stages: list[_Stage]) -> list[Callable[[], object]]:
    return [call for stage in stages for call in (*stage.moves, *stage.forces)]


def _stages_of_step(
    integrator: Integrator, atoms: Atoms, forces: Forces, early_stages: Tensor
) -> list[_Stage]:
    """r-RESPA is the plain method at the inner step, in which the slow forces act only between two
    outer steps, and there as many times as strongly as there are inner steps."""
    count, is_langevin = integrator.inner_steps, isinstance(integrator, LangevinMiddle)
    timestep, outer_gradient = integrator.timestep / count, atoms.gradient
    weighing: list[Callable[[], object]] = []
    if count > 1:
        outer_gradient = torch.empty_like(atoms.gradient)
        ends = atoms.fast_gradient, atoms.gradient
        weighing.append(partial(torch.lerp, *ends, count, out=outer_gradient))
    noise, thermostat = atoms.new_noise(), None
    if isinstance(integrator, LangevinMiddle):
        thermostat = noise, noise_scales(integrator, atoms), integrator.decay

    stages = []
    for inner in range(count):
        is_first, is_last = inner == 0, inner == count - 1
        moves = weighing * is_first
        if is_langevin:
            moves.append(partial(draw_normals, noise, atoms.step, atoms.seed, noise_stream(inner)))
        advance = atoms.advance(
            timestep, timestep / 2 if is_first and not is_langevin else timestep, drifts=True,
            counter=atoms.step if is_last and is_langevin else early_stages, thermostat=thermostat,
            gradient=outer_gradient if is_first else atoms.fast_gradient,
        )  # fmt: skip
        update = forces.update_gradient if is_last else forces.update_fast_gradient
        stages.append(_Stage([*moves, advance, partial(forces.move_on, not is_last)], [update]))
    if not is_langevin:
        kick = atoms.advance(timestep, timestep / 2, counter=atoms.step, gradient=outer_gradient)
        stages.append(_Stage([*weighing, kick], []))
    return stages
