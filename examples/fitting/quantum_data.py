"""Computes GFN2-xTB energies of alanine dipeptide's conformers, and writes them as extended XYZ.

Each conformer has random backbone torsions φ and ψ, and is otherwise relaxed with ff14SB.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import ase
import ase.io
import numpy as np
import openmm
from ase.calculators.singlepoint import SinglePointCalculator
from openmm import app, unit
from tblite.interface import Calculator

STRUCTURE = Path(__file__).with_name("dipeptide.pdb")
FORCEFIELD = "amber14/protein.ff14SB.xml"
# Of φ and ψ: the four atoms, and those that turn with the last of them.
BACKBONE = [([1, 6, 7, 8], [*range(8, 12), *range(13, 22)]), ([6, 7, 8, 16], [9, *range(16, 22)])]
RESTRAINT = 2000.0  # kJ/mol/rad²
HIGHEST_ENERGY = 60.0  # kJ/mol above the structure's: beyond it, atoms clash


def make_context(system: openmm.System) -> openmm.Context:
    platform = openmm.Platform.getPlatformByName("Reference")
    return openmm.Context(system, openmm.VerletIntegrator(0.001), platform)


def energy(context: openmm.Context, groups: int = -1) -> float:
    state = context.getState(getEnergy=True, groups=groups)
    return state.getPotentialEnergy().value_in_unit(unit.kilojoule_per_mole)


def conformers(count: int, seed: int = 0) -> list[ase.Atoms]:
    pdb = app.PDBFile(str(STRUCTURE))
    system = app.ForceField(FORCEFIELD).createSystem(pdb.topology)
    for index, (atoms, _) in enumerate(BACKBONE):
        restraint = openmm.CustomTorsionForce(f"-{RESTRAINT} * cos(theta - angle{index})")
        restraint.addGlobalParameter(f"angle{index}", 0.0)
        restraint.addTorsion(*atoms)
        restraint.setForceGroup(1)
        system.addForce(restraint)
    context = make_context(system)
    context.setPositions(pdb.positions)
    limit = energy(context, groups=1) + HIGHEST_ENERGY  # the mask 1 leaves the restraints out

    numbers = [atom.element.atomic_number for atom in pdb.topology.atoms()]
    start = ase.Atoms(numbers, pdb.getPositions(asNumpy=True).value_in_unit(unit.angstrom))
    rng, found = np.random.default_rng(seed), []
    while len(found) < count:
        frame = start.copy()
        for index, (atoms, turning) in enumerate(BACKBONE):
            angle = rng.uniform(-180, 180)
            frame.set_dihedral(*atoms, angle, indices=turning)
            context.setParameter(f"angle{index}", np.radians(angle))
        context.setPositions(frame.positions * unit.angstrom)
        openmm.LocalEnergyMinimizer.minimize(context, 10.0)
        if energy(context, groups=1) < limit:
            positions = context.getState(getPositions=True).getPositions(asNumpy=True)
            frame.positions = positions.value_in_unit(unit.angstrom)
            found.append(frame)
    return found


def write_data(path: Path, count: int) -> None:
    frames = conformers(count)
    for frame in frames:
        calculator = Calculator("GFN2-xTB", frame.numbers, frame.positions / ase.units.Bohr)
        calculator.set("verbosity", 0)
        hartrees = float(calculator.singlepoint().get("energy"))
        frame.calc = SinglePointCalculator(frame, energy=hartrees * ase.units.Hartree)
    ase.io.write(path, frames, format="extxyz")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conformers", type=int, default=300)
    parser.add_argument("--output", type=Path, default=STRUCTURE.with_name("conformers.xyz"))
    arguments = parser.parse_args()
    write_data(arguments.output, arguments.conformers)
