"""What may happen to a simulation and its model between two calls."""

import copy

import numpy as np
import pytest
import torch
from md.systems import Bias, array
from numpy.testing import assert_allclose

import torchff
from torchff import LangevinMiddle, MonteCarloBarostat, VelocityVerlet

LANGEVIN = LangevinMiddle(300, 5, 0.002)


def untraced_table(terms):
    terms["table"].epsilon.data.mul_(3)


def untraced_charges(terms):
    terms["nonbonded"].charges.data.mul_(2)


def replaced(terms):
    terms["bond"].k = torch.nn.Parameter(3 * terms["bond"].k)


def setting(terms):
    terms["nonbonded"].cutoff = 0.5


def added(terms):
    terms["tie"] = torchff.HarmonicBond([[0, 1]], 0.2, 100.0, dtype=torch.float64)


def attribute(terms):
    terms["bias"].module.centre = 1.0


@pytest.mark.parametrize(
    "change", [untraced_table, untraced_charges, replaced, setting, added, attribute]
)
def test_changes_to_the_model_are_followed(mixture, change):
    table = torchff.Nonbonded(
        np.zeros(54), np.full((1, 1), 0.3), np.ones((1, 1)), atom_types=np.zeros(54, int),
        cutoff=0.8, exclusions=mixture.exclusions,
    )  # fmt: skip
    model = mixture.model().with_terms(
        {"bias": Bias()} if change is attribute else {"table": table}
    )
    simulation = mixture.simulation(LANGEVIN, model=model)
    simulation.step(2)
    before = simulation.forces
    change(model.terms)
    expected = model.energy_and_forces(simulation.coords, simulation.box)[1]
    assert (expected - before).abs().max() > 0.1
    assert_allclose(array(simulation.forces), array(expected), atol=1e-8)


def test_restraints_that_come_later_free_the_centre_of_mass(mixture):
    simulation = mixture.simulation(LANGEVIN)
    assert simulation.remove_com_every == 100
    simulation.model.terms["anchor"] = torchff.PositionRestraints([0], mixture.coords[:1], 1e3)
    simulation.step(1)
    assert simulation.remove_com_every == 0


@pytest.mark.parametrize("integrator", [LANGEVIN, VelocityVerlet(0.002)], ids=["nvt", "nve"])
def test_an_interrupted_step_is_completed(mixture, integrator):
    def start():
        model = mixture.model().with_terms({"bias": Bias()})
        velocities = torch.tensor(mixture.velocities)
        return mixture.simulation(
            integrator, model=model, velocities=velocities, remove_com_every=3
        )

    plain, interrupted = start(), start()
    plain.step(6)
    interrupted.model.terms["bias"].module.calls_left = 4
    with pytest.raises(KeyboardInterrupt):
        interrupted.step(6)
    assert interrupted.state_dict()["step"] == 3
    interrupted.step(3)
    assert_allclose(array(interrupted.coords), array(plain.coords), atol=1e-10)


def test_inference_mode_may_come_and_go(mixture):
    plain = mixture.simulation(LANGEVIN, barostat=MonteCarloBarostat(1, 4))
    plain.step(20)
    with torch.inference_mode():
        simulation = mixture.simulation(LANGEVIN, barostat=MonteCarloBarostat(1, 4))
        simulation.step(10)
        simulation.load_state_dict(simulation.state_dict())
    simulation.step(10)
    assert_allclose(array(simulation.coords), array(plain.coords), atol=1e-9)


def test_a_state_keeps_its_time_under_another_time_step(mixture):
    first, second = mixture.simulation(LANGEVIN), mixture.simulation(VelocityVerlet(0.001))
    first.step(3)
    second.load_state_dict(first.state_dict())
    second.step(1)
    assert second.time == pytest.approx(0.007)


def test_copying_says_what_to_use(mixture):
    with pytest.raises(TypeError, match="use state_dict"):
        copy.deepcopy(mixture.simulation(LANGEVIN))
