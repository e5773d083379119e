import numpy as np
import pytest
import torch
from md.systems import Mixture, array, rigid_water
from numpy.testing import assert_allclose

import torchff

VERLET = torchff.VelocityVerlet(0.002)


def cluster(coords):
    atoms = coords.shape[-2]
    pairs = torchff.Nonbonded(np.zeros(atoms), np.full(atoms, 0.3), np.ones(atoms))
    return torchff.Simulation(
        torchff.Model({"pairs": pairs}, masses=np.ones(atoms)), coords, None, VERLET
    )


def test_each_replica_finds_the_icosahedron(rng):
    golden = (1 + 5**0.5) / 2
    corners = [np.roll([0, a, b * golden], n) for a in (-1, 1) for b in (-1, 1) for n in range(3)]
    ideal = np.array([[0, 0, 0], *corners]) * 0.17
    starts = [ideal * scale + rng.normal(0, 0.015, ideal.shape) for scale in (0.6, 1.2)]
    simulation = cluster(torch.tensor(np.array(starts)))
    result = simulation.minimize(tolerance=1e-5)
    assert result.converged and result.iterations < 150
    assert_allclose(array(simulation.potential_energy), -44.326801, atol=1e-6)  # Hoare and Pal's


def test_what_is_left_of_the_forces_lies_along_the_constraints():
    mixture = Mixture(fixed=[26])
    anchors = torchff.PositionRestraints(np.arange(54), mixture.coords + 0.03, 500.0)
    simulation = mixture.simulation(VERLET, model=mixture.model().with_terms({"anchors": anchors}))
    before, seen = float(simulation.potential_energy), []
    result = simulation.minimize(0.05, callback=lambda *progress: seen.append(progress))
    coords, forces = array(simulation.coords), array(simulation.forces)
    assert result.converged and result.energy < before - 1
    assert seen[-1] == (result.iterations, result.energy, result.rms_force)
    assert_allclose(mixture.spans(coords), mixture.lengths, 1e-11)
    assert_allclose(coords[26], mixture.coords[26], atol=1e-14)

    normals = np.zeros((len(mixture.pairs), *coords.shape))
    for row, (i, j) in zip(normals, mixture.pairs, strict=True):
        row[i], row[j] = coords[i] - coords[j], coords[j] - coords[i]
    normals, forces[26] = normals.reshape(len(normals), -1).T, 0
    left = forces.ravel() - normals @ np.linalg.lstsq(normals, forces.ravel(), rcond=None)[0]
    assert np.abs(forces).max() > 5
    assert np.sqrt((left**2).sum() / (3 * 53)) == pytest.approx(result.rms_force, 1e-3)


@pytest.mark.large
def test_a_clash_in_float32_is_relieved():
    model, coords, box = rigid_water()
    coords[3:6] = coords[:3] + torch.tensor([0.02, 0.03, 0.06])
    simulation = torchff.Simulation(model, coords, box, torchff.LangevinMiddle(300, 1, 0.002), 1)
    assert simulation.potential_energy > 1e6
    assert simulation.minimize().converged
    assert simulation.potential_energy < -10_000
    simulation.step(50)


def test_an_abort_leaves_the_best_positions_so_far(mixture):
    simulation, energies = mixture.simulation(VERLET), []

    def abort(iteration, energy, rms_force):
        energies.append(energy)
        if iteration == 4:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        simulation.minimize(1e-3, callback=abort)
    assert float(simulation.potential_energy) == pytest.approx(energies[-1], 1e-10)
    assert energies[-1] < energies[0]
    assert simulation.minimize(1e-3, max_iterations=2)[2:] == (2, False)


def test_atoms_in_one_place_are_named():
    coords = torch.tensor([[0.5, 0, 0], [0, 0, 0], [0, 0, 0]], dtype=torch.float64)
    with pytest.raises(ValueError, match=r"must be finite to be minimised: see atom 1"):
        cluster(coords).minimize()
