"""Derivatives through a trajectory, against differences of the kernels' own runs."""

import pytest
import torch
from md.systems import array
from numpy.testing import assert_allclose

from torchff import LangevinMiddle, MonteCarloBarostat, VelocityVerlet


@pytest.mark.parametrize(
    "integrator", [LangevinMiddle(300, 5, 0.002), VelocityVerlet(0.002)], ids=["nvt", "nve"]
)
def test_gradients_for_charges_and_the_start(mixture, integrator, rng):
    weights, push = (torch.tensor(rng.normal(size=mixture.coords.shape)) for _ in range(2))
    change = torch.tensor(rng.normal(size=len(mixture.masses)))
    velocities = torch.tensor(mixture.velocities)

    def outcome(of_charges, of_velocities):
        simulation = mixture.simulation(integrator, velocities=velocities + of_velocities * push)
        with torch.no_grad():
            simulation.model.terms["nonbonded"].charges += of_charges * change
        simulation.step(5)
        return (weights * simulation.coords).sum()

    simulation = mixture.simulation(integrator)
    start = velocities.clone().requires_grad_()
    trajectory = simulation.unroll(5, velocities=start)
    assert trajectory.coords.shape == trajectory.velocities.shape == (5, *start.shape)
    assert simulation.step_count == 0
    (weights * trajectory.coords[-1]).sum().backward()
    charges = simulation.model.terms["nonbonded"].charges
    slopes = torch.stack([charges.grad @ change, (start.grad * push).sum()])
    h = 1e-4
    expected = torch.stack([outcome(h, 0) - outcome(-h, 0), outcome(0, h) - outcome(0, -h)]) / (
        2 * h
    )
    assert expected.abs().min() > 1e-3
    assert_allclose(array(slopes), array(expected), 1e-4)


def test_a_barostat_is_refused(mixture):
    simulation = mixture.simulation(LangevinMiddle(300, 5, 0.002), barostat=MonteCarloBarostat(1))
    with pytest.raises(ValueError, match="barostat must be None to unroll"):
        simulation.unroll(2)
