"""The pairs of a cluster list that are within the cutoff now."""

import math

import numpy as np
import pytest
import torch
from brute_force import as_rows, in_order, pairs_within, vectors
from numpy.testing import assert_array_equal
from point_sets import CELLS, DTYPES, POINTS, make, single, some_pairs, tensors

from torchff import ops

CUTOFF, SKIN = 0.93, 0.2


def assert_holds(found, coords, box, expected):
    """Each expected row once, and nothing else but within rounding."""
    rows = in_order(as_rows(*found))
    distances = np.linalg.norm(vectors(coords, box, rows), axis=1)
    assert_array_equal(rows[distances <= CUTOFF], expected)
    assert (distances < CUTOFF + 1e-4).all()


@pytest.mark.parametrize("cell", CELLS)
def test_any_points_in_any_cell(cell):
    for points in POINTS:
        coords, box = make(points, cell)
        expected = pairs_within(coords, box, CUTOFF)
        for dtype in DTYPES.values():
            x, h = tensors(dtype, coords, box)
            clusters = ops.cluster_list(x, h, CUTOFF, SKIN)
            found = ops.pairs_within(x, h, clusters, CUTOFF, always_shifts=True)
            assert_holds(found, coords, box, expected)


@pytest.mark.parametrize("cell", ["no box", "unreduced", "small"])
@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_it_follows_the_atoms_and_the_box(cell, dtype, rng):
    coords, box = make("unwrapped" if CELLS[cell] is not None else "uniform", cell)
    exclusions = some_pairs(rng, len(coords), 60)
    clusters = ops.cluster_list(
        *tensors(dtype, coords, box), CUTOFF, SKIN, torch.tensor(exclusions)
    )
    if cell != "small":  # where a list with exclusions has no skin
        coords = single(1.01 * coords + rng.uniform(-0.04, 0.04, coords.shape))
        box = None if box is None else single(1.01 * box)
    expected = pairs_within(coords, box, CUTOFF, exclusions)
    pairs, shifts = ops.pairs_within(*tensors(dtype, coords, box), clusters, CUTOFF)
    if cell == "small":
        assert_holds((pairs, shifts), coords, box, expected)
    else:
        assert shifts.shape == (0, 3)
        assert sorted(pairs.sort(descending=True)[0].tolist()) == expected[:, :2].tolist()


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
def test_pairs_at_the_cutoff_are_kept(dtype):
    """An edge of twice the cutoff has both images of such a pair."""
    coords, box = np.indices((6, 6, 6)).reshape(3, -1).T * 0.375 + 90, 2.25 * np.eye(3)
    x, h = tensors(dtype, coords, box)
    pairs, shifts = ops.pairs_within(x, h, ops.cluster_list(x, h, 1.125, SKIN), 1.125)
    assert_array_equal(in_order(as_rows(pairs, shifts)), pairs_within(coords, box, 1.125))


def test_no_cutoff(rng):
    coords = torch.tensor(100 * rng.normal(size=(23, 3)))
    clusters = ops.cluster_list(coords, None, math.inf)
    pairs, shifts = ops.pairs_within(3 * coords, None, clusters, math.inf)
    assert shifts.shape == (0, 3)
    assert sorted(pairs.sort()[0].tolist()) == torch.triu_indices(23, 23, 1).T.tolist()


@pytest.mark.parametrize("sizes", [None, [13, 0, 1, 46]], ids=["frames", "concatenated"])
def test_batches_number_their_atoms_through(sizes, rng):
    boxes = np.stack([CELLS[name] for name in ("triclinic", "rotated", "unreduced", "small")])
    starts = np.cumsum([0, *(sizes or [15] * 4)])
    coords = single(2 * rng.random((60, 3)))
    x, h = tensors(torch.float64, coords if sizes else coords.reshape(4, 15, 3), boxes)
    offsets = torch.tensor(starts) if sizes else None
    clusters = ops.cluster_list(x, h, CUTOFF, SKIN, offsets=offsets)
    rows = as_rows(*ops.pairs_within(x, h, clusters, CUTOFF, offsets))
    systems = np.searchsorted(starts, rows[:, 0], "right") - 1
    assert (np.diff(systems) >= 0).all()
    for s, box in enumerate(boxes):
        own = in_order(rows[systems == s] - [starts[s], starts[s], 0, 0, 0])
        assert_array_equal(own, pairs_within(coords[starts[s] : starts[s + 1]], box, CUTOFF))


def test_the_order_is_the_same_for_any_number_of_threads(threads, rng, backend):
    coords, box = tensors(torch.float32, 4 * rng.random((2000, 3)), 4 * np.eye(3))
    clusters = ops.cluster_list(coords, box, 0.5, 0.1)
    found = []
    for count in (1, 3):
        with threads(count):
            found.append(ops.pairs_within(coords, box, clusters, 0.5)[0])
    assert torch.equal(*found)
    assert len(found[0]) == pytest.approx(len(ops.neighbor_list(coords, box, 0.5)[0]), abs=2)
    if backend == "cpu":
        assert len(found[0][:, 0].unique_consecutive()) == len(found[0][:, 0].unique())


def test_a_list_that_does_not_fit_is_refused(refuses_value):
    coords, box = tensors(torch.float64, *make("uniform", "triclinic"))
    clusters = ops.cluster_list(coords, box, CUTOFF, SKIN)
    for x, h, cutoff in [
        (coords.flip(0), box, CUTOFF),
        (coords[1:], box, CUTOFF),
        (coords, 1.5 * box, CUTOFF),
        (coords, None, CUTOFF),
        (coords, box, CUTOFF + 2 * SKIN),
    ]:
        with refuses_value("got an outdated list"):
            ops.pairs_within(x, h, clusters, cutoff)
    with refuses_value("clusters must be a list from"):
        ops.pairs_within(coords, box, clusters[:-8], CUTOFF)
    with refuses_value("coords must be finite"):
        ops.pairs_within(coords / 0, box, clusters, CUTOFF)


def test_a_script_gives_the_same_pairs():
    coords, box = tensors(torch.float64, *make("uniform", "triclinic"))
    arguments = coords, box, ops.cluster_list(coords, box, CUTOFF), CUTOFF
    scripted = torch.jit.script(ops.pairs_within)
    assert torch.equal(scripted(*arguments)[0], ops.pairs_within(*arguments)[0])
