"""Trajectories, against OpenMM's and against the same steps in plain PyTorch."""

import numpy as np
import pytest
import torch
from md.systems import Mixture, array, openmm_system, rigid_water
from numpy.testing import assert_allclose

import torchff
from torchff import LangevinMiddle, VelocityVerlet

LANGEVIN, VERLET = LangevinMiddle(300, 5, 0.002), VelocityVerlet(0.002)
each_integrator = pytest.mark.parametrize("integrator", [LANGEVIN, VERLET], ids=["nvt", "nve"])


def openmm_velocity_verlet(mm):
    integrator = mm.CustomIntegrator(0.002)
    integrator.addPerDofVariable("free", 0)
    integrator.addComputePerDof("v", "v + 0.5*dt*f/m")
    integrator.addComputePerDof("x", "x + dt*v")
    integrator.addComputePerDof("free", "x")
    integrator.addConstrainPositions()
    integrator.addComputePerDof("v", "v + 0.5*dt*f/m + (x - free)/dt")
    integrator.addConstrainVelocities()
    return integrator


@pytest.mark.parametrize("friction", [None, 20.0])
def test_a_trajectory_without_noise_is_openmms(mixture, friction):
    mm = pytest.importorskip("openmm")
    mixture.masses[[11, 38]] = 1  # OpenMM's SETTLE loses momentum if the hydrogens differ
    ours = VERLET if friction is None else LangevinMiddle(0, friction, 0.002)
    simulation = mixture.simulation(
        ours, velocities=torch.tensor(mixture.velocities), remove_com_every=0
    )
    theirs = (
        mm.LangevinMiddleIntegrator(0, friction, 0.002) if friction else openmm_velocity_verlet(mm)
    )
    theirs.setConstraintTolerance(1e-12)
    context = mm.Context(openmm_system(mm, mixture), theirs, mm.Platform.getPlatform("Reference"))
    context.setPositions(array(simulation.coords))
    context.setVelocities(array(simulation.velocities))

    simulation.step(30)
    theirs.step(30)
    state = context.getState(positions=True, velocities=True, energy=True)
    assert np.abs(array(simulation.coords) - mixture.coords).max() > 0.03
    assert_allclose(array(simulation.coords), state.getPositions(True)._value, atol=2e-7)
    assert_allclose(array(simulation.velocities), state.getVelocities(True)._value, atol=2e-5)
    assert_allclose(array(simulation.kinetic_energy), state.getKineticEnergy()._value, 1e-5)
    assert_allclose(array(simulation.potential_energy), state.getPotentialEnergy()._value, 1e-5)


@each_integrator
@pytest.mark.parametrize("fixed", [(), (0, 12, 16, 17, 26)], ids=["moving", "some-fixed"])
def test_the_kernels_take_the_same_steps_as_pytorch(integrator, fixed):
    mixture = Mixture(fixed)
    simulation = mixture.simulation(integrator, replicas=2, remove_com_every=0 if fixed else 4)
    simulation.draw_velocities([250, 350])
    start = array(simulation.coords)
    with torch.no_grad():
        expected = simulation.unroll(10)
    simulation.step(10)
    assert_allclose(array(simulation.coords), array(expected.coords[-1]), atol=1e-10)
    assert_allclose(array(simulation.velocities), array(expected.velocities[-1]), atol=1e-7)
    assert_allclose(
        mixture.spans(array(simulation.coords)) / mixture.lengths, 1, atol=1e-5 if fixed else 2e-12
    )
    moved = np.linalg.norm(array(simulation.coords) - start, axis=-1) > 0
    assert (moved == (mixture.masses > 0)).all()
    assert (simulation.step_count, simulation.time) == (10, pytest.approx(0.02))


def test_a_long_chain_of_constraints_holds(rng):
    steps = np.array([[0.12, 0.08, 0], [0.12, -0.08, 0]] * 75) + rng.normal(0, 0.01, (150, 3))
    pairs = np.arange(149)[:, None] + [0, 1]
    lengths = np.linalg.norm(steps[1:], axis=1)
    model = torchff.Model({}, masses=np.full(150, 12.0), constraint_pairs=pairs,
                          constraint_lengths=lengths, dtype=torch.float64)  # fmt: skip
    simulation = torchff.Simulation(model, torch.tensor(steps.cumsum(0)), None, LANGEVIN, 1)
    expected = simulation.unroll(3).coords[-1]
    simulation.step(3)
    assert_allclose(
        np.linalg.norm(np.diff(array(simulation.coords), axis=0), axis=1), lengths, 2e-8
    )
    assert_allclose(array(simulation.coords), array(expected), atol=1e-7)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_forces_and_energy_are_the_models(mixture, dtype):
    simulation = mixture.simulation(LANGEVIN, dtype)
    simulation.step(12)
    energy, forces = mixture.model(dtype).energy_and_forces(simulation.coords, simulation.box)
    rounding = 1e-4 if dtype == torch.float32 else 1e-10
    assert simulation.forces.dtype == simulation.coords.dtype == dtype
    assert_allclose(
        array(simulation.forces), array(forces), atol=rounding * float(forces.abs().max())
    )
    assert_allclose(array(simulation.potential_energy), array(energy), atol=10 * rounding)


