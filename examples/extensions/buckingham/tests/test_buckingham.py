import itertools

import numpy as np
import pytest
import torch
from torchff_buckingham import buckingham, extension

import torchff
from torchff.testing import check_operator

TABLES = {
    "A": np.array([[2.4e5, 1.1e5], [1.1e5, 0.6e5]]),  # kJ/mol
    "B": np.array([[36.0, 37.0], [37.0, 39.0]]),  # 1/nm
    "C": np.array([[2.4e-3, 1.0e-3], [1.0e-3, 0.5e-3]]),  # kJ·nm⁶/mol
}
BOX = np.array([[2.0, 0.0, 0.0], [0.5, 1.9, 0.0], [-0.4, 0.6, 2.1]])
CUTOFF = 0.9


def test_values_derivatives_and_invariances():
    check_operator(extension, {"A": 2.4e5, "B": 36.0, "C": 2.4e-3})


def openmm_results(coords, atom_types, exclusions):
    openmm = pytest.importorskip("openmm")
    force = openmm.CustomNonbondedForce("A(t1, t2)*exp(-B(t1, t2)*r) - C(t1, t2)/r^6")
    force.setNonbondedMethod(force.CutoffPeriodic)
    force.setCutoffDistance(CUTOFF)
    force.addPerParticleParameter("t")
    for name, table in TABLES.items():
        force.addTabulatedFunction(name, openmm.Discrete2DFunction(2, 2, table.ravel().tolist()))
    system = openmm.System()
    system.setDefaultPeriodicBoxVectors(*BOX)
    for atom_type in atom_types.tolist():
        system.addParticle(1.0)
        force.addParticle([atom_type])
    for pair in exclusions:
        force.addExclusion(*pair)
    system.addForce(force)

    platform = openmm.Platform.getPlatformByName("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), platform)
    context.setPositions(coords)
    state = context.getState(getEnergy=True, getForces=True)
    results = state.getPotentialEnergy(), state.getForces(asNumpy=True)
    return [each.value_in_unit_system(openmm.unit.md_unit_system) for each in results]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-10), (torch.float32, 1e-4)])
def test_energy_and_forces_are_openmms(dtype, tolerance):
    rng = np.random.default_rng(0)
    sites = np.array(list(itertools.product(range(5), repeat=3)))
    coords = (sites + rng.uniform(-0.15, 0.15, sites.shape)) / 5 @ BOX
    atom_types = rng.integers(2, size=len(coords))
    exclusions = [(atom, atom + 1) for atom in range(0, len(coords) - 1, 2)]
    expected_energy, expected_forces = openmm_results(coords, atom_types, exclusions)

    term = buckingham(atom_types, **TABLES, cutoff=CUTOFF, exclusions=exclusions, dtype=dtype)
    energy, forces = torchff.Model({"buckingham": term}).energy_and_forces(
        torch.tensor(coords, dtype=dtype), torch.tensor(BOX, dtype=dtype)
    )
    assert energy.item() == pytest.approx(expected_energy, rel=tolerance)
    error = np.abs(forces.detach().numpy() - expected_forces).max()
    assert error <= tolerance * np.abs(expected_forces).max()
