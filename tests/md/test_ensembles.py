"""Averages with known values. benchmarks/validate.py makes the long runs, beside OpenMM."""

import numpy as np
import pytest
import torch
from md.systems import array, rigid_water
from numpy.testing import assert_allclose

import torchff
from torchff import LangevinMiddle, MonteCarloBarostat, VelocityVerlet

pytestmark = pytest.mark.large

KT = 0.0083144626 * 300
BAR = 0.0602214076


def sample(simulation, count, steps, measure):
    values = []
    for _ in range(count):
        simulation.step(steps)
        values.append(array(measure(simulation)))
    return np.array(values)


def test_harmonic_wells_are_sampled_exactly_even_with_a_long_step():
    anchors, temperatures = torch.zeros(500, 3), np.array([100.0, 300.0])
    wells = torchff.PositionRestraints(np.arange(500), anchors, 1e4)
    model = torchff.Model({"wells": wells}, masses=np.linspace(1, 4, 500))
    integrator = LangevinMiddle(temperatures, 50, 0.01)  # the fastest turns a radian a step
    simulation = torchff.Simulation(model, anchors.expand(2, -1, -1), None, integrator, 1)
    simulation.step(50)
    means = sample(
        simulation, 300, 4, lambda s: torch.stack([s.potential_energy, s.temperature])
    ).mean(0)
    assert_allclose(means, [750 * KT * temperatures / 300, temperatures], 0.008)


@pytest.mark.parametrize("semi_isotropic", [False, True])
def test_an_ideal_gas_of_dimers_has_its_volume(semi_isotropic, rng):
    molecules, replicas, pressure = 6, 200, 40.0
    coords = (
        np.repeat(rng.uniform(0, 2, (molecules, 3)), 2, 0) + [[0, 0, 0], [0.1, 0, 0]] * molecules
    )
    model = torchff.Model(
        {}, masses=np.full(12, 14.0), constraint_pairs=np.arange(12).reshape(-1, 2),
        constraint_lengths=0.1, dtype=torch.float64,
    )  # fmt: skip
    simulation = torchff.Simulation(
        model, torch.tensor(coords).expand(replicas, -1, -1), 2 * torch.eye(3, dtype=torch.float64),
        LangevinMiddle(300, 1, 0.002), 1, barostat=MonteCarloBarostat(pressure, 1, semi_isotropic),
    )  # fmt: skip
    simulation.step(900)
    volumes = sample(simulation, 40, 15, lambda s: s.volume) * pressure * BAR / KT
    assert_allclose([volumes.mean(), volumes.std() ** 2], molecules + 1, 0.1)
    assert volumes.mean() == pytest.approx(molecules + 1, 0.025)
    x, y, z = array(simulation.box.diagonal(dim1=1, dim2=2)).T
    assert (x == y).all() and (x != z).all() == semi_isotropic


def test_rigid_water_keeps_its_energy_in_float32():
    model, coords, box = rigid_water()
    simulation = torchff.Simulation(model, coords, box, VelocityVerlet(0.002), 1)
    simulation.draw_velocities(300)
    energies = sample(simulation, 100, 50, lambda s: s.potential_energy + s.kinetic_energy)
    energies /= KT * simulation.degrees_of_freedom
    slope, _ = np.polyfit(np.arange(100) * 1e-4, energies, 1)
    assert energies.std() < 1e-3
    assert abs(slope) < 0.15  # kT per ns and degree of freedom; 10 ps can tell no better


def test_water_has_its_temperature_and_density():
    model, coords, box = rigid_water()
    simulation = torchff.Simulation(
        model, coords, box, LangevinMiddle(300, 5, 0.002), 1, barostat=MonteCarloBarostat(1, 10)
    )
    simulation.step(2000)
    means = sample(simulation, 400, 25, lambda s: torch.stack([s.temperature, s.density])).mean(0)
    assert means[0] == pytest.approx(300, abs=6)  # 20 ps leave an error of about 1.7
    assert means[1] == pytest.approx(0.985, abs=0.02)  # TIP3P's, with PME
