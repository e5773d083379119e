"""OpenMM's Ryckaert-Bellemans and CMAP forces, converted."""

import numpy as np
import openmm as mm
import pytest
import torch
from numpy.testing import assert_allclose
from openmm import app
from ops.openmm_forces import openmm_results

import torchff

BOX = torch.tensor([[2.0, 0, 0], [0.3, 2.1, 0], [-0.4, 0.5, 2.2]], dtype=torch.float64)


def converted(force, coords):
    """Asserts that the model has OpenMM's energy and forces."""
    system = mm.System()
    for _ in coords:
        system.addParticle(1)
    system.addForce(mm.XmlSerializer.clone(force))
    model = torchff.from_openmm(system, torch.float64)
    energy, forces = model.energy_and_forces(coords, BOX)
    expected = openmm_results([mm.XmlSerializer.clone(force)], coords, BOX)
    assert energy.item() == pytest.approx(expected["energy"], rel=1e-12)
    assert_allclose(-forces, expected["coords"], atol=1e-11 * abs(expected["coords"]).max())
    assert model.atom_energies(coords, BOX).sum().item() == pytest.approx(energy.item())
    return model


@pytest.fixture
def coords(rng):
    """A chain whose atoms lie in different cells."""
    chain = rng.normal(0, 0.15, (12, 3)).cumsum(0)
    return torch.tensor(chain + rng.integers(-1, 2, (12, 3)) @ BOX.numpy())


@pytest.mark.parametrize("periodic", [False, True])
def test_ryckaert_bellemans(periodic, coords, rng):
    force = mm.RBTorsionForce()
    force.setUsesPeriodicBoundaryConditions(periodic)
    for i in range(9):
        force.addTorsion(*range(i, i + 4), *rng.normal(size=6))
    assert list(converted(force, coords).terms) == ["rb_torsion"]


@pytest.mark.parametrize("periodic", [False, True])
@pytest.mark.parametrize("sizes", [(6, 6), (6, 11, 6, 4)], ids=str)
def test_cmap(sizes, periodic, coords, rng, tmp_path):
    force = mm.CMAPTorsionForce()
    force.setUsesPeriodicBoundaryConditions(periodic)
    for size in sizes:
        force.addMap(size, rng.normal(size=size * size))
    for i in range(8):  # no row reads a fourth map
        force.addTorsion(i % min(len(sizes), 3), *range(i, i + 4), *range(7 - i, 11 - i))
    model = converted(force, coords)
    torchff.save_model(model, tmp_path / "model.safetensors")
    assert torchff.load_model(tmp_path / "model.safetensors")(coords, BOX) == model(coords, BOX)


def test_cmap_with_no_maps(coords):
    converted(mm.CMAPTorsionForce(), coords)


def test_a_map_that_does_not_exist(coords):
    force = mm.CMAPTorsionForce()
    force.addMap(3, np.zeros(9))
    force.addTorsion(1, *range(8))
    with pytest.raises(ValueError, match="maps must hold indices from 0 to 0, got 1"):
        converted(force, coords)


def test_the_maps_of_ff19sb(villin):
    pdb = app.PDBFile(str(villin))
    system = app.ForceField("amber19-all.xml", "amber19/tip3pfb.xml").createSystem(pdb.topology)
    (force,) = (each for each in system.getForces() if isinstance(each, mm.CMAPTorsionForce))
    model = converted(force, torch.tensor(pdb.getPositions(asNumpy=True)._value))
    assert model.terms["cmap"].energies.shape[1:] == (24, 24)
