"""Steps as replays of a CUDA graph."""

import numpy as np
import pytest
import torch
from md.systems import array, rigid_water
from numpy.testing import assert_allclose

import torchff


@pytest.fixture(autouse=True)
def only_on_a_card(backend):
    if backend != "cuda":
        pytest.skip("needs --device cuda")


def test_replays_take_the_same_steps_as_calls():
    def run(cuda_graph):
        simulation = torchff.Simulation(
            *rigid_water(dtype=torch.float64), torchff.LangevinMiddle(300, 1, 0.002), 1,
            barostat=torchff.MonteCarloBarostat(1, 10), cuda_graph=cuda_graph,
        )  # fmt: skip
        simulation.step(45)
        return array(simulation.coords)

    assert_allclose(run(True), run(False), atol=1e-7)


def test_a_list_that_overflows_in_a_graph_is_enlarged():
    grid = torch.tensor(np.indices((12, 12, 12)).reshape(3, -1).T - 5.5)
    atoms = len(grid)
    pairs = torchff.Nonbonded(np.full(atoms, 0.002), np.ones(atoms), np.zeros(atoms), cutoff=0.6)
    model = torchff.Model({"pairs": pairs}, masses=np.full(atoms, 40.0))

    def implode(cuda_graph):
        simulation = torchff.Simulation(
            model, 0.8 * grid, None, torchff.VelocityVerlet(0.01), velocities=-grid,
            cuda_graph=cuda_graph,
        )  # fmt: skip
        simulation.step(65)
        simulation.step(3)
        return array(simulation.coords)

    assert_allclose(implode(True), implode(False), atol=1e-9)
