"""The guesses that a simulation gives to terms that solve for something."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from md.systems import array, assert_same_state
from numpy.testing import assert_allclose

from torchff import ConvergenceError, LangevinMiddle, MonteCarloBarostat, VelocityVerlet
from torchff.md.predictor import coefficients
from torchff.terms.solved import SolvedTerm

LANGEVIN, VERLET = LangevinMiddle(300, 5, 0.001), VelocityVerlet(0.001)


class Shells(SolvedTerm):
    """The least of ½·|s|² + 0.1·s·K·s − s·b, for K and b that depend on the coordinates. The loose
    tolerance makes each result depend on its guess."""

    def __init__(self, atoms):
        super().__init__(atoms, None, (), None, False)
        self.calls = []  # of each: the guess, the solution and the iterations

    def evaluate_from(self, coords, box, gradient, offsets, guess):
        with torch.enable_grad():
            x = coords.clone().requires_grad_()
            vectors = x[..., None, :] - x[..., None, :, :]
            coupling = (-20 * vectors.square().sum(-1)).exp()
            field = 10 * (coupling[..., None] * vectors).sum(-2)
            shells, count = torch.zeros_like(x) if guess is None else guess, 0
            while (change := (field - 0.2 * coupling @ shells - shells).detach()).norm() > 1e-4:
                shells, count = shells + 0.6 * change, count + 1
            energy = (shells * (shells / 2 + 0.1 * coupling @ shells - field)).sum((-2, -1))
            self.calls.append((guess, shells, count))
            return [energy, *torch.autograd.grad(energy.sum(), x)][: 1 + gradient], shells


def start(mixture, integrator, **options):
    model = mixture.model().with_terms({"shells": Shells(len(mixture.masses))})
    simulation = mixture.simulation(integrator, model=model, **options)
    simulation.draw_velocities(300)
    return simulation, model.terms["shells"].calls


def test_the_coefficients_are_kolafas():
    assert coefficients(1) == (1,)
    assert coefficients(4) == pytest.approx([2.8, -2.8, 1.2, -0.2])
    assert coefficients(6) == pytest.approx([22 / 7, -55 / 14, 55 / 21, -22 / 21, 5 / 21, -1 / 42])


@pytest.mark.parametrize(
    ("integrator", "solves"),
    [
        (LANGEVIN, 10),
        (replace(VERLET, inner_steps=2), 10),
        (VelocityVerlet(0.002, inner_steps=2, fast_terms="shells"), 20),
    ],
    ids=["plain", "slow", "fast"],
)
def test_each_guess_continues_the_solutions_before_it(mixture, integrator, solves):
    simulation, calls = start(mixture, integrator)
    simulation.step(10)
    guesses, solutions, counts = zip(*calls[-1 - solves :], strict=True)
    assert guesses[0] is None
    assert torch.equal(guesses[1], solutions[0])
    assert_allclose(array(guesses[2]), array(2 * solutions[1] - solutions[0]), atol=1e-14)
    assert counts[-1] < 0.5 * counts[0]
    expected = simulation.model.energy_and_forces(simulation.coords, simulation.box)[1]
    assert_allclose(array(simulation.forces), array(expected), atol=0.01)


@pytest.mark.usefixtures("only_cpu")
@pytest.mark.parametrize(
    ("integrator", "options"),
    [
        (VERLET, {}),
        (replace(LANGEVIN, inner_steps=2), {"barostat": MonteCarloBarostat(1, 3), "replicas": 2}),
    ],
    ids=["nve", "npt"],
)
def test_readings_and_checkpoints_leave_the_same_bits(mixture, integrator, options):
    whole, relay = (start(mixture, integrator, **options)[0] for _ in range(2))
    whole.step(12)
    for steps in (0, 1, 2, 6, 3):
        with torch.inference_mode():
            relay.step(steps)
            assert relay.potential_energy.isfinite().all()
        state, relay = relay.state_dict(), start(mixture, integrator, **options)[0]
        relay.step(2)
        relay.load_state_dict(state)
    assert_same_state(whole, relay)
    assert torch.equal(whole.forces, relay.forces)


def test_a_trial_of_the_volume_stays_out_of_the_history(mixture):
    barostat = MonteCarloBarostat(1, 2)
    simulation, calls = start(mixture, LANGEVIN, barostat=barostat)
    simulation.step(12)
    term, past = Shells(54), []
    again, _ = start(mixture, LANGEVIN, barostat=barostat)
    for _ in range(12):
        past.insert(0, term.evaluate_from(again.coords, None, False, None, None)[1])
        again.step(1)
    saved = simulation.state_dict()["solutions.shells"]
    assert_allclose(array(saved[:, 0]), array(torch.stack(past[: len(saved)])), atol=3e-4)
    assert 0 in [count for *_, count in calls]  # the energy before a trial is solved already


@pytest.mark.parametrize("move", ["minimize", "set_coords", "replace"])
def test_the_history_ends_where_the_path_does(mixture, move):
    simulation, _ = start(mixture, LANGEVIN)
    simulation.step(3)
    assert simulation.state_dict()["solutions.shells"].shape == (3, 1, 54, 3)
    if move == "minimize":
        simulation.minimize(max_iterations=2)
    elif move == "set_coords":
        simulation.set_coords(simulation.coords)
    else:
        simulation.model.terms["shells"] = Shells(54)
    assert "solutions.shells" not in simulation.state_dict()
    assert simulation.model.terms["shells"].calls[-1][0] is None


def test_a_state_may_lack_solutions_or_hold_another_models(mixture):
    simulation, calls = start(mixture, LANGEVIN)
    simulation.step(2)
    state = simulation.state_dict()
    own = state.pop("solutions.shells")
    for other in ({}, {"solutions.shells": own[..., :2]}):
        simulation.load_state_dict(state | other)
        assert calls[-1][0] is None
    with pytest.raises(ValueError, match=r"solutions\.shells must be finite, got nan"):
        simulation.load_state_dict(state | {"solutions.shells": own * np.nan})
    mixture.simulation(LANGEVIN).load_state_dict(state | {"solutions.shells": own})


def test_minimisation_backs_away_from_where_there_is_no_solution(mixture):
    first = torch.tensor(mixture.coords)

    class Fragile(Shells):
        failures = 0

        def evaluate_from(self, coords, *rest):
            if (coords - first).abs().max() > 0.002 * (1 + 10 * self.failures):
                self.failures += 1
                raise ConvergenceError("no shells")
            return super().evaluate_from(coords, *rest)

    simulation = mixture.simulation(LANGEVIN, model=mixture.model().with_terms({"s": Fragile(54)}))
    before = simulation.potential_energy
    assert simulation.minimize(max_iterations=5).energy < before - 1
    assert simulation.model.terms["s"].failures > 0


def test_a_graph_is_refused(mixture):
    with pytest.raises(ValueError, match="cuda_graph must not be true, since 'shells' waits"):
        start(mixture, LANGEVIN, cuda_graph=True)[0].step(1)
