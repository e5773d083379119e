import numpy as np
import pytest
import torch

import torchff

BONDS, ANGLES, CHAINS = [[0, 1], [1, 2]], [[0, 1, 2], [3, 4, 5]], [[0, 1, 2, 3], [2, 3, 4, 5]]
TYPES, TABLE = [0, 1, 1, 0, 1, 0], np.array([[1.0, 1.1], [1.1, 1.3]])
CHARGES = [0.3, -0.2, 0.1, -0.4, 0.5, -0.1]


@pytest.fixture
def box():
    return torch.tensor([[2.0, 0, 0], [0.3, 2.1, 0], [-0.4, 0.5, 2.2]], dtype=torch.float64)


@pytest.fixture
def coords():
    turns = torch.arange(6, dtype=torch.float64)
    return torch.stack([0.1 * (1.7 * turns).cos(), 0.1 * (1.7 * turns).sin(), 0.09 * turns], 1)


@pytest.fixture
def arguments(box):
    """By name, a class of term and its arguments. Each option is somewhere not at its default."""
    bond = {"atoms": BONDS, "b0": [0.14, 0.16], "k": [900.0, 700.0], "periodic": True}
    angle = {"atoms": ANGLES, "theta0": [1.8, 2.0], "k": [40.0, 30.0], "periodic": False}
    torsion = {"atoms": CHAINS, "k": [2.0, 3.0], "periodic": True}
    pair = {"atom_types": TYPES, "cutoff": 0.8, "exclusions": BONDS, "skin": 0.2, "periodic": True}
    atoms = {"charges": CHARGES, "sigma": 0.11, "epsilon": [0.4, 0, 0.3, 0.2, 0, 0.5]}
    tables = {"charges": CHARGES, "sigma": 0.1 * TABLE, "epsilon": 0.4 * TABLE}
    sextic = {"cubic": -0.7, "quartic": 0.2, "pentic": -0.1, "sextic": 0.3}
    ewald = {
        "cutoff": 0.9,
        "electrostatics": torchff.PME.from_tolerance(box, 0.9, 6),
        "switch_distance": 0.3,
        "dispersion_correction": True,
        "exclusions": BONDS,
        "scaled_pairs": torchff.ScaledPairs([[3, 0]], 0.7, 0.4),
        "exceptions": torchff.Exceptions([[4, 1]], 0.1, 0.25, 0.3),
        "coulomb_constant": 100.0,
        "periodic_exceptions": False,
    }
    fixed = {"cutoff": 0.7, "electrostatics": torchff.PME(3.0, (9, 10, 11), 4)}
    field = {"electrostatics": torchff.ReactionField(40.0)}
    return {
        "bond": (torchff.HarmonicBond, bond),
        "morse": (torchff.MorseBond, bond | {"d": [40.0, 50.0]}),
        "amoeba_bond": (torchff.AmoebaBond, bond | {"cubic": -20.0, "quartic": 300.0}),
        "angle": (torchff.HarmonicAngle, angle),
        "cosine": (torchff.CosineAngle, angle),
        "amoeba_angle": (torchff.AmoebaAngle, angle | sextic),
        "torsion": (torchff.PeriodicTorsion, torsion | {"periodicity": [3, 2], "phase": 0.4}),
        "improper": (torchff.HarmonicTorsion, torsion | {"psi0": 0.3}),
        "restraints": (
            torchff.PositionRestraints,
            {"atoms": [4, 1], "positions": [[0.1, 0.2, 0.3], [0, -0.1, 0]], "k": [50.0, 80.0]},
        ),
        "vdw": (torchff.Buffered147, pair | {"radius": 0.2 * TABLE, "epsilon": 0.4 * TABLE}),
        "dispersion": (torchff.TangToennies, pair | {"c6": 2e-3 * TABLE, "b": 30 * TABLE}),
        "slater": (torchff.Slater, pair | {"A": 50 * TABLE, "B": 20 * TABLE}),
        "ewald": (torchff.Nonbonded, atoms | ewald),
        "fixed_mesh": (torchff.Nonbonded, atoms | fixed),
        "field": (torchff.Nonbonded, tables | pair | field),
        "vacuum": (torchff.Nonbonded, atoms | {"periodic": False}),
        "nested": (
            torchff.Model,
            {
                "terms": {"idle": torchff.Model({}), "none": torchff.HarmonicBond([], 0.1, 1.0)},
                "masses": [12.0, 1.0, 16.0, 14.0, 0.0, 32.0],
                "constraint_pairs": [[5, 4]],
                "constraint_lengths": 0.17,
            },
        ),
    }


@pytest.fixture
def model(arguments):
    terms = {name: cls(**given, dtype=torch.float64) for name, (cls, given) in arguments.items()}
    types = torchff.ParameterTypes(("C-H", "Cα-N"), torch.tensor([1, 0]))
    terms["bond"].types = {"b0": types, "k": types}
    terms["ewald"].sigma.requires_grad_(False)
    terms["cosine"].k = terms["angle"].k
    return torchff.Model(terms, masses=np.arange(1.0, 7.0))


@pytest.fixture
def path(tmp_path, model):
    torchff.save_model(model, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"
