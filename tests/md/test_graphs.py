"""Steps as replays of a CUDA graph."""

import contextlib
from types import SimpleNamespace

import emulator
import numpy as np
import pytest
import torch
from md.systems import array
from numpy.testing import assert_allclose
from site_systems import four_site_water

import torchff
from torchff.md.stepping import Stepper


@pytest.fixture(autouse=True)
def graphs(backend, monkeypatch):
    """The emulator has none. There each replay is a new step, under the rules of a capture."""
    if backend == "cpu":
        pytest.skip("needs --device cuda or --device emulated")
    if backend == "cuda":
        return

    def graph(stepper):
        def replay():
            with emulator.capturing():
                stepper.run(1)

        return SimpleNamespace(replay=replay)

    monkeypatch.setattr(Stepper, "has_graphs", True)
    monkeypatch.setattr(Stepper, "_current_graph", graph)
    monkeypatch.setattr(torch.cuda, "device", contextlib.nullcontext)


def test_replays_take_the_same_steps_as_calls(mixture):
    def run(cuda_graph):
        integrator, barostat = (
            torchff.LangevinMiddle(300, 1, 0.002),
            torchff.MonteCarloBarostat(1, 4),
        )
        simulation = mixture.simulation(integrator, barostat=barostat, cuda_graph=cuda_graph)
        simulation.step(18)
        return array(simulation.coords)

    assert_allclose(run(True), run(False), atol=1e-9)


def test_a_graph_places_sites_and_follows_their_weights():
    def run(cuda_graph):
        integrator = torchff.LangevinMiddle(300, 1, 0.002)
        simulation = torchff.Simulation(*four_site_water(), integrator, 1, cuda_graph=cuda_graph)
        simulation.step(3)
        sites = simulation.model.virtual_sites
        sites.weights = 1.5 * sites.weights
        simulation.step(3)
        return array(simulation.coords)

    assert_allclose(run(True), run(False), atol=1e-9)


def test_a_list_that_overflows_in_a_graph_is_enlarged(monkeypatch):
    grid = torch.tensor(np.indices((9, 9, 9)).reshape(3, -1).T - 4.0)
    atoms = len(grid)
    pairs = torchff.Nonbonded(np.full(atoms, 0.01), np.ones(atoms), np.zeros(atoms), cutoff=0.6)
    model = torchff.Model({"pairs": pairs}, masses=np.full(atoms, 40.0))

    def implode(cuda_graph):
        integrator = torchff.VelocityVerlet(0.05)
        simulation = torchff.Simulation(
            model, 0.8 * grid, None, integrator, velocities=-grid, cuda_graph=cuda_graph
        )
        simulation.step(13)
        simulation.step(1)
        return array(simulation.coords)

    expected, runs, run = implode(False), [], Stepper.run
    monkeypatch.setattr(Stepper, "run", lambda self, steps: runs.append(steps) or run(self, steps))
    assert_allclose(implode(True), expected, atol=1e-9)
    assert 13 in runs  # done again, call by call
