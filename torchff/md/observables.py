"""What can be read from a simulation. Reading changes nothing."""

from __future__ import annotations

import torch
from torch import Tensor

from .atoms import Atoms
from .forces import Forces
from .integrators import BOLTZMANN

AMU_PER_NM3 = 1.66053906892e-3  # g/cm³


class Observables:
    """Vectors are new tensors in the model's dtype. Other quantities are in float64, with one
    value for each replica."""

    _atoms: Atoms
    _forces: Forces
    _remove_com_every: int

    def _update(self) -> None:
        """Makes the gradient current, or raises if the run has blown up."""
        raise NotImplementedError

    @property
    def step_count(self) -> int:
        return int(self._atoms.step)

    @property
    def coords(self) -> Tensor:
        """In nm, in the input's order. Each atom's path is continuous, and is never wrapped."""
        return self._vectors(self._atoms.unwrapped())

    @property
    def wrapped_coords(self) -> Tensor:
        """With each molecule whole, and its centre in the box."""
        positions, box = self._atoms.positions, self._atoms.box
        if box is not None:
            positions = positions - self._atoms.molecules.cells(positions, box) @ box
        return self._vectors(self._atoms.with_sites(positions))

    @property
    def velocities(self) -> Tensor:
        return self._vectors(self._atoms.velocities)

    @property
    def forces(self) -> Tensor:
        """Those that the next step will use, without the constraints' own."""
        self._update()
        return -self._forces.shown(self._atoms.gradient)

    @property
    def box(self) -> Tensor | None:
        return None if self._atoms.model_box is None else self._vectors(self._atoms.model_box)

    @property
    def potential_energy(self) -> Tensor:
        """In kJ/mol. Steps compute no energy, so this costs most of a force call."""
        self._update()
        return self._forces.shown(self._forces.energy())

    @property
    def kinetic_energy(self) -> Tensor:
        """Without that of the centre of mass, if its motion is being removed."""
        atoms, velocities = self._atoms, self._atoms.velocities
        if self._remove_com_every:
            velocities = velocities - atoms.drift_velocity(velocities)
        return self._forces.shown((velocities.square().sum(2) * atoms.masses).sum(1) / 2)

    @property
    def degrees_of_freedom(self) -> int:
        moving = int((self._atoms.masses > 0).sum()) - bool(self._remove_com_every)
        return 3 * moving - len(self._atoms.constraints.pairs)

    @property
    def temperature(self) -> Tensor:
        return 2 * self.kinetic_energy / (max(self.degrees_of_freedom, 1) * BOLTZMANN)

    @property
    def volume(self) -> Tensor:
        if (box := self._atoms.box) is None:
            raise ValueError("the simulation must have a box to have a volume, got none")
        return self._forces.shown(torch.linalg.det(box.cpu()).abs().to(box.device))

    @property
    def density(self) -> Tensor:
        """In g/cm³."""
        return AMU_PER_NM3 * self._atoms.masses.sum() / self.volume

    def _vectors(self, values: Tensor) -> Tensor:
        return self._forces.shown(values).to(self._atoms.coords.dtype, copy=True)
