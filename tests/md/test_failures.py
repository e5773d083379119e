"""Runs that blow up, and bad input."""

import math
import pickle

import pytest
import torch
from md.systems import Mixture

import torchff
from torchff import BlowUpError, LangevinMiddle, MonteCarloBarostat, Simulation, VelocityVerlet

LANGEVIN, VERLET = LangevinMiddle(300, 1, 0.002), VelocityVerlet(0.002)


class Trap(torchff.Term):
    """Gives one atom a wild force once it has left its place."""

    def __init__(self, place, atom, force):
        super().__init__()
        self.place, self.atom, self.force = place, atom, force

    def evaluate(self, coords, box, gradient):
        slope = torch.zeros_like(coords)
        sprung = (coords[self.atom] - self.place).norm() > 1e-5
        slope[self.atom] = torch.where(sprung, self.force, 0)
        return [slope.new_zeros(()), slope][: 1 + gradient]


@pytest.mark.parametrize("force", [math.nan, math.inf, 1e9])
@pytest.mark.parametrize("atom", [1, 14, 26], ids=["water", "group", "free"])
@pytest.mark.parametrize(("integrator", "step"), [(LANGEVIN, 2), (VERLET, 1)], ids=["nvt", "nve"])
def test_the_step_and_the_atom_are_named(mixture, integrator, step, atom, force):
    trap = Trap(torch.tensor(mixture.coords[atom]), atom, force)
    simulation = mixture.simulation(integrator, model=mixture.model().with_terms({"trap": trap}))
    simulation.draw_velocities(300)
    with pytest.raises(BlowUpError, match=f"blew up in step {step}, at atom {atom}:") as raised:
        simulation.step(20)
    copy = pickle.loads(pickle.dumps(raised.value))
    assert (copy.step, copy.atom, copy.replica) == (step, atom, None)
    assert simulation.coords.isfinite().all()


def test_a_state_whose_forces_are_not_finite_is_not_handed_out(mixture):
    trap = Trap(torch.tensor(mixture.coords[5]), 5, math.nan)
    simulation = mixture.simulation(LANGEVIN, model=mixture.model().with_terms({"trap": trap}))
    simulation.step(1)
    with pytest.raises(BlowUpError, match="step 2, at atom 5"):
        simulation.state_dict()


def test_a_run_that_blew_up_goes_on_only_from_a_new_state(mixture):
    simulation = mixture.simulation(LANGEVIN, replicas=3)
    simulation.step(2)
    good, coords = simulation.state_dict(), simulation.coords
    coords[1, 26] = coords[1, 53] + 0.01
    simulation.set_coords(coords)
    with pytest.raises(BlowUpError, match=r"step 3, at atom (26|53) of replica 1"):
        simulation.step(5)
    for use in (simulation.step, simulation.state_dict, simulation.minimize):
        with pytest.raises(BlowUpError):
            use()
    simulation.load_state_dict(good)
    simulation.step(5)
    assert simulation.step_count == 7


def test_coordinates_far_from_the_constraints_change_nothing(mixture):
    simulation = mixture.simulation(LANGEVIN)
    before, coords = simulation.coords, simulation.coords
    coords[13] = coords[12]
    with pytest.raises(
        ValueError, match=r"constraints, got 0 nm for the 0.109 between atoms 12 and 13"
    ):
        simulation.set_coords(coords)
    assert torch.equal(simulation.coords, before)
    simulation.step(1)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: VelocityVerlet(0), "timestep must be positive, got 0"),
        (lambda: VelocityVerlet(math.nan), "timestep must be finite"),
        (lambda: LangevinMiddle(-1, 1, 0.002), "temperature must be zero or positive"),
        (lambda: LangevinMiddle("hot", 1, 0.002), "temperature must"),
        (lambda: LangevinMiddle(300, -1, 0.002), "friction must be zero or positive"),
        (lambda: MonteCarloBarostat(1, 0), "interval must be an integer from 1"),
        (
            lambda: Mixture().simulation(LangevinMiddle([1, 2], 1, 0.002)),
            "each of 1 replicas, got 2",
        ),
        (lambda: Mixture().simulation(LANGEVIN, seed=-1), "seed must be an integer from 0"),
        (lambda: Mixture().simulation(LANGEVIN).step(1.5), "steps must be an integer"),
        (lambda: Mixture().simulation(LANGEVIN, constraint_tolerance=0), "must be from 1e-13"),
        (lambda: Mixture().simulation(VERLET, velocities=torch.zeros(3)), r"shape \(54, 3\)"),
        (lambda: Mixture().simulation(VERLET, barostat=MonteCarloBarostat(1)), "LangevinMiddle"),
        (lambda: Mixture([3]).simulation(LANGEVIN, barostat=MonteCarloBarostat(1)), "atom 3 with"),
        (lambda: Mixture([3]).simulation(LANGEVIN, remove_com_every=5), "some atoms are fixed"),
    ],
)
def test_bad_settings(make, message):
    with pytest.raises((ValueError, TypeError), match=message):
        make()


def test_bad_systems():
    coords, box, model = torch.rand(2, 3), torch.eye(3), torchff.Model({}, masses=[1.0, 1.0])
    twice = {"constraint_pairs": [[0, 1], [1, 0]], "constraint_lengths": [0.1, 0.2]}
    stray = {"bond": torchff.HarmonicBond([[0, 2]], 0.1, 1.0)}
    for arguments, message in [
        ((torchff.Model({}), coords, box), "must have masses"),
        ((torchff.Model({}, masses=[0.0, 0.0]), coords, box), "an atom with a mass"),
        ((torchff.Model({}, masses=[1.0, 1.0], **twice), coords, box), "0 and 1 one distance"),
        ((torchff.Model(stray, masses=[1.0, 1.0]), coords, box), "within its 2 atoms, got 2"),
        ((model, coords[:1], box), "the model's 2 atoms"),
        ((model, coords.double(), box), "coords must be torch.float32"),
        ((model, coords / 0, box), "coords must be finite, got inf for atom 0"),
        ((model, coords, box * 0), "independent lattice vectors"),
    ]:
        with pytest.raises(ValueError, match=message):
            Simulation(*arguments, LANGEVIN)
    with pytest.raises(ValueError, match="a barostat needs a box"):
        Simulation(model, coords, None, LANGEVIN, barostat=MonteCarloBarostat(1))
    with pytest.raises(TypeError, match="integrator must be LangevinMiddle or VelocityVerlet"):
        Simulation(model, coords, box, 0.002)
