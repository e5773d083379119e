"""Dynamics with virtual sites."""

import numpy as np
import pytest
import site_systems as water
import torch
from md.systems import array
from numpy.testing import assert_allclose
from site_systems import BOX, SITES, four_site_water, tangle, tangle_coords

import torchff
from torchff import LangevinMiddle, MonteCarloBarostat, Simulation, VelocityVerlet
from torchff.site_kinds import AverageSites

LANGEVIN = LangevinMiddle(300, 5, 0.001)


def assert_consistent(simulation, tolerance=1e-8):
    model, box = simulation.model, simulation.box
    sites = model.virtual_sites.atoms
    for coords in (simulation.coords, simulation.wrapped_coords):
        assert_allclose(array(coords), array(model.place_sites(coords, box)), atol=tolerance / 1e3)
    energy, forces = model.energy_and_forces(simulation.coords, box)
    assert_allclose(
        array(simulation.forces), array(forces), atol=tolerance * forces.abs().max().item()
    )
    assert_allclose(array(simulation.potential_energy), array(energy), tolerance)
    assert not simulation.forces[..., sites, :].any()
    assert not simulation.velocities[..., sites, :].any()


def test_a_trajectory_is_openmms():
    mm = pytest.importorskip("openmm")
    system, pairs = mm.System(), mm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*water.EDGE * np.eye(3))
    for first in range(0, 32, 4):
        for k in range(4):
            system.addParticle(water.WATER_MASSES[k])
            pairs.addParticle(water.WATER_CHARGES[k], water.WATER_SIGMA, water.WATER_EPSILON[k])
            for j in range(k):
                pairs.addException(first + j, first + k, 0, 1, 0)
        for (i, j), length in zip(water.TRIANGLE, water.SIDES, strict=True):
            system.addConstraint(first + i, first + j, length)
        site = mm.ThreeParticleAverageSite(first, first + 1, first + 2, *water.WEIGHTS)
        system.setVirtualSite(first + 3, site)
    pairs.setNonbondedMethod(pairs.PME)
    pairs.setCutoffDistance(water.CUTOFF)
    pairs.setPMEParameters(water.ALPHA, *water.MESH)
    pairs.setUseDispersionCorrection(False)
    system.addForce(pairs)

    simulation = Simulation(*four_site_water(), LangevinMiddle(0, 5, 0.002), 1, remove_com_every=0)
    simulation.draw_velocities(300)
    start, theirs = array(simulation.coords), mm.LangevinMiddleIntegrator(0, 5, 0.002)
    context = mm.Context(system, theirs, mm.Platform.getPlatform("Reference"))
    context.setPositions(start)
    context.setVelocities(array(simulation.velocities))
    simulation.step(12)
    theirs.step(12)
    expected = context.getState(positions=True).getPositions(True)._value
    assert np.abs(expected - start)[3::4].max() > 0.01
    assert_allclose(array(simulation.coords), expected, atol=1e-7)


@pytest.mark.large
def test_four_site_water_keeps_its_energy():
    simulation = Simulation(*four_site_water(periodic=False), VelocityVerlet(0.0005), 1)
    assert (simulation.remove_com_every, simulation.degrees_of_freedom) == (100, 6 * 8 - 3)
    simulation.minimize(100)
    assert_consistent(simulation)
    simulation.draw_velocities(300)
    energies = []
    for _ in range(40):
        simulation.step(50)
        energies.append([float(simulation.potential_energy), float(simulation.kinetic_energy)])
    assert np.ptp(np.sum(energies, 1)) < 0.01 * np.ptp(energies, 0)[0]


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float64, 1e-8), (torch.float32, 1e-3)])
def test_replicas_under_a_barostat_far_from_the_box(dtype, tolerance):
    model, coords, box = four_site_water(dtype)
    coords = coords + 3 * box[0] * (torch.arange(32) // 4 % 2)[:, None]
    simulation = Simulation(
        model, coords.expand(2, -1, -1), box, LANGEVIN, 1, barostat=MonteCarloBarostat(1, 2)
    )
    simulation.step(6)
    assert (simulation.box != box).any()
    assert simulation._atoms.molecules.count == 8
    assert_consistent(simulation, tolerance)


def test_every_kind_with_parents_wrapped_apart_and_changed_weights():
    box = torch.tensor(BOX)
    coords = tangle_coords() + torch.tensor(np.random.default_rng(0).integers(-2, 3, (12, 3)) @ BOX)
    anchor = torchff.PositionRestraints([6], coords[1:2], 50.0)
    model = tangle().with_terms({"anchor": anchor})
    simulation = Simulation(model, coords, box, LANGEVIN, 1)
    with torch.no_grad():
        expected = simulation.unroll(3).coords[-1]
    simulation.step(3)
    assert_allclose(array(simulation.coords), array(expected), atol=1e-10)
    assert_consistent(simulation)
    before = simulation.coords[SITES]
    model.virtual_sites.positions.data.mul_(0.5)
    assert (simulation.coords[SITES] - before).abs().max() > 0.01
    assert_consistent(simulation)


@pytest.mark.usefixtures("only_cpu")
def test_a_checkpoint_goes_on_bit_for_bit(tmp_path):
    first, second = (
        Simulation(*four_site_water(torch.float32), LANGEVIN, s, barostat=MonteCarloBarostat(1, 7))
        for s in (1, 2)
    )
    first.step(990)
    torchff.md.save_checkpoint(first, tmp_path / "state")
    torchff.md.load_checkpoint(second, tmp_path / "state")
    for each in (first, second):
        each.step(30)
    state, model = first.state_dict(), four_site_water()[0]
    torch.testing.assert_close(second.state_dict(), state, rtol=0, atol=0)
    assert_allclose(state["positions"], model.place_sites(state["positions"]), atol=1e-8)


def test_refusals():
    sites = AverageSites([2], [[0, 1]], [0.5, 0.6])
    model = torchff.Model({}, masses=[1, 1, 0], virtual_sites=sites)
    with pytest.raises(ValueError, match=r"add up to 1 for dynamics, got 1\.1 for atom 2"):
        Simulation(model, torch.eye(3), None, LANGEVIN)
    simulation = Simulation(tangle(), tangle_coords(), None, LANGEVIN)
    simulation.model.virtual_sites = None
    with pytest.raises(ValueError, match="must keep its virtual_sites"):
        simulation.step()
