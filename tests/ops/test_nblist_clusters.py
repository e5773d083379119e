"""The cluster list, seen only through the energies and pairs that come of it."""

import math

import numpy as np
import pytest
import torch
from brute_force import (
    as_rows,
    coulomb_and_lennard_jones,
    in_order,
    pair_sum,
    pairs_within,
    vectors,
)
from numpy.testing import assert_allclose, assert_array_equal
from point_sets import CELLS, DTYPES, POINTS, make, single, some_pairs, spaced, tensors

from torchff import ops

CUTOFF, SKIN = 0.93, 0.2
TOLERANCE = {torch.float32: 2e-5, torch.float64: 1e-12}
ROOMY = ["no box", "orthorhombic", "rotated", "60 degrees", "unreduced", "left-handed"]

both_dtypes = pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)


class Fluid:
    """Charges with a bare cutoff, so that a single missing pair shows in the energy."""

    def __init__(self, rng, cell, dtype=torch.float64, atoms=45, exclusions=60):
        self.box, self.dtype, self.cutoff = CELLS[cell], dtype, CUTOFF
        self.coords = spaced(rng, self.box, atoms, 0.12 if cell == "small" else 0.25)
        self.charges = single(rng.uniform(0.5, 1, atoms) * rng.choice([-1, 1], atoms))
        self.sigma = single(rng.uniform(0.08, 0.12, atoms))
        self.epsilon = single(rng.uniform(1, 2, atoms) * (rng.random(atoms) < 0.5))
        self.exclusions = some_pairs(rng, atoms, exclusions)

    def list(self, previous=None, skin=SKIN, leading=None):
        coords, box = tensors(self.dtype, self.coords, self.box)
        exclusions = torch.tensor(self.exclusions)
        return ops.cluster_list(coords, box, self.cutoff, skin, exclusions, previous, leading)

    def move(self, rng, distance):
        steps = rng.normal(size=self.coords.shape)
        self.coords = single(
            self.coords + distance * steps / np.linalg.norm(steps, axis=1)[:, None]
        )

    def energy(self, clusters):
        """With the inputs that it has gradients for."""
        coords, box = tensors(self.dtype, self.coords, self.box)
        parameters = tensors(self.dtype, self.sigma, self.epsilon, self.charges)
        inputs = [each.requires_grad_() for each in (coords, box) if each is not None]
        return ops.nonbonded_energy(coords, clusters, box, *parameters, 1.0, self.cutoff), inputs

    def check(self, clusters):
        rows = pairs_within(self.coords, self.box, self.cutoff, self.exclusions)
        formula = coulomb_and_lennard_jones(self.charges, self.sigma, self.epsilon)
        expected = pair_sum(self.coords, self.box, rows, formula)

        energy, inputs = self.energy(clusters)
        tolerance = TOLERANCE[self.dtype]
        assert abs(energy.item() - expected.energy) <= tolerance * expected.scale
        gradients = torch.autograd.grad(energy, inputs)
        for found, wanted in zip(gradients, expected[1:3], strict=False):
            assert_allclose(found.cpu(), wanted, rtol=0, atol=tolerance * np.abs(wanted).max())


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("points", POINTS)
def test_any_points_in_any_cell(points, cell):
    """Slater's formula is finite at any distance, and positive, so no two errors cancel."""
    coords, box = make(points, cell)
    rows = pairs_within(coords, box, CUTOFF)
    r = np.linalg.norm(vectors(coords, box, rows), axis=1)
    expected = ((1 + r + r**2 / 3) * np.exp(-r)).sum()
    types = torch.zeros(len(coords), dtype=torch.int64)
    for dtype in DTYPES.values():
        x, h, one = tensors(dtype, coords, box, [[1.0]])
        clusters = ops.cluster_list(x, h, CUTOFF, SKIN)
        energy = torch.ops.torchff.compute_slater_energy_from_clusters(
            x, clusters, h, one, one, CUTOFF, types
        )
        assert energy.item() == pytest.approx(expected, rel=TOLERANCE[dtype])

        held = in_order(as_rows(*ops.expand_cluster_list(clusters)))
        near = np.linalg.norm(vectors(coords, box, held), axis=1) <= CUTOFF
        assert_array_equal(held[near], rows)


