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

    def __init__(self, model: Term, periodic: bool) -> None:
        self.model, self.periodic = for_wrapped_atoms(model), periodic

    def __call__(self, state: Any) -> tuple[float, np.ndarray]:
        def read(quantity: Any) -> Any:
            return as_input(self.model, quantity.value_in_unit(require("openmm.unit").nanometer))

        coords = read(state.getPositions(asNumpy=True))
        box = read(state.getPeriodicBoxVectors(asNumpy=True)) if self.periodic else None
        energy, forces = self.model.energy_and_forces(coords, box)
        check_device(coords.device)
        return energy.item(), as_output(forces)


def to_openmm_force(model: Term, periodic: bool | None = None) -> Any:
    """An `openmm.PythonForce`. By default it is given the box if any term requires one."""
    computation = _Computation(model, bool(periodic))
    if periodic is None:
        terms = (each for each in model.modules() if isinstance(each, Term))
        computation.periodic = any(term.periodic for term in terms)
    force = require("openmm").PythonForce(computation)
    force.setUsesPeriodicBoundaryConditions(computation.periodic)
    force.setName("torchff")
    return force
