"""PME against a converged Ewald sum, and the parameters that a tolerance gives."""

import functools
import math

import numpy as np
import pytest
import torch
from brute_force import ewald, pairs_within
from numpy.testing import assert_allclose
from point_sets import CELLS, spaced, tensors

import torchff
from torchff import PME


def evaluate(coords, box, charges, exclusions, cutoff, method):
    term = torchff.Nonbonded(
        charges,
        0.1,
        0.0,
        cutoff=cutoff,
        electrostatics=method,
        exclusions=exclusions,
        coulomb_constant=1.0,
        dtype=torch.float64,
    )
    energy, forces = term.energy_and_forces(*tensors(torch.float64, coords, box))
    return energy.item(), -forces.cpu().numpy()


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)


@functools.cache
def water():
    model, coords, box, _ = torchff.water_box(1, dtype=torch.float64)
    term = model.terms["nonbonded"]
    system = [x.detach().cpu().numpy() for x in (coords, box, term.charges, term.exclusions)]
    return system, ewald(*system)[1]


@pytest.mark.parametrize("cutoff", [0.7, 0.9, 1.2])
@pytest.mark.parametrize("tolerance", [5e-3, 5e-4, 1e-5, 1e-7])
def test_the_error_in_water_is_about_the_tolerance(tolerance, cutoff):
    """As in OpenMM, the tolerance is an estimate: the real-space cutoff alone can double it."""
    system, expected = water()
    method = PME.from_tolerance(system[1], cutoff, len(expected), tolerance)
    error = relative_error(evaluate(*system, cutoff, method)[1], expected)
    assert error < 2.5 * tolerance


@pytest.mark.parametrize("atoms", [1, 648, 10**6], ids="as if for {} atoms".format)
@pytest.mark.parametrize("tolerance", [5e-3, 5e-4, 1e-5])
def test_the_choice_is_as_accurate_as_that_of_openmm(tolerance, atoms):
    """OpenMM's documented rule is order 5 on a mesh of 2αL / (3·tolerance^(1/5)) points."""
    system, expected = water()
    alpha = math.sqrt(-math.log(2 * tolerance)) / 0.9
    size = math.ceil(2 * alpha * system[1][0, 0] / (3 * tolerance**0.2))
    ours, theirs = (
        relative_error(evaluate(*system, 0.9, method)[1], expected)
        for method in (
            PME.from_tolerance(system[1], 0.9, atoms, tolerance),
            PME(alpha, (size,) * 3),
        )
    )
    assert ours < 1.03 * theirs


@pytest.mark.parametrize(
    "basis", [[[1, 0, 0], [3, 1, 0], [-1, 2, 1]], [[1, 0, 0], [8, 1, 0], [0, 0, 1]]]
)
def test_an_unreduced_cell_is_as_accurate_as_the_reduced_one(basis):
    (coords, cube, *rest), expected = water()

    def error(box):
        method = PME.from_tolerance(box, 0.9, len(coords), 1e-5)
        return relative_error(evaluate(coords, box, *rest, 0.9, method)[1], expected)

    assert error(basis @ cube) < 1.03 * error(cube)


@pytest.mark.parametrize("cell", [name for name in CELLS if name not in ("no box", "thin")])
def test_any_cell_with_a_net_charge_and_distant_exclusions(cell, rng):
    box = CELLS[cell]
    coords = spaced(rng, box, 20, 0.15) + rng.integers(-30, 30, (20, 3)) @ box
    charges = rng.uniform(-0.5, 1, 20)

    cutoff = 0.4 * abs(np.linalg.det(box)) ** (1 / 3)
    within, reach = (
        {*map(tuple, pairs_within(coords, box, r)[:, :2].tolist())} for r in (cutoff, 1.5 * cutoff)
    )
    exclusions = sorted(within)[:3] + sorted(reach - within)[:3]
    method = PME.from_tolerance(box, cutoff, 20, 1e-7)
    energy, gradient = evaluate(coords, box, charges, exclusions, cutoff, method)
    expected = ewald(coords, box, charges, exclusions)
    assert energy == pytest.approx(expected[0], rel=1e-6)
    assert relative_error(gradient, expected[1]) < 3e-6


@pytest.mark.parametrize("cutoff", [0.9, 3.0])
def test_one_charge_in_a_cube(cutoff):
    box = 2 * np.eye(3)
    method = PME.from_tolerance(box, cutoff, 1, 1e-8)
    energy, _ = evaluate([[0.3, 0.1, 0.7]], box, [1.0], (), cutoff, method)
    assert energy == pytest.approx(-1.418649 / 2, abs=1e-6)


def test_the_madelung_constant_of_rock_salt():
    sites = np.indices((4, 4, 4)).reshape(3, -1).T
    method = PME.from_tolerance(4 * np.eye(3), 1.9, 64, 1e-8)
    energy, gradient = evaluate(sites, 4 * np.eye(3), (-1.0) ** sites.sum(1), (), 1.9, method)
    assert -energy / 32 == pytest.approx(1.7475646, abs=1e-6)
    assert_allclose(gradient, 0, atol=1e-6)


def test_the_mesh_follows_each_edge_and_has_small_factors():
    mesh = PME.from_tolerance(np.diag([3.1, 6.7, 12.9]), 0.9, 25_000).mesh
    assert 1.5 * mesh[0] < mesh[1] < mesh[2] / 1.5
    assert all(210**8 % size == 0 for size in mesh)


def test_a_mesh_in_any_sequence_is_the_same_mesh():
    assert {PME(3.0, mesh) for mesh in ([8, 9, 10], np.array([8, 9, 10]))} == {PME(3.0, (8, 9, 10))}
