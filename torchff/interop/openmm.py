"""A model as a force in an OpenMM system."""

from __future__ import annotations

from typing import Any

import numpy as np

from ..io.extras import require
from ..ops import check_device
from ..terms import Term
from ._hosted import as_input, as_output, for_wrapped_atoms


class _Computation:
    """A class, so that OpenMM can pickle it when it copies or serialises the system."""

    def __init__(self, model: Term, periodic: bool | None) -> None:
        self.model, self.nanometer = for_wrapped_atoms(model), require("openmm.unit").nanometer
        if periodic is None:
            periodic = any(each.periodic for each in model.modules() if isinstance(each, Term))
        self.periodic = bool(periodic)

    def __call__(self, state: Any) -> tuple[float, np.ndarray]:
        def read(quantity: Any) -> Any:
            return as_input(self.model, quantity.value_in_unit(self.nanometer))

        coords = read(state.getPositions(asNumpy=True))
        box = read(state.getPeriodicBoxVectors(asNumpy=True)) if self.periodic else None
        energy, forces = self.model.energy_and_forces(coords, box)
        check_device(coords.device)
        return energy.item(), as_output(forces)


def to_openmm_force(model: Term, *, periodic: bool | None = None) -> Any:
    """An `openmm.PythonForce`. By default it is given the box if any term requires one."""
    computation = _Computation(model, periodic)
    force = require("openmm").PythonForce(computation)
    force.setUsesPeriodicBoundaryConditions(computation.periodic)
    force.setName("torchff")
    return force
