"""Molecular dynamics of a model."""

from __future__ import annotations

import secrets
from collections.abc import Mapping, Sequence
from itertools import islice
from typing import NoReturn

import numpy as np
import torch
from torch import Tensor

from ..model import Model
from ..ops import ConvergenceError, check_device
from ..terms import arrays
from ..terms.arrays import checked_count, checked_positive
from . import state as states
from .atoms import Atoms, Stream
from .barostat import new_tuning, try_volume
from .constraints import Constraints
from .errors import BlowUpError
from .forces import Forces
from .inputs import check_barostat, check_integrator, checked_frames, checked_vectors
from .integrators import Integrator, LangevinMiddle, MonteCarloBarostat, thermal_energies
from .kinds import leaves
from .minimize import Minimization, Progress, minimize
from .molecules import Molecules, find_links
from .observables import Observables
from .splitting import fast_names
from .stepping import Stepper
from .unroll import Trajectory, unrolled_steps

_COM_INTERVAL, _WRAP_INTERVAL = 100, 1000
_STEPS_BETWEEN_CHECKS = 100  # of a GPU, which must be waited for


class Simulation(Observables):
    """Moves one system, `coords` (N, 3), or replicas of it, (B, N, 3).

    It begins by applying the constraints. Without `velocities`, it draws them at the integrator's
    temperature, if that has one. Atoms with no mass stay where they are, unless they are sites.

    The motion of the centre of mass is removed every `remove_com_every` steps, or never for 0. By
    default that is 100, unless fixed atoms, restraints or other terms may exert a net force. A GPU
    replays the step as a graph if `cuda_graph`: by default, where all the terms are native.
    """

    def __init__(
        self, model: Model, coords: Tensor, box: Tensor | None, integrator: Integrator,
        seed: int | None = None, *, velocities: Tensor | None = None,
        barostat: MonteCarloBarostat | None = None, remove_com_every: int | None = None,
        constraint_tolerance: float = 1e-8, cuda_graph: bool | None = None,
    ) -> None:  # fmt: skip
        frames, boxes, masses = checked_frames(model, coords, box)
        seed = secrets.randbits(63) if seed is None else checked_count("seed", seed)
        if not 1e-13 <= arrays.number("constraint_tolerance", constraint_tolerance) <= 1e-2:
            raise ValueError(
                f"constraint_tolerance must be from 1e-13 to 0.01, got {constraint_tolerance}"
            )
        check_integrator(integrator)
        self._model, self._cuda_graph = model, cuda_graph
        with torch.inference_mode(False):
            constraints = Constraints(model, masses.cpu().numpy())
            is_atom = model._has_own_position()
            molecules = Molecules(find_links(model, constraints.pairs, len(masses)), is_atom)
            self._atoms = atoms = Atoms(
                frames, boxes, masses, constraints, molecules, model.virtual_sites, is_atom,
                float(constraint_tolerance), seed,
            )  # fmt: skip
            self._forces = Forces(model, atoms, integrator, batched=coords.dim() == 3)
        self._given_com_interval = remove_com_every
        self._remove_com_every = self._com_interval()
        self._tuning = new_tuning(len(frames))
        self._failure: BlowUpError | None = None
        self._barostat: MonteCarloBarostat | None = None
        self._time_origin, self._gradient_is_stale = 0.0, True
        self._use(integrator, integrator.timestep)
        self.barostat = barostat

        self.set_coords(coords)
        if velocities is not None:
            self.set_velocities(velocities)
        elif isinstance(integrator, LangevinMiddle):
            self.draw_velocities(integrator.temperature)

    @property
    def model(self) -> Model:
        """Changes to its terms count from the next call on. Masses and constraints are fixed."""
        return self._model

    @property
    def seed(self) -> int:
        return self._atoms.seed

    @property
    def remove_com_every(self) -> int:
        return self._remove_com_every

    @property
    def constraint_tolerance(self) -> float:
        return self._atoms.tolerance

    @property
    def time(self) -> float:
        return self._time_origin + self.step_count * self._integrator.timestep

    @property
    def integrator(self) -> Integrator:
        """Assign another to change the temperature or the time step."""
        return self._integrator

    @integrator.setter
    def integrator(self, integrator: Integrator) -> None:
        check_integrator(integrator)
        check_barostat(self._barostat, integrator, self._atoms)
        fast_names(leaves(self._model, self._atoms.sites), integrator)  # refuses unknown ones
        self._catch_up()
        self._use(integrator, self._integrator.timestep)

    @property
    def barostat(self) -> MonteCarloBarostat | None:
        return self._barostat

    @barostat.setter
    def barostat(self, barostat: MonteCarloBarostat | None) -> None:
        check_barostat(barostat, self._integrator, self._atoms)
        self._barostat = barostat

    def step(self, steps: int = 1) -> None:
        """How the steps are divided among calls makes no difference. Raises `BlowUpError`, or
        `ConvergenceError` from a term's solver."""
        try:
            self._step(checked_count("steps", steps))
        except ConvergenceError as error:
            if failure := self._atoms.take_failure():  # the solver met what was left of that move
                self._blow_up(*failure)
            raise ConvergenceError(
                f"the simulation stopped after step {self.step_count}: {error}"
            ) from error

    def _step(self, steps: int) -> None:
        atoms = self._atoms
        self._update()
        if self._cuda_graph and (solved := next(iter(self._forces.predictors), None)):
            raise ValueError(f"cuda_graph must not be true, since {solved!r} waits for its solver")
        graph = self._forces.suits_a_graph if self._cuda_graph is None else self._cuda_graph
        run = self._stepper.replay if graph and self._stepper.has_graphs else self._stepper.run
        intervals = [_STEPS_BETWEEN_CHECKS, _WRAP_INTERVAL, self._remove_com_every]
        intervals.append(self._barostat.interval if self._barostat else 0)
        now = self.step_count
        end = now + steps
        while now < end:
            count = min(end - now, *(each - now % each for each in intervals if each))
            self._gradient_is_stale = True  # in case of an interruption
            run(count)
            if failure := atoms.take_failure():
                self._blow_up(*failure)
            now += count
            if self._tend(now):
                self._forces.update_gradient()
            self._tended, self._gradient_is_stale = now, False

    def minimize(
        self, tolerance: float = 10.0, max_iterations: int = 1000, callback: Progress | None = None
    ) -> Minimization:
        """Moves downhill until the RMS force is below `tolerance`, in kJ/mol/nm.

        `callback(iteration, energy, rms_force)` sees each iteration, which is one force call.
        """
        tolerance = checked_positive("tolerance", tolerance)
        max_iterations = checked_count("max_iterations", max_iterations)
        self._update()
        self._gradient_is_stale, atoms = True, self._atoms
        try:
            return minimize(atoms, self._forces, tolerance, max_iterations, callback)
        finally:
            self._forces.forget_solutions()
            atoms.velocities.copy_(atoms.constrained(atoms.velocities))

    def set_coords(self, coords: Tensor, box: Tensor | None = None) -> None:
        """Moves the atoms, and the box if one is given. This also revives a run that blew up,
        with its atoms at rest."""
        atoms = self._atoms
        self._follow_model()
        positions = self._checked("coords", coords)
        if box is not None:
            if atoms.box is None:
                raise ValueError("box must be None, since the simulation has none, got a box")
            _, box, _ = checked_frames(self._model, self._forces.shown(atoms.coords), box)
        self._gradient_is_stale = True
        atoms.restart_from(positions, box, at_rest=self._failure is not None)
        self._failure = None
        self._use(self._integrator, self._integrator.timestep)
        self._forces.forget_solutions()
        self._forces.follow_box()
        self._update()

    def set_velocities(self, velocities: Tensor) -> None:
        """In nm/ps. Their parts along the constraints are dropped."""
        self._catch_up()
        atoms = self._atoms
        atoms.velocities.copy_(atoms.constrained(self._checked("velocities", velocities)))

    def draw_velocities(self, temperature: float | Sequence[float]) -> None:
        """From the Maxwell-Boltzmann distribution. They depend on the seed and the step."""
        self._catch_up()
        atoms = self._atoms
        thermal = atoms.masses.new_tensor(thermal_energies(temperature, len(atoms.positions)))
        widths = (thermal[:, None] * atoms.inverse_masses).sqrt()[..., None]
        drawn = atoms.constrained(atoms.normals(Stream.VELOCITIES, atoms.step) * widths)
        atoms.velocities.copy_(drawn - bool(self._remove_com_every) * atoms.drift_velocity(drawn))

    def unroll(
        self, steps: int, coords: Tensor | None = None, velocities: Tensor | None = None
    ) -> Trajectory:
        """The next `steps`, differentiable for the model's parameters and for a start that is
        given here. The simulation itself stays where it is."""
        steps, atoms, shown = checked_count("steps", steps, 1), self._atoms, self._forces.shown
        if self._barostat:
            raise ValueError("barostat must be None to unroll: its moves have no derivative")
        self._update()
        x, v = (
            own if given is None else self._checked(name, given, detach=False)
            for name, given, own in (
                ("coords", coords, atoms.unwrapped()),
                ("velocities", velocities, atoms.velocities.clone()),
            )
        )
        box, dtype = self.box, atoms.coords.dtype
        away = atoms.unwrapped() - atoms.positions  # the constraints need molecules whole
        fast = self._forces.fast_model() if self._integrator.inner_steps > 1 else self._model

        def force(positions: Tensor, only_fast: bool) -> Tensor:
            model = fast if only_fast else self._model
            frames, graph = shown(positions + away).to(dtype), torch.is_grad_enabled()
            return model.energy_and_forces(frames, box, graph)[1].reshape(x.shape).double()

        each_step = unrolled_steps(
            self._integrator, atoms, force, x - away, v, self._remove_com_every
        )
        rows = ((shown(x + away), shown(v)) for x, v in islice(each_step, steps))
        path, speeds = (torch.stack(each).to(dtype) for each in zip(*rows, strict=True))
        if atoms.sites:
            path = torch.stack([self._model.place_sites(frame, box) for frame in path])
        return Trajectory(path, speeds)

    def state_dict(self) -> dict[str, Tensor]:
        """Copies on the CPU. With them the same model, options and threads go on bit for bit."""
        self._update()
        if len(wild := (~self._atoms.gradient.isfinite()).nonzero()):  # the next step would fail
            self._blow_up(*wild[0, :2].tolist())
        return self._collect()

    def load_state_dict(self, state: Mapping[str, Tensor]) -> None:
        self._follow_model()
        states.check_fit(state, self._collect())
        self._gradient_is_stale = True
        states.restore(state, self._atoms, self._forces, self._tuning)
        self._time_origin, self._failure = float(state["time_origin"]), None
        self._use(self._integrator, float(state["timestep"]))
        self._update()
        if states.restore_solutions(state, self._atoms, self._forces):
            self._gradient_is_stale = True
            self._update()

    def __getstate__(self) -> NoReturn:
        raise TypeError("a Simulation cannot be pickled or copied: use state_dict or a checkpoint")

    def _checked(self, name: str, values: Tensor, detach: bool = True) -> Tensor:
        like = self._forces.shown(self._atoms.positions)
        return checked_vectors(name, values, like, self._atoms.is_atom, detach)

    def _collect(self) -> dict[str, Tensor]:
        clock = self._time_origin, self._integrator.timestep
        return states.collect(self._atoms, self._forces, self._tuning, *clock)

    def _use(self, integrator: Integrator, earlier_timestep: float) -> None:
        """Makes the calls of a step anew, from the present step and seed."""
        with torch.inference_mode(False):
            self._stepper = Stepper(integrator, self._atoms, self._forces)
        self._integrator = self._forces.integrator = integrator
        self._tended = self.step_count
        self._time_origin += self._tended * (earlier_timestep - integrator.timestep)

    def _follow_model(self) -> None:
        if self._model.virtual_sites is not self._atoms.sites:
            raise ValueError("the model must keep its virtual_sites: make a new Simulation")
        if not self._forces.follow_model():
            return
        self._gradient_is_stale, atoms = True, self._atoms
        self._remove_com_every = self._com_interval()
        links = find_links(self._model, atoms.constraints.pairs, len(atoms.masses))
        if not all(map(np.array_equal, links, atoms.molecules.links)):
            atoms.regroup(Molecules(links, atoms.is_atom))

    def _catch_up(self) -> None:
        """Completes what an interruption has left half done."""
        if self._gradient_is_stale and not self._failure:
            self._stepper.finish_step()
            if failure := self._atoms.take_failure():
                self._blow_up(*failure)
            if self._tended != (now := self.step_count):
                self._tend(now)
                self._tended = now

    def _update(self) -> None:
        if self._failure:
            raise self._failure
        self._follow_model()
        self._catch_up()
        if self._gradient_is_stale or not self._forces.all_built_in:
            self._gradient_is_stale = True
            self._forces.update_gradient()
            check_device(self._atoms.step.device)
            self._gradient_is_stale = False

    def _tend(self, step: int) -> bool:
        """What is done only now and then. True if it moved the atoms."""
        atoms, barostat = self._atoms, self._barostat
        if self._remove_com_every and step % self._remove_com_every == 0:
            atoms.velocities -= atoms.drift_velocity(atoms.velocities)
        if wraps := atoms.model_box is not None and step % _WRAP_INTERVAL == 0:
            atoms.wrap()
        if not barostat or step % barostat.interval:
            return wraps
        assert isinstance(self._integrator, LangevinMiddle)
        thermal = thermal_energies(self._integrator.temperature, len(atoms.positions))
        lists = [each.clusters for each in self._forces.lists]
        if try_volume(barostat, thermal, self._tuning, atoms, self._forces, step):
            self._forces.follow_box()
            return True
        # A checkpoint recomputes the gradient, so it must be the one that the present lists give.
        return wraps or any(
            old is not new.clusters for old, new in zip(lists, self._forces.lists, strict=True)
        )

    def _blow_up(self, replica: int, atom: int) -> NoReturn:
        check_device(self._atoms.step.device)  # on a GPU, bad input also shows as NaN
        self._failure = BlowUpError(
            self.step_count + 1, atom, replica if self._forces.batched else None
        )
        raise self._failure

    def _com_interval(self) -> int:
        given, all_move = self._given_com_interval, not self._atoms.fixed
        if given is None:
            return _COM_INTERVAL if all_move and self._forces.conserves_momentum else 0
        if checked_count("remove_com_every", given) and not all_move:
            raise ValueError(f"remove_com_every must be 0 when some atoms are fixed, got {given}")
        return int(given)
