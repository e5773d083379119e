"""OpenMM's virtual sites, against its Reference platform."""

import numpy as np
import openmm as mm
import pytest
import site_systems
import torch
from numpy.testing import assert_allclose
from openmm import app

import torchff


def assert_matches(system, coords, box=None):
    context = mm.Context(system, mm.VerletIntegrator(0.001), mm.Platform.getPlatform("Reference"))
    sites = [i for i in range(len(coords)) if system.isVirtualSite(i)]
    context.setPositions(np.nan_to_num(coords))
    context.computeVirtualSites()
    state = context.getState(positions=True, energy=True, forces=True)
    expected = state.getForces(asNumpy=True)._value.copy()
    expected[sites] = 0

    model, given = torchff.from_openmm(system, torch.float64), torch.tensor(coords)
    assert sorted(model.virtual_sites.atoms.tolist()) == sites
    given[sites], box = torch.nan, None if box is None else torch.tensor(box)
    assert_allclose(model.place_sites(given, box), state.getPositions(True)._value, atol=1e-13)
    energy, forces = model.energy_and_forces(given, box)
    assert_allclose(energy, state.getPotentialEnergy()._value, 1e-7)
    assert_allclose(forces, expected, atol=1e-7 * np.abs(expected).max())


@pytest.mark.parametrize("name", ["tip4pew", "tip5p"])
def test_water_models(name):
    forcefield, modeller = app.ForceField(f"{name}.xml"), app.Modeller(app.Topology(), [])
    modeller.addSolvent(forcefield, name, boxSize=mm.Vec3(1.5, 1.5, 1.5))
    system = forcefield.createSystem(modeller.topology, app.PME, nonbondedCutoff=0.7)
    for force in system.getForces():
        if isinstance(force, mm.NonbondedForce):
            force.setPMEParameters(4.0, 20, 20, 20)
    assert_matches(system, np.array(modeller.positions._value), 1.5 * np.eye(3))


def tangle_system():
    system, pairs = mm.System(), mm.NonbondedForce()
    for atom, charge in enumerate(site_systems.CHARGES):
        system.addParticle(0 if atom in site_systems.SITES else 12)
        pairs.addParticle(charge, 1, 0)
    system.addForce(pairs)
    for atom, (parents, weights) in site_systems.AVERAGES.items():
        kind = mm.TwoParticleAverageSite if len(parents) == 2 else mm.ThreeParticleAverageSite
        system.setVirtualSite(atom, kind(*parents, *weights))
    for atom, (parents, weights) in site_systems.OUT_OF_PLANE.items():
        system.setVirtualSite(atom, mm.OutOfPlaneSite(*parents, *weights))
    for atom, (*arguments, position) in site_systems.LOCAL.items():
        system.setVirtualSite(atom, mm.LocalCoordinatesSite(*arguments, mm.Vec3(*position)))
    return system


def test_every_kind_in_a_system_that_ignores_its_box():
    system = tangle_system()
    system.setVirtualSite(9, mm.TwoParticleAverageSite(8, 10, 0.7, 0.9))
    assert_matches(system, site_systems.tangle_coords().numpy(), 0.1 * np.eye(3))


def test_a_symmetry_site_is_refused_by_name():
    if not hasattr(mm, "SymmetrySite"):
        pytest.skip("this OpenMM has no SymmetrySite")
    system, axes = tangle_system(), [mm.Vec3(*row) for row in np.eye(3)]
    system.setVirtualSite(9, mm.SymmetrySite(8, *axes, mm.Vec3(1, 0, 0), False))
    with pytest.raises(ValueError, match=r"support SymmetrySite .*\(1\)"):
        torchff.from_openmm(system)
