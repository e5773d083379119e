"""`neighbor_list` against a search over all images."""

import functools
import itertools
import math

import numpy as np
import pytest
import torch
from brute_force import as_rows, in_order, pairs_within
from numpy.testing import assert_array_equal
from point_sets import CELLS, DTYPES, POINTS, make, single, some_pairs, tensors

from torchff import ops, reference

CUTOFF = 0.93

both_searches = pytest.mark.parametrize(
    "search", [ops.neighbor_list, reference.neighbor_list], ids=["native", "reference"]
)


def check(coords, box, cutoff, exclusions=None, periodic=(True,) * 3, search=ops.neighbor_list):
    """Compares both precisions with brute force, and returns the pairs."""
    listed = () if exclusions is None else exclusions
    expected = pairs_within(coords, box, cutoff, listed, periodic)
    (exclusions,) = tensors(torch.int64, exclusions)
    for dtype in DTYPES.values():
        pairs, shifts = search(*tensors(dtype, coords, box), cutoff, exclusions, periodic)
        assert (pairs.dtype, shifts.dtype) == (torch.int64, torch.int64)
        assert_array_equal(in_order(as_rows(pairs, shifts)), expected)
    return expected


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("points", POINTS)
def test_any_points_in_any_cell(points, cell):
    check(*make(points, cell), CUTOFF)


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("points", ["unwrapped", "no atoms", "one atom"])
def test_the_reference(points, cell):
    check(*make(points, cell), CUTOFF, search=reference.neighbor_list)


@pytest.mark.parametrize("seed", range(30))
def test_random_cells_cutoffs_and_exclusions(seed):
    rng = np.random.default_rng(seed)
    box = np.diag(rng.uniform(0.8, 3, 3) * rng.choice([-1, 1], 3))
    box = (np.eye(3) + np.tril(rng.uniform(-1.5, 1.5, (3, 3)), -1)) @ box
    box = single(rng.permutation(box) @ np.linalg.qr(rng.normal(size=(3, 3)))[0])
    atoms = rng.integers(2, 50)
    coords = single(rng.normal(0, rng.choice([0.2, 2, 50]), (atoms, 3)))
    periodic = (rng.random(3) < 0.8).tolist()
    check(coords, box, rng.uniform(0.2, 1.8), some_pairs(rng, atoms, 2 * atoms), periodic)


@both_searches
@pytest.mark.parametrize("periodic", [*itertools.product([False, True], repeat=3)], ids=str)
@pytest.mark.parametrize("unused", [None, 0.0, math.nan])
def test_slabs_and_wires_ignore_their_other_vectors(periodic, unused, search, rng):
    coords, box = single(rng.uniform(-1, 1, (25, 3))), CELLS["small"]
    if unused is not None:
        box = np.where(np.c_[list(periodic)], box, unused)
    rows = check(coords, box, CUTOFF, some_pairs(rng, 25, 60), periodic, search)
    assert rows[:, 2:].any(0).tolist() == list(periodic)


@both_searches
def test_one_atom_meets_its_own_images(search):
    pairs, shifts = search(torch.full((1, 3), 0.3), torch.eye(3), 1.5, full=True)
    steps = itertools.product([-1, 0, 1], repeat=3)
    assert pairs.tolist() == [[0, 0]] * 18
    assert sorted(map(tuple, shifts.tolist())) == [s for s in steps if 0 < np.dot(s, s) <= 2]


@pytest.mark.parametrize("cell", ["orthorhombic", "60 degrees", "unreduced"])
def test_a_cutoff_of_several_cells(cell):
    rows = check(*make("sparse", cell), 6.1)
    assert (rows[:, 0] == rows[:, 1]).any()


@both_searches
@pytest.mark.parametrize("cell", ["no box", "small"])
def test_a_full_list_holds_both_directions(cell, search):
    coords, box = make("clumped", cell)
    half = pairs_within(coords, box, CUTOFF)
    expected = np.vstack([half, np.column_stack([half[:, 1::-1], -half[:, 2:]])])
    found = as_rows(*search(*tensors(torch.float64, coords, box), CUTOFF, full=True))
    assert sorted(found.tolist()) == sorted(expected.tolist())


