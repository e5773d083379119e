import pytest
import torch

import torchff


@pytest.fixture
def water():
    """Its bonds ignore the box, as those of most force fields do."""
    system = torchff.water_box(1, dtype=torch.float64)
    for name in ("bond", "angle"):
        system.model.terms[name].periodic = False
    system.model.terms["nonbonded"].periodic_exceptions = False
    return system


@pytest.fixture
def argon():
    """A Lennard-Jones model in kJ/mol and nm, with the same numbers in eV and Å."""
    constants = pytest.importorskip("scipy.constants")
    sigma, epsilon, cutoff = 3.4, 0.0104, 8.1
    depth = epsilon * constants.e * constants.N_A / 1000

    def build(atoms):
        zeros = torch.zeros(atoms, dtype=torch.float64)
        return torchff.Model(
            {"lj": torchff.Nonbonded(zeros, sigma / 10, depth, cutoff=cutoff / 10)}
        )

    return build, {"sigma": sigma, "epsilon": epsilon, "rc": cutoff}


@pytest.fixture
def crystal():
    """Argon in a skewed cell, with every atom moved."""

    def build(repeats, seed=0):
        atoms = pytest.importorskip("ase.build").bulk("Ar", a=5.3).repeat(repeats)
        atoms.set_cell(atoms.cell @ [[1, 0.04, 0], [0, 1, 0.02], [0, 0, 0.97]], scale_atoms=True)
        atoms.rattle(0.1, seed=seed)
        return atoms

    return build