@both_dtypes
@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("skin", [0.0, SKIN])
def test_the_fused_energy_and_its_gradients(skin, cell, dtype, rng):
    fluid = Fluid(rng, cell, dtype, atoms=21 if cell == "thin" else 45)
    fluid.check(fluid.list(skin=skin))


@both_dtypes
@pytest.mark.parametrize("atoms", range(2, 19))
def test_atom_counts_that_leave_registers_part_full(atoms, dtype, rng):
    fluid = Fluid(rng, "small", dtype, atoms, exclusions=atoms // 2)
    fluid.check(fluid.list())


@pytest.mark.parametrize("cell", ["orthorhombic", "unreduced", "small"])
def test_atoms_tens_of_cells_away(cell, rng):
    fluid = Fluid(rng, cell)
    fluid.coords = fluid.coords + rng.integers(-40, 40, fluid.coords.shape) @ fluid.box
    fluid.check(fluid.list())


def test_an_infinite_cutoff_needs_one_list_only(rng, is_kept):
    fluid = Fluid(rng, "no box")
    fluid.cutoff = math.inf
    clusters = fluid.list()
    fluid.move(rng, 30.0)
    refreshed = fluid.list(clusters)
    assert is_kept(refreshed, clusters)
    fluid.check(refreshed)
    fluid.check(clusters)


@both_dtypes
@pytest.mark.parametrize("hint", ["right", "opposite", "all", "none"])
def test_the_leading_hint_changes_no_result(hint, dtype, rng):
    fluid = Fluid(rng, "triclinic", dtype)
    right = fluid.epsilon != 0
    hints = {"right": right, "opposite": ~right, "all": right | True, "none": right & False}
    fluid.check(fluid.list(leading=torch.tensor(hints[hint])))


@both_dtypes
@pytest.mark.parametrize("cell", ROOMY)
def test_a_list_serves_while_atoms_stay_within_half_the_skin(cell, dtype, rng, is_kept):
    fluid = Fluid(rng, cell, dtype)
    clusters = fluid.list()
    fluid.move(rng, 0.49 * SKIN)
    assert is_kept(fluid.list(clusters), clusters)
    assert not is_kept(fluid.list(), clusters)
    fluid.check(clusters)


@pytest.mark.parametrize("cell", [*ROOMY, "small"])
def test_a_random_walk_beyond_the_skin(cell, rng, is_kept):
    fluid = Fluid(rng, cell, atoms=30)
    lists = [fluid.list()]
    for step in range(12):
        fluid.move(rng, 0.07 * (step + 1) * SKIN)
        lists.append(fluid.list(lists[-1]))
        fluid.check(lists[-1])
    assert not is_kept(lists[-1], lists[0])


@both_dtypes
@pytest.mark.parametrize("shares", [(0.5, 0.5), (1.0, 0.0), (0.1, 0.9)], ids=str)
def test_two_atoms_that_close_in_by_just_over_the_skin(shares, dtype, rng):
    fluid = Fluid(rng, "no box", dtype, atoms=2, exclusions=0)
    fluid.coords = single([[0, 0, 0], [CUTOFF + 1.01 * SKIN, 0, 0]])
    clusters = fluid.list()
    fluid.coords = single(fluid.coords + 1.02 * SKIN * np.c_[[shares[0], -shares[1]]] * [1, 0, 0])
    assert len(pairs_within(fluid.coords, None, CUTOFF)) == 1
    fluid.check(fluid.list(clusters))


@pytest.mark.parametrize("cell", ["orthorhombic", "unreduced", "small"])
@pytest.mark.parametrize("atoms_follow", [True, False])
@pytest.mark.parametrize("shear", [0, 1])
def test_a_box_that_shrinks_step_by_step(shear, atoms_follow, cell, rng):
    fluid = Fluid(rng, cell, atoms=30)
    deformation = 0.97 * np.eye(3) + shear * rng.normal(0, 0.015, (3, 3))
    clusters = fluid.list()
    for _ in range(10):
        fluid.box = fluid.box @ deformation
        fluid.coords = fluid.coords @ deformation if atoms_follow else fluid.coords
        clusters = fluid.list(clusters)
        fluid.check(clusters)


def test_a_barostat_step_keeps_the_list(rng, is_kept):
    fluid = Fluid(rng, "triclinic")
    clusters = fluid.list()
    fluid.coords, fluid.box = 0.99 * fluid.coords, 0.99 * fluid.box
    assert is_kept(fluid.list(clusters), clusters)
    assert not is_kept(fluid.list(), clusters)
    fluid.check(clusters)


def test_a_box_that_shrinks_until_an_excluded_pair_has_a_second_image(rng):
    fluid = Fluid(rng, "orthorhombic", atoms=2, exclusions=1)
    fluid.coords, fluid.box = np.array([[0, 0, 0], [0.92, 0, 0]]), np.diag([1.87, 3, 3])
    clusters = fluid.list()
    fluid.box = np.diag([1.845, 3, 3])
    assert len(pairs_within(fluid.coords, fluid.box, CUTOFF, fluid.exclusions)) == 1
    fluid.check(fluid.list(clusters))


def test_an_excluded_pair_whose_nearest_image_changes(rng):
    fluid = Fluid(rng, "orthorhombic", atoms=2, exclusions=1)
    fluid.coords, fluid.box = np.array([[0, 0, 0], [0.69, 0, 0]]), np.diag([1.4, 3, 3])
    clusters = fluid.list()
    fluid.coords[1, 0] = 0.71
    fluid.check(fluid.list(clusters))


CHANGES = {
    "longer cutoff": lambda fluid: {"cutoff": CUTOFF + 2 * SKIN},
    "cutoff within the skin": lambda fluid: {"cutoff": CUTOFF + 0.9 * SKIN},
    "shorter cutoff": lambda fluid: {"cutoff": 0.5},
    "no box": lambda fluid: {"box": None},
    "another basis": lambda fluid: {"box": CELLS["unreduced"]},
    "wrapped atoms": lambda fluid: {"coords": fluid.coords - (fluid.coords > 1) @ fluid.box},
    "atoms reordered": lambda fluid: {"coords": fluid.coords[::-1].copy()},
    "no exclusions": lambda fluid: {"exclusions": fluid.exclusions[:0]},
    "other exclusions": lambda fluid: {"exclusions": (fluid.exclusions + 1) % len(fluid.coords)},
    "precision": lambda fluid: {"dtype": torch.float32},
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_refreshed_list_follows_any_change_and_leaves_the_old_one_alone(change, rng):
    fluid = Fluid(rng, "triclinic")
    original = dict(vars(fluid))
    clusters = fluid.list()
    before = clusters.clone()
    vars(fluid).update(CHANGES[change](fluid))
    fluid.check(fluid.list(clusters))
    assert torch.equal(clusters, before)
    vars(fluid).update(original)
    fluid.check(clusters)


def test_a_list_of_another_system_is_replaced(rng):
    other = Fluid(rng, "no box", atoms=7, exclusions=0).list()
    fluid = Fluid(rng, "triclinic", exclusions=0)
    fluid.check(fluid.list(other))


def test_a_copy_of_a_list_serves_too(rng):
    fluid = Fluid(rng, "triclinic")
    fluid.check(fluid.list().clone())


@pytest.mark.parametrize("change", ["longer cutoff", "no box", "another basis", "atoms reordered"])
def test_an_outdated_list_is_refused(change, rng, refuses_value):
    fluid = Fluid(rng, "triclinic")
    clusters = fluid.list()
    vars(fluid).update(CHANGES[change](fluid))
    with refuses_value("clusters must fit coords, box and cutoff, got an outdated list"):
        fluid.energy(clusters)
