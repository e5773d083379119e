"""Runs that are divided, watched, stopped and continued."""

import pytest
import torch
from md.systems import Mixture, array, assert_same_state, rigid_water
from numpy.testing import assert_allclose

import torchff
from torchff import LangevinMiddle, MonteCarloBarostat, VelocityVerlet

LANGEVIN = LangevinMiddle(300, 1, 0.002)
ENSEMBLES = {
    "nve": (VelocityVerlet(0.002), None),
    "nvt": (LANGEVIN, None),
    "npt": (LANGEVIN, MonteCarloBarostat(1, 3)),
    "membrane": (LANGEVIN, MonteCarloBarostat(1, 2, semi_isotropic=True)),
}


def water(ensemble, seed=1):
    integrator, barostat = ENSEMBLES[ensemble]
    simulation = torchff.Simulation(*rigid_water(), integrator, seed, barostat=barostat)
    simulation.draw_velocities(300)
    return simulation


@pytest.mark.usefixtures("only_cpu")
@pytest.mark.parametrize("ensemble", ENSEMBLES)
def test_a_run_that_is_handed_on_again_and_again_has_the_same_bits(ensemble):
    whole, relay = water(ensemble), water(ensemble)
    whole.step(120)
    for steps in (1, 5, 6, 12, 17, 19, 24, 36):
        relay.step(steps)
        assert relay.potential_energy < 0 < relay.temperature
        state, relay = relay.state_dict(), water(ensemble, seed=steps + 1)
        relay.load_state_dict(state)
    assert_same_state(whole, relay)
    assert torch.equal(whole.forces, relay.forces)
    assert torch.equal(whole.box, water("nvt").box) == (ENSEMBLES[ensemble][1] is None)


def test_a_state_carries_over_to_another_precision(mixture):
    barostat = MonteCarloBarostat(1, 2)
    single = mixture.simulation(LANGEVIN, torch.float32, barostat=barostat)
    single.step(4)
    double = mixture.simulation(LANGEVIN, barostat=barostat, seed=5)
    double.load_state_dict(single.state_dict())
    single.step(4), double.step(4)
    assert_allclose(array(double.coords), array(single.coords), atol=1e-5)


def test_seeds_differ_unless_given(mixture):
    first, second = (mixture.simulation(LANGEVIN, seed=None) for _ in range(2))
    again = mixture.simulation(LANGEVIN, seed=first.seed)
    assert not torch.allclose(first.velocities, second.velocities)
    assert torch.allclose(first.velocities, again.velocities)


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("velocities", None, "must hold the tensor 'velocities', got NoneType"),
        ("positions", torch.zeros(1, 3, 3), r"positions must be reals of shape \(1, 54, 3\)"),
        ("box", torch.full((1, 3, 3), torch.nan), "box must be finite, got nan"),
        ("box", torch.zeros(1, 3, 3), "box must hold finite, independent"),
        ("step", torch.tensor(-1), "step must be zero or positive"),
    ],
)
def test_a_state_that_does_not_fit_changes_nothing(name, value, message):
    simulation, untouched = (Mixture().simulation(LANGEVIN) for _ in range(2))
    state = simulation.state_dict()
    state["positions"] += 0.1
    with pytest.raises(ValueError, match=message):
        simulation.load_state_dict(state | {name: value})
    assert torch.equal(simulation.coords, untouched.coords)


def test_the_mesh_follows_a_box_that_grows():
    model, coords, box = rigid_water()
    simulation = torchff.Simulation(model, coords, box, LANGEVIN, 1)
    centres = coords.reshape(-1, 3, 3).mean(1).repeat_interleave(3, 0)
    simulation.set_coords(coords + 0.6 * centres, 1.6 * box)
    term = model.terms["nonbonded"]
    forces, coarse = simulation.forces, term.electrostatics
    term.electrostatics = coarse.for_box(simulation.box)
    assert term.electrostatics.mesh > coarse.mesh
    expected = model.energy_and_forces(simulation.coords, simulation.box)[1]
    assert (forces - expected).norm() < 2e-5 * expected.norm()
