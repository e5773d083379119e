"""Fits the backbone torsions of ff14SB to GFN2-xTB energies of alanine dipeptide.

The energies are computed here, with tblite. OpenMM then reads the fitted force field and checks it.
torsions.toml describes the same fit for `torchff fit`.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import ase.io
import numpy as np
import torch
from openmm import app
from quantum_data import FORCEFIELD, STRUCTURE, energy, make_context, write_data

from torchff import fit

TORSIONS = ["C N CX C", "N CX C N", "CT CX N C", "CT CX C N"]  # φ and ψ, and each from the methyl


def main(output: Path, conformers: int, plot: bool = True) -> tuple[fit.Result, float]:
    """Returns the result, and the largest difference from OpenMM's energies in kJ/mol."""
    output.mkdir(parents=True, exist_ok=True)
    write_data(output / "conformers.xyz", conformers)

    types = ["Proper " + " ".join(f"type=protein-{x}" for x in each.split()) for each in TORSIONS]
    parameters = fit.Parameters(FORCEFIELD, fit.Trained("torsion.k", types, prior=10.0))
    dipeptide = parameters.add(STRUCTURE)
    data = fit.read_data(
        output / "conformers.xyz", dipeptide, energy_unit="eV", length_unit="angstrom"
    )
    target = fit.Energies(data, kind="relative", zero="mean")
    result = fit.fit(parameters, target, validation=0.25, output=output, overwrite=True, plot=plot)

    coords = np.stack([each.positions / 10 for each in ase.io.read(output / "conformers.xyz", ":")])
    ours = dipeptide.predict(torch.as_tensor(coords)).energy.tolist()
    system = app.ForceField(str(output / "forcefield.xml")).createSystem(dipeptide.topology)
    context, theirs = make_context(system), []
    for each in coords:
        context.setPositions(each)
        theirs.append(energy(context))
    return result, float(np.abs(np.subtract(ours, theirs)).max())


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conformers", type=int, default=300)
    parser.add_argument("--output", type=Path, default=Path("torsions-fit"))
    result, difference = main(**vars(parser.parse_args()))
    print(result)
    print("\nRMSE of the held-out conformers: from {:.2f} to {:.2f} kJ/mol".format(*result.rmse(0)))
    print(f"OpenMM's energies from the fitted file differ by at most {difference:.1e} kJ/mol")
