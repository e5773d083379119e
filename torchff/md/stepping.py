"""Runs plain steps: call by call, or as replays of a CUDA graph."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from ..ops import check_device
from ..ops.md import draw_normals
from .atoms import Atoms, Stream
from .forces import Forces
from .integrators import Integrator, LangevinMiddle, thermal_energies


def noise_scales(integrator: LangevinMiddle, atoms: Atoms) -> Tensor:
    """The velocity that a unit of noise gives a unit mass, in each replica."""
    thermal = thermal_energies(integrator.temperature, len(atoms.positions))
    refilled = -math.expm1(-2 * integrator.friction * integrator.timestep)
    return atoms.positions.new_tensor(thermal * refilled).sqrt()


class Stepper:
    """A step begins and ends with the gradient at the atoms' positions."""

    def __init__(self, integrator: Integrator, atoms: Atoms, forces: Forces) -> None:
        self._atoms, self._forces = atoms, forces
        self._begun = atoms.step.clone()  # ahead of that while a step of two halves is under way
        self._calls = _calls_of_step(integrator, atoms, forces, self._begun)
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
        if self._begun > self._atoms.step:
            for call in self._calls[1:]:
                call()

    def replay(self, steps: int) -> None:
        """A list cannot grow inside a graph. If one overflows, the steps are done again without."""
        atoms = self._atoms
        state = [atoms.positions, atoms.velocities, atoms.coords, atoms.gradient]
        state += [atoms.step, self._begun]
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


def _calls_of_step(
    integrator: Integrator, atoms: Atoms, forces: Forces, begun: Tensor
) -> list[Callable[[], None]]:
    timestep = integrator.timestep
    if not isinstance(integrator, LangevinMiddle):
        return [
            atoms.advance(timestep, timestep / 2, drifts=True, counter=begun),
            forces.update_gradient,
            atoms.advance(timestep, timestep / 2, counter=atoms.step),
        ]
    noise = atoms.new_noise()
    thermostat = noise, noise_scales(integrator, atoms), integrator.decay
    return [
        partial(draw_normals, noise, atoms.step, atoms.seed, int(Stream.THERMOSTAT)),
        atoms.advance(timestep, timestep, drifts=True, counter=atoms.step, thermostat=thermostat),
        forces.update_gradient,
    ]
