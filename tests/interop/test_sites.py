"""Hosts pass rows for virtual sites, and get no force on them."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from site_systems import EDGE, four_site_water

from torchff.interop.torchscript import export
from torchff.units import ELECTRONVOLT


@pytest.fixture
def hosted():
    """The model, coordinates that a host has wrapped, the box, and the forces to expect."""
    model, coords, box = four_site_water()
    model.virtual_sites.periodic = False
    forces = model.energy_and_forces(coords, box)[1]
    return model, coords.nan_to_num() % EDGE, box, forces


def as_atoms(coords, box):
    ase = pytest.importorskip("ase")
    return ase.Atoms("OH2X" * 8, 10 * coords.numpy(), cell=10 * box.numpy(), pbc=True)


def test_ase(hosted):
    model, coords, box, forces = hosted
    atoms = as_atoms(coords, box)
    atoms.calc = pytest.importorskip("torchff.interop.ase").TorchffCalculator(model)
    assert_allclose(atoms.get_forces() * 10 * ELECTRONVOLT, forces, atol=1e-8)


def test_torchsim(hosted):
    ts = pytest.importorskip("torch_sim")
    from torchff.interop.torchsim import TorchffModel

    model, coords, box, forces = hosted
    state = ts.io.atoms_to_state([as_atoms(coords, box)] * 2, torch.device("cpu"), torch.float64)
    found = TorchffModel(model, compute_stress=True)(state)["forces"]
    assert_allclose(found * 10 * ELECTRONVOLT, forces.repeat(2, 1), atol=1e-8)


def test_openmm(hosted):
    mm = pytest.importorskip("openmm")
    from torchff.interop.openmm import to_openmm_force

    model, coords, box, forces = hosted
    system = mm.System()
    for mass in model.masses.tolist():
        system.addParticle(mass)
    system.setDefaultPeriodicBoxVectors(*box.numpy())
    system.addForce(to_openmm_force(model))
    context = mm.Context(system, mm.VerletIntegrator(0.001), mm.Platform.getPlatform("Reference"))
    context.setPositions(coords.numpy())
    found = context.getState(forces=True).getForces(asNumpy=True)._value
    assert_allclose(np.asarray(found), forces, atol=1e-8)


@pytest.mark.torchscript
def test_an_exported_script(hosted, tmp_path):
    model, coords, box, forces = hosted
    export(model, tmp_path / "water.pt")
    assert_allclose(torch.jit.load(tmp_path / "water.pt")(coords, box)[1], forces, atol=1e-8)
