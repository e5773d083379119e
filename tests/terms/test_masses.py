"""Hydrogen mass repartitioning."""

from pathlib import Path

import numpy as np
import pytest
import torch

import torchff
from torchff import HarmonicBond, Model, repartition_hydrogen_mass

H, C, OXYGEN = 1.008, 12.011, 15.999


def methanol_and_water():
    """The water is rigid, and one C-H bond is a constraint."""
    bonds = HarmonicBond([[1, 0], [0, 2], [0, 4], [4, 5]], [0.11, 0.11, 0.14, 0.096], 1.0)
    urey_bradley = HarmonicBond([[4, 1], [1, 2], [0, 5]], 0.2, 1.0)
    restraint = HarmonicBond([[5, 6]], 0.0, 1.0)
    return Model(
        {"ends": urey_bradley, "inner": Model({"bond": bonds}), "restraint": restraint},
        masses=[C, H, H, H, OXYGEN, H, OXYGEN, H, H],
        constraint_pairs=[[0, 3], [6, 7], [8, 6], [7, 8]],
        constraint_lengths=[0.11, 0.096, 0.096, 0.15],
        dtype=torch.float64,
    )


def test_mass_moves_along_the_shortest_link():
    model = methanol_and_water()
    heavy = repartition_hydrogen_mass(model)
    methanol = [C - 6 * H, 3 * H, 3 * H, 3 * H, OXYGEN - 2 * H, 3 * H]
    assert heavy.masses.tolist() == pytest.approx([*methanol, OXYGEN, H, H])
    assert model.masses[1] == H
    assert list(heavy.terms.items()) == list(model.terms.items())
    assert torch.equal(heavy.constraint_pairs, model.constraint_pairs)
    assert torch.equal(heavy.constraint_lengths, model.constraint_lengths)
    everything = repartition_hydrogen_mass(model, include_rigid_water=True)
    assert everything.masses.tolist() == pytest.approx([*methanol, OXYGEN - 4 * H, 3 * H, 3 * H])


def test_it_can_be_undone_even_if_a_carbon_became_the_lighter():
    model = methanol_and_water()
    heavy = repartition_hydrogen_mass(model, 4)
    assert heavy.masses[0] < heavy.masses[1]
    torch.testing.assert_close(repartition_hydrogen_mass(heavy, H).masses, model.masses)


def test_hydrogen_gas_helium_and_fixed_hydrogens_stay():
    masses = [H, H, 4.003, C, 0.0]
    model = Model({"bond": HarmonicBond([[0, 1], [3, 4]], 0.1, 1.0)}, masses=masses)
    assert torch.equal(repartition_hydrogen_mass(model).masses, model.masses)


@pytest.fixture(scope="module")
def villin():
    """OpenMM's sample protein, with three of its waters."""
    app = pytest.importorskip("openmm.app")
    structure = app.PDBFile(str(Path(app.__file__).parent / "data" / "test.pdb"))
    editor = app.Modeller(structure.topology, structure.positions)
    editor.delete([each for each in editor.topology.residues() if each.name == "HOH"][3:])
    return app, app.ForceField("amber14/protein.ff14SB.xml", "amber14/tip3p.xml"), editor.topology


@pytest.mark.parametrize(
    ("constraints", "rigid_water", "mass"),
    [(None, False, 3.024), ("HBonds", False, 1.5), ("HBonds", True, 4.0), ("HAngles", True, 3.0)],
)
def test_against_openmm(villin, constraints, rigid_water, mass):
    app, force_field, topology = villin
    options = {"constraints": constraints and getattr(app, constraints), "rigidWater": rigid_water}
    plain, expected = (
        torchff.from_openmm(
            force_field.createSystem(topology, **options, **more), dtype=torch.float64
        )
        for more in ({}, {"hydrogenMass": mass})
    )
    found = repartition_hydrogen_mass(plain, mass).masses
    torch.testing.assert_close(found, expected.masses, rtol=1e-13, atol=0)
    assert found.sum().item() == pytest.approx(plain.masses.sum().item(), rel=1e-13)


@pytest.mark.parametrize(
    ("model", "mass", "message"),
    [
        (methanol_and_water, 5, "at least 1 dalton, got 5, which takes atom 0 from 12.01 to 0.035"),
        (methanol_and_water, 0, "hydrogen_mass must be positive, got 0"),
        (methanol_and_water, np.nan, "hydrogen_mass must be finite"),
        (lambda: Model({}), 3, "the model must have masses"),
        (lambda: Model({}, masses=[C, H]), 3, "must have bonds or constraints to its hydrogens"),
        (lambda: Model({"b": HarmonicBond([[0, 2]], 1, 1)}, masses=[C, H]), 3, "got atom 2"),
    ],
)
def test_bad_input(model, mass, message):
    with pytest.raises(ValueError, match=message):
        repartition_hydrogen_mass(model(), mass)
