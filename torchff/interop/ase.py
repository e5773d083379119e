"""A calculator for the Atomic Simulation Environment."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch

from ..io.extras import require
from ..ops import check_device
from ..terms import Term
from ..units import ANGSTROM, ELECTRONVOLT
from ._hosted import as_input, as_output, for_wrapped_atoms, is_periodic

if not TYPE_CHECKING:
    require("ase")

from ase.calculators.calculator import Calculator, PropertyNotImplementedError, all_changes
from ase.stress import full_3x3_to_voigt_6_stress


class TorchffCalculator(Calculator):
    """Energy, forces and stress in eV and Å, from a model in kJ/mol and nm."""

    implemented_properties = ("energy", "free_energy", "energies", "forces", "stress")

    def __init__(self, model: Term, **options: Any) -> None:
        super().__init__(**options)
        self.model = for_wrapped_atoms(model)

    @torch.no_grad()
    def calculate(
        self,
        atoms: Any = None,
        properties: Sequence[str] = ("energy",),
        system_changes: Sequence[str] = all_changes,
    ) -> None:
        super().calculate(atoms, properties, system_changes)
        model, atoms = self.model, self.atoms
        coords = as_input(model, atoms.positions * ANGSTROM)
        periodic = is_periodic(atoms.pbc.tolist())
        box = as_input(model, atoms.cell.array * ANGSTROM) if periodic else None
        found = {}
        if "stress" not in properties:
            energy, forces = model.energy_and_forces(coords, box)
        elif box is None:
            raise PropertyNotImplementedError("a stress needs a periodic cell, but pbc is false")
        else:
            energy, forces, stress = model.energy_forces_and_stress(coords, box)
            found["stress"] = full_3x3_to_voigt_6_stress(as_output(stress)) * ANGSTROM**3
        if "energies" in properties:
            found["energies"] = as_output(model.atom_energies(coords, box))
        found["energy"] = found["free_energy"] = energy.item()
        found["forces"] = as_output(forces) * ANGSTROM
        check_device(coords.device)
        self.results |= {name: value / ELECTRONVOLT for name, value in found.items()}