def test_replicas_move_as_they_would_alone(mixture):
    velocities = torch.tensor(np.array([mixture.velocities, -0.5 * mixture.velocities]))
    together = mixture.simulation(VERLET, replicas=2, velocities=velocities)
    together.step(8)
    for replica in range(2):
        alone = mixture.simulation(VERLET, velocities=velocities[replica])
        alone.step(8)
        for name in ("coords", "potential_energy", "temperature", "density"):
            assert_allclose(
                array(getattr(together, name)[replica]), array(getattr(alone, name)), 1e-9
            )


def test_float32_loses_nothing_far_from_the_origin():
    model, coords, box = rigid_water()
    cells = torch.arange(len(coords)).div(3, rounding_mode="floor")[:, None] * torch.ones(3)
    near = torchff.Simulation(model, coords, box, VERLET, 1)
    far = torchff.Simulation(model, coords, box, VERLET, 1)
    far.set_coords(coords.double() + cells.double() @ box.double())
    near.step(2), far.step(2)
    assert_allclose(array(far.coords - near.coords), array(cells @ box), atol=1e-4)
    assert (far.forces - near.forces).norm() < 2e-5 * near.forces.norm()
    centres = far.wrapped_coords.reshape(-1, 3, 3).mean(1) / box.diag()
    assert centres.min() > -1e-6 and centres.max() < 1 + 1e-6


@pytest.mark.large
def test_atoms_that_cross_the_box_keep_their_paths():
    model = torchff.Model({}, masses=[1.0, 1.0])
    velocities = torch.tensor([[3.0, 0, -1], [0, 2, 0]])
    simulation = torchff.Simulation(
        model, torch.zeros(2, 3), torch.eye(3), VERLET, velocities=velocities, remove_com_every=0
    )
    simulation.step(2100)
    assert_allclose(array(simulation.coords), array(4.2 * velocities), atol=1e-5)
    assert simulation.state_dict()["positions"].abs().max() < 2


@each_integrator
def test_the_centre_of_mass_is_stopped(mixture, integrator):
    velocities = torch.tensor(mixture.velocities + 0.3)
    simulation = mixture.simulation(integrator, velocities=velocities, remove_com_every=3)
    simulation.step(2)
    assert np.abs(mixture.masses @ array(simulation.velocities)).min() > 10
    simulation.step(1)
    assert_allclose(mixture.masses @ array(simulation.velocities), 0, atol=1e-10)
    assert simulation.degrees_of_freedom == 3 * len(mixture.masses) - len(mixture.pairs) - 3


def test_a_new_time_step_keeps_the_clock(mixture):
    simulation = mixture.simulation(LANGEVIN)
    simulation.step(3)
    simulation.integrator = VelocityVerlet(0.0005)
    simulation.step(2)
    assert (simulation.step_count, simulation.time) == (5, pytest.approx(0.007))


class Field(torch.nn.Module):
    """Not periodic, so it tells wrapped coordinates from the true ones."""

    def __init__(self):
        super().__init__()
        self.strength = torch.nn.Parameter(torch.tensor(7.0, dtype=torch.float64))

    def forward(self, coords):
        return self.strength * coords[:, 0].square().sum()


@pytest.mark.parametrize("name", ["module", "restraints"])
def test_other_terms_see_the_coordinates_unwrapped(mixture, name):
    mixture.coords = mixture.coords + 3 * mixture.box[0]
    term = (
        Field()
        if name == "module"
        else torchff.PositionRestraints([0, 7], mixture.coords[[0, 7]], 1e3)
    )
    model = mixture.model().with_terms({name: term})
    simulation = mixture.simulation(LANGEVIN, model=model)
    assert simulation.remove_com_every == 0
    expected = simulation.unroll(5).coords[-1]
    simulation.step(5)
    assert_allclose(array(simulation.coords), array(expected), atol=1e-10)
    energy = model(simulation.coords, simulation.box)
    assert_allclose(array(simulation.potential_energy), array(energy), 1e-10)