@both_searches
def test_a_pair_at_the_cutoff_counts_and_one_just_beyond_does_not(search):
    coords, box = 0.25 * np.indices((4, 4, 4)).reshape(3, -1).T + 64, np.eye(3)
    assert len(check(coords, box, 0.25, search=search)) == 3 * 64
    assert len(check(coords, box, np.nextafter(0.25, 0), search=search)) == 0


def test_float64_keeps_digits_that_float32_would_lose(rng):
    directions = rng.normal(size=(200, 3))
    lengths = 1 + 1e-10 * rng.choice([-1, 1], (200, 1))
    shell = lengths * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    coords = np.vstack([np.zeros(3), shell]) + np.array([700.1, -300.7, 0.3])
    pairs, _ = ops.neighbor_list(torch.tensor(coords), None, 1.0)
    assert sorted(pairs[pairs[:, 1] == 0, 0].tolist()) == (np.flatnonzero(lengths < 1) + 1).tolist()


@pytest.mark.parametrize("unit", [2.0**-33, 2.0**45])
@pytest.mark.parametrize("cell", ["no box", "triclinic"])
def test_the_unit_of_length_plays_no_part(cell, unit):
    coords, box = make("uniform", cell)
    rows = check(unit * coords, None if box is None else unit * box, unit * CUTOFF)
    assert_array_equal(rows, pairs_within(coords, box, CUTOFF))


def test_a_molecule_in_a_vast_cell():
    coords, _ = make("clumped", "no box")
    assert not check(coords, 1e6 * np.eye(3), CUTOFF)[:, 2:].any()


def test_an_infinite_cutoff_without_a_box_gives_all_pairs():
    coords, _ = make("outliers", "no box")
    assert len(check(coords, None, math.inf)) == math.comb(len(coords), 2)


@both_searches
@pytest.mark.parametrize("cell", CELLS)
def test_exclusions(cell, search, rng):
    coords, box = make("uniform", cell)
    rows = check(coords, box, CUTOFF, some_pairs(rng, len(coords), 400), search=search)
    assert 0 < len(rows) < len(pairs_within(coords, box, CUTOFF))


@both_searches
def test_an_exclusion_removes_the_nearest_image_only(search):
    coords, box = torch.tensor([[0.1, 0, 0], [5.8, 0, 0]]), torch.diag(torch.tensor([1.0, 9, 9]))
    pairs, shifts = search(coords, box, 0.9, torch.tensor([[0, 1]]))
    assert (pairs.tolist(), shifts.tolist()) == ([[1, 0]], [[5, 0, 0]])


@both_searches
@pytest.mark.parametrize("exclusions", [np.zeros((0, 2), dtype=int), np.array([[3, 3]])], ids=len)
def test_exclusions_that_remove_nothing(exclusions, search):
    coords, box = make("sparse", "small")
    rows = check(coords, box, CUTOFF, exclusions, search=search)
    assert_array_equal(rows, pairs_within(coords, box, CUTOFF))


def test_strided_inputs(rng):
    coords, box = tensors(torch.float64, *make("uniform", "triclinic"))
    exclusions = torch.tensor(some_pairs(rng, len(coords), 100))
    strided = [each.T.contiguous().T for each in (coords, box, exclusions)]
    search = functools.partial(ops.neighbor_list, cutoff=CUTOFF)
    assert_array_equal(
        as_rows(*search(*strided[:2], exclusions=strided[2])),
        as_rows(*search(coords, box, exclusions=exclusions)),
    )


def test_inputs_that_need_gradients_give_plain_results():
    coords, box = (x.requires_grad_() for x in tensors(torch.float64, *make("uniform", "thin")))
    pairs, shifts = ops.neighbor_list(coords, box, CUTOFF)
    assert len(pairs) and not pairs.requires_grad and not shifts.requires_grad
    lengths = (coords[pairs[:, 1]] - coords[pairs[:, 0]] + shifts.double() @ box).norm(dim=1)
    assert lengths.requires_grad and lengths.max() <= CUTOFF
