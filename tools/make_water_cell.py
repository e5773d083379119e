"""Equilibrates the cell that `torchff.water_box` tiles, and writes torchff/data/water216.txt."""

from pathlib import Path

import numpy as np
import openmm as mm
from openmm import app, unit

SIDE = 6  # molecules along an edge
EDGE = 1.864  # nm, for 0.998 g/cm³
MOLECULE = np.array([[0.0, 0.0, 0.0], [0.09572, 0.0, 0.0], [-0.02400, 0.09266, 0.0]])
OUTPUT = Path(__file__).parents[1] / "torchff" / "data" / "water216.txt"
HEADER = """216 flexible TIP3P molecules at 300 K, written by tools/make_water_cell.py.
The edges of the cell, then O, H and H of each molecule, in nm."""


def water_topology() -> app.Topology:
    topology = app.Topology()
    topology.setUnitCellDimensions(mm.Vec3(EDGE, EDGE, EDGE))
    chain = topology.addChain()
    for _ in range(SIDE**3):
        residue = topology.addResidue("HOH", chain)
        oxygen = topology.addAtom("O", app.element.oxygen, residue)
        for name in ("H1", "H2"):
            topology.addBond(oxygen, topology.addAtom(name, app.element.hydrogen, residue))
    return topology


def lattice() -> np.ndarray:
    sites = np.indices([SIDE] * 3).reshape(3, -1).T * EDGE / SIDE
    rotations, _ = np.linalg.qr(np.random.default_rng(1).normal(size=(len(sites), 3, 3)))
    return (sites[:, None] + MOLECULE @ rotations).reshape(-1, 3)


def simulate(coords: np.ndarray, rigid: bool, timestep: float, steps: int) -> np.ndarray:
    system = app.ForceField("tip3p.xml").createSystem(
        water_topology(), nonbondedMethod=app.PME, nonbondedCutoff=0.9, rigidWater=rigid
    )
    integrator = mm.LangevinMiddleIntegrator(300, 5, timestep)
    integrator.setRandomNumberSeed(1)
    context = mm.Context(system, integrator, mm.Platform.getPlatform("CPU"), {"Threads": "1"})
    context.setPositions(coords)
    context.setVelocitiesToTemperature(300, 1)
    integrator.step(steps)
    return context.getState(positions=True).getPositions(True).value_in_unit(unit.nanometer)


def main() -> None:
    coords = simulate(lattice(), rigid=True, timestep=0.0005, steps=500)
    coords = simulate(coords, rigid=True, timestep=0.002, steps=7500)
    molecules = simulate(coords, rigid=False, timestep=0.0005, steps=3000).reshape(-1, 3, 3)
    molecules -= np.floor(molecules[:, :1] / EDGE) * EDGE
    np.savetxt(OUTPUT, np.vstack([[EDGE] * 3, molecules.reshape(-1, 3)]), "%.5f", header=HEADER)


if __name__ == "__main__":
    main()
