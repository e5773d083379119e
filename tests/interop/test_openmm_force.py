from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

import torchff
from torchff.interop.openmm import to_openmm_force

openmm = pytest.importorskip("openmm")
app = pytest.importorskip("openmm.app")


def without_forces(masses, box=None):
    system = openmm.System()
    for mass in masses:
        system.addParticle(mass)
    if box is not None:
        system.setDefaultPeriodicBoxVectors(*box)
    return system


def run(system, positions, steps=0):
    integrator = openmm.VerletIntegrator(0.0005)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName("Reference"))
    context.setPositions(positions)
    integrator.step(steps)
    state = context.getState(positions=True, energy=True)
    return state.getPotentialEnergy()._value, state.getPositions(asNumpy=True)._value


def test_a_protein_follows_the_path_of_openmms_own_forces():
    pdb = app.PDBFile(str(Path(app.__file__).parent / "data" / "test.pdb"))
    protein = app.Modeller(pdb.topology, pdb.positions)
    protein.deleteWater()
    forcefield = app.ForceField("amber14-all.xml", "amber14/tip3p.xml")
    native = forcefield.createSystem(protein.topology, removeCMMotion=False)
    model = torchff.from_openmm(native, dtype=torch.float64)
    hosted = without_forces(model.masses.tolist())
    hosted.addForce(to_openmm_force(model))
    assert not hosted.usesPeriodicBoundaryConditions()
    found, expected = (run(system, protein.positions, 10) for system in (hosted, native))
    assert_allclose(found[0], expected[0], 1e-8)
    assert_allclose(found[1], expected[1], atol=1e-9)


def test_a_serialised_periodic_system_with_wrapped_atoms(water):
    model, coords, box, _ = water
    system = without_forces(model.masses.tolist(), box.numpy())
    system.addForce(to_openmm_force(model))
    copy = openmm.XmlSerializer.deserialize(openmm.XmlSerializer.serialize(system))
    wrapped = np.mod(coords.numpy() + 0.5, box.diag().numpy())
    assert_allclose(run(copy, wrapped)[0], model(coords + 0.5, box).item(), 1e-9)


@pytest.mark.parametrize(
    "expression", ["lam*(r - 0.1)^2", "lam*tanh(r)"], ids=["native", "generic"]
)
def test_custom_bonds_between_wrapped_atoms(expression):
    native, hosted = (without_forces([1, 1], 2 * np.eye(3)) for _ in range(2))
    bond = openmm.CustomBondForce(expression)
    bond.addGlobalParameter("lam", 3.0)
    bond.addBond(0, 1, [])
    native.addForce(bond)
    hosted.addForce(to_openmm_force(torchff.from_openmm(native, torch.float64), periodic=True))
    whole = np.array([[-0.1, 0, 0], [0.2, 0, 0]])
    assert_allclose(run(hosted, whole % 2)[0], run(native, whole)[0], 1e-12)


def test_some_particles_and_a_parameter_that_changes():
    spring = torchff.HarmonicBond([[0, 1]], 0.1, 100.0, dtype=torch.float64)
    system, force = without_forces([1, 1, 1]), to_openmm_force(spring)
    force.setParticles([0, 2])
    system.addForce(force)
    positions = np.array([[0, 0, 0], [9, 9, 9], [0.3, 0, 0]])
    assert run(system, positions)[0] == pytest.approx(2)
    spring.k.detach().mul_(3)
    assert run(system, positions)[0] == pytest.approx(6)
