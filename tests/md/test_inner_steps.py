"""Multiple time steps."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from md.systems import Bias, Mixture, array, assert_same_state, openmm_system
from numpy.testing import assert_allclose
from site_systems import four_site_water

import torchff
from torchff import LangevinMiddle, MonteCarloBarostat, Simulation, VelocityVerlet

LANGEVIN, VERLET = (
    LangevinMiddle(300, 5, 0.003, inner_steps=3),
    VelocityVerlet(0.003, inner_steps=3),
)
each_integrator = pytest.mark.parametrize("integrator", [LANGEVIN, VERLET], ids=["nvt", "nve"])


def moving(mixture, integrator, **options):
    return mixture.simulation(integrator, velocities=torch.tensor(mixture.velocities), **options)


@pytest.mark.parametrize("fast", [None, "nonbonded"])
def test_a_trajectory_is_that_of_openmms_integrator(mixture, fast):
    mm = pytest.importorskip("openmm")
    mixture.masses[[11, 38]] = 1  # OpenMM's SETTLE loses momentum if the hydrogens differ
    simulation = moving(mixture, replace(VERLET, fast_terms=fast), remove_com_every=0)
    system, theirs = openmm_system(mm, mixture), mm.MTSIntegrator(0.003, [(0, 1), (1, 3)])
    system.getForce(1 if fast else 0).setForceGroup(1)
    theirs.setConstraintTolerance(1e-12)
    context = mm.Context(system, theirs, mm.Platform.getPlatform("Reference"))
    context.setPositions(array(simulation.coords))
    context.setVelocities(array(simulation.velocities))

    simulation.step(10)
    theirs.step(10)
    state = context.getState(positions=True, velocities=True, energy=True, forces=True)
    assert_allclose(array(simulation.coords), state.getPositions(True)._value, atol=2e-7)
    assert_allclose(array(simulation.velocities), state.getVelocities(True)._value, atol=2e-5)
    assert_allclose(array(simulation.forces), state.getForces(True)._value, atol=0.02)
    assert_allclose(array(simulation.potential_energy), state.getPotentialEnergy()._value, 1e-5)


def test_langevin_steps_without_noise_are_openmms(mixture):
    """Its thermostat comes after the constraints' half of a drift, so this has none. Its velocities
    are those at the time of the positions, half a kick ahead of ours."""
    mm = pytest.importorskip("openmm")
    mixture.pairs, mixture.lengths = mixture.pairs[:0], mixture.lengths[:0]
    simulation = moving(mixture, LangevinMiddle(0, 20, 0.003, inner_steps=3), remove_com_every=0)
    system, theirs = (
        openmm_system(mm, mixture),
        mm.MTSLangevinIntegrator(0, 20, 0.003, [(0, 1), (1, 3)]),
    )
    system.getForce(0).setForceGroup(1)
    context = mm.Context(system, theirs, mm.Platform.getPlatform("Reference"))
    context.setPositions(array(simulation.coords))
    slow, fast = (context.getState(forces=True, groups={n}).getForces(True)._value for n in (0, 1))
    kick = (0.0015 * slow + 0.0005 * fast) / mixture.masses[:, None]
    context.setVelocities(array(simulation.velocities) + kick)

    simulation.step(10)
    theirs.step(10)
    expected = context.getState(positions=True).getPositions(True)._value
    assert_allclose(array(simulation.coords), expected, atol=2e-7)


def test_steps_can_be_taken_back(mixture):
    simulation = moving(mixture, VERLET, remove_com_every=0)
    start = array(simulation.coords)
    simulation.step(10)
    assert np.abs(array(simulation.coords) - start).max() > 0.03
    simulation.set_velocities(-simulation.velocities)
    simulation.step(10)
    assert_allclose(array(simulation.coords), start, atol=1e-10)


def test_stiff_and_soft_springs_get_their_share_of_the_heat():
    """The stiff ones have a period of 10 fs. Each atom has one of the two kinds."""
    atoms, k = np.arange(2000).reshape(2, -1), [4e5, 2e3]
    terms = {
        name: torchff.PositionRestraints(rows, np.zeros((len(rows), 3)), own)
        for name, rows, own in zip(("stiff", "soft"), atoms, k, strict=True)
    }
    model = torchff.Model(terms, masses=np.ones(atoms.size), dtype=torch.float64)
    integrator = LangevinMiddle(300, 100, 0.004, inner_steps=4, fast_terms=["stiff"])
    simulation = Simulation(model, torch.zeros(atoms.size, 3).double(), None, integrator, 1)
    simulation.step(25)
    squares = []
    for _ in range(12):
        simulation.step(5)
        squares.append([array(simulation.coords) ** 2, array(simulation.velocities) ** 2])
    x, v = np.mean(squares, 0).reshape(2, 2, -1).mean(2) / (torchff.md.BOLTZMANN * 300)
    assert_allclose([*(x * k), *v], 1, atol=0.035)


@each_integrator
def test_the_kernels_take_the_same_steps_as_pytorch(integrator):
    mixture = Mixture(fixed=(0, 12))
    simulation = mixture.simulation(integrator, replicas=2)
    simulation.draw_velocities([250, 350])
    expected = simulation.unroll(3)
    simulation.step(3)
    assert_allclose(array(simulation.coords), array(expected.coords[-1]), atol=1e-10)
    assert_allclose(array(simulation.velocities), array(expected.velocities[-1]), atol=1e-7)
    assert (simulation.step_count, simulation.time) == (3, pytest.approx(0.009))
    expected.coords[-1].square().sum().backward()
    assert simulation.model.terms["bond"].k.grad.abs().min() > 0


@each_integrator
def test_sites_pass_on_the_forces_of_fast_and_slow_terms(integrator):
    model, coords, box = four_site_water()
    site = int(model.virtual_sites.atoms[0])
    tie = torchff.HarmonicBond([[site, site + 4]], 0.3, 500.0, dtype=coords.dtype)
    simulation = Simulation(model.with_terms({"tie": tie}), coords, box, integrator, 1)
    with torch.no_grad():
        expected = simulation.unroll(3).coords[-1]
    simulation.step(3)
    assert_allclose(array(simulation.coords), array(expected), atol=1e-8)
    energy, forces = simulation.model.energy_and_forces(simulation.coords, box)
    assert_allclose(array(simulation.forces), array(forces), atol=1e-7)
    assert_allclose(array(simulation.potential_energy), array(energy), atol=1e-8)


@pytest.mark.usefixtures("only_cpu")
@pytest.mark.parametrize("fast", [None, "nonbonded"])
def test_a_run_under_pressure_is_handed_on_bit_for_bit(mixture, fast):
    def start():
        integrator = replace(LANGEVIN, fast_terms=fast)
        return mixture.simulation(integrator, torch.float32, barostat=MonteCarloBarostat(1, 3))

    whole, relay = start(), start()
    whole.step(20)
    for steps in (1, 5, 14):
        relay.step(steps)
        state, relay = relay.state_dict(), start()
        relay.load_state_dict(state)
    assert_same_state(whole, relay)
    assert not torch.equal(whole.box, start().box)


@each_integrator
@pytest.mark.parametrize("calls", [5, 6, 7])
def test_a_step_is_completed_from_the_inner_one_that_was_interrupted(mixture, integrator, calls):
    def start():
        model = mixture.model().with_terms({"bias": Bias()})
        return moving(mixture, replace(integrator, fast_terms=["bond", "bias"]), model=model)

    plain, interrupted = start(), start()
    plain.step(3)
    interrupted.model.terms["bias"].module.calls_left = calls
    with pytest.raises(KeyboardInterrupt):
        interrupted.step(3)
    assert interrupted.state_dict()["step"] == 2
    interrupted.step(1)
    assert_allclose(array(interrupted.coords), array(plain.coords), atol=1e-10)


def test_another_integrator_splits_the_terms_anew(mixture):
    model = mixture.model()
    nested = model._rebuilt({"all": torchff.Model(dict(model.terms))}, model.masses)
    changed = moving(mixture, VelocityVerlet(0.001), model=nested)
    for name, same in [("all.bond", VERLET), ("all", VelocityVerlet(0.001))]:
        plain = mixture.simulation(same)
        plain.load_state_dict(changed.state_dict())
        changed.integrator = replace(VERLET, fast_terms=[name])
        changed.step(2), plain.step(2 if same is VERLET else 6)
        assert_allclose(array(changed.coords), array(plain.coords), atol=1e-10)


def test_bad_settings(mixture):
    for options, message in [
        ({"inner_steps": 0}, "inner_steps must be an integer from 1"),
        ({"inner_steps": 201}, "inner_steps must be at most 200"),
        ({"fast_terms": []}, r"fast_terms must be names of the model's terms, got \[\]"),
        ({"fast_terms": 3}, "fast_terms must be names of the model's terms, got 3"),
    ]:
        with pytest.raises(ValueError, match=message):
            VelocityVerlet(0.002, **options)
    simulation = mixture.simulation(VERLET)
    with pytest.raises(ValueError, match=r"among the model's \(bond, nonbonded\), got 'bon'"):
        simulation.integrator = replace(VERLET, fast_terms="bon")
    simulation.step(1)
    del simulation.model.terms["bond"]
    with pytest.raises(ValueError, match=r"no bonded ones: name some of its terms \(nonbonded\)"):
        simulation.step(1)
    simulation.integrator = VelocityVerlet(0.001)
    simulation.step(1)
