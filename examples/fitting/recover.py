"""Recovers the parameters of ff14SB, after a random change, from data that OpenMM computed with it.

The data are energies and forces of alanine dipeptide, from dynamics at 600 K.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import openmm
import torch
from openmm import app

from torchff import fit

STRUCTURE = Path(__file__).with_name("dipeptide.pdb")
FORCEFIELD = "amber14/protein.ff14SB.xml"
BONDED = [fit.Trained(name) for name in ("bond.b0", "bond.k", "angle.theta0", "angle.k")]
OTHERS = [
    fit.Trained("torsion.k", "Proper type=protein-N type=protein-CX type=protein-C type=protein-N"),
    fit.Trained("nonbonded.charges", "Residue ALA *"),
    fit.Trained("nonbonded.sigma", ["Atom type=protein-O", "Atom type=protein-HC"]),
]


def simulate(frames: int) -> dict[str, np.ndarray]:
    pdb = app.PDBFile(str(STRUCTURE))
    system = app.ForceField(FORCEFIELD).createSystem(pdb.topology)
    integrator = openmm.LangevinMiddleIntegrator(600, 5, 0.001)
    integrator.setRandomNumberSeed(1)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(pdb.positions)
    states = []
    for _ in range(frames):
        integrator.step(300)
        states.append(context.getState(getPositions=True, getEnergy=True, getForces=True))
    values = {
        "coords": [each.getPositions(asNumpy=True) for each in states],
        "energy": [each.getPotentialEnergy() for each in states],
        "forces": [each.getForces(asNumpy=True) for each in states],
    }
    units = openmm.unit.md_unit_system
    return {key: np.array([x.value_in_unit_system(units) for x in values[key]]) for key in values}


def main(
    output: Path, frames: int, steps: int, short: bool = False
) -> tuple[fit.Result, np.ndarray]:
    """Returns the result, and the true value for each row of its table."""
    trained = BONDED if short else BONDED + OTHERS
    truth = fit.Parameters(FORCEFIELD, trained)
    truth.add(STRUCTURE)
    true_values = np.array([row.value for row in truth.table()])
    with torch.no_grad():  # each value moves by about its natural scale
        for each in truth.parameters():
            each += torch.as_tensor(np.random.default_rng(0).normal(size=each.shape))
    output.mkdir(parents=True, exist_ok=True)
    truth.write_xml(output / "perturbed.xml")

    parameters = fit.Parameters(output / "perturbed.xml", trained)
    data = fit.Dataset(parameters.add(STRUCTURE), **simulate(frames))
    targets = [fit.Energies(data, kind="relative", scale=10.0), fit.Forces(data)]
    options = {"output": output, "overwrite": True, "plot": not short}
    return fit.fit(parameters, targets, steps=steps, **options), true_values


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--short", action="store_true", help="only bonds and angles, and no plots")
    parser.add_argument("--output", type=Path, default=Path("recover-fit"))
    result, true_values = main(**vars(parser.parse_args()))
    print(result.headline(), result.tables()["Errors"], sep="\n\n")
    print(f"\n{'largest error of':<20}{'values':>7}{'before':>11}{'after':>11}")
    for name in dict.fromkeys(row.parameter for row in result.table):
        pairs = zip(result.table, true_values, strict=True)
        rows = [(row, true) for row, true in pairs if row.parameter == name]
        before, after = np.abs([[r.start - true, r.value - true] for r, true in rows]).max(axis=0)
        print(f"{name:<20}{len(rows):>7}{before:>11.1e}{after:>11.1e}  {rows[0][0].unit}")
