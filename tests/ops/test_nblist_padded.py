"""The four searches that fill a buffer of fixed size with nearest images."""

import math

import numpy as np
import pytest
import torch
from brute_force import is_nearest, pairs_within
from point_sets import CELLS, DTYPES, POINTS, make, some_pairs, tensors

import torchff

CUTOFF = 0.93

both_methods = pytest.mark.parametrize("method", ["nsquared", "cell_list"])


def operator(name):
    return getattr(torch.ops.torchff, f"build_neighbor_list_{name}")


def nearest_pairs(coords, box, cutoff, exclusions=()):
    rows = pairs_within(coords, box, cutoff)
    excluded = {(max(pair), min(pair)) for pair in exclusions}
    return sorted(set(map(tuple, rows[is_nearest(coords, box, rows), :2].tolist())) - excluded)


def contents(buffer, count):
    """The sorted pairs of a buffer that has room for them all."""
    assert (buffer.dtype, count.dtype, count.shape) == (torch.int64, torch.int32, (1,))
    assert (buffer[int(count) :] == -1).all()
    return sorted(map(tuple, buffer[: int(count)].tolist()))


def compressed_rows(exclusions, atoms):
    matrix = np.zeros((atoms, atoms), dtype=bool)
    matrix[tuple(exclusions.T)] = True
    matrix |= matrix.T
    return tensors(torch.int64, np.r_[0, matrix.sum(1).cumsum()], matrix.nonzero()[1])


@pytest.mark.parametrize("cell", CELLS)
@pytest.mark.parametrize("points", POINTS)
def test_any_points_in_any_cell(points, cell):
    coords, box = make(points, cell)
    expected, room = nearest_pairs(coords, box, CUTOFF), math.comb(len(coords) + 1, 2)
    for dtype in DTYPES.values():
        inputs = *tensors(dtype, coords, box), CUTOFF
        for method in ["nsquared"] if box is None else ["nsquared", "cell_list"]:
            buffer, count = operator(method)(*inputs, -1, None, None, False)
            assert buffer.shape == (room, 2)
            assert contents(buffer, count) == expected
            given = torch.full((room + 3, 2), 7)
            assert contents(given, operator(f"{method}_out")(*inputs, given)) == expected


@both_methods
@pytest.mark.parametrize("cell", ["orthorhombic", "60 degrees", "unreduced", "thin"])
@pytest.mark.parametrize("cutoff", [1.3, 1e6, math.inf])
def test_a_long_cutoff_gives_each_pair_once(cutoff, cell, method):
    coords, box = make("unwrapped", cell)
    expected = nearest_pairs(coords, box, min(cutoff, 2.5))
    assert (len(expected) == math.comb(len(coords), 2)) == (cutoff > 2)
    assert contents(*operator(method)(*tensors(torch.float64, coords, box), cutoff)) == expected


@both_methods
@pytest.mark.parametrize("cell", ["triclinic", "small"])
@pytest.mark.parametrize("include_self", [False, True])
def test_exclusions_and_self_pairs(include_self, cell, method, rng):
    coords, box = make("uniform", cell)
    exclusions = some_pairs(rng, len(coords), 400)
    expected = nearest_pairs(coords, box, CUTOFF, exclusions.tolist())
    expected = sorted(expected + [(i, i) for i in range(len(coords))] * include_self)
    inputs = *tensors(torch.float32, coords, box), CUTOFF
    options = *compressed_rows(exclusions, len(coords)), include_self
    buffer, count = operator(method)(*inputs, -1, *options)
    assert contents(buffer, count) == expected
    buffer.zero_()
    assert contents(buffer, operator(f"{method}_out")(*inputs, buffer, *options)) == expected


@both_methods
@pytest.mark.parametrize("capacity", [0, 1, 100])
def test_a_buffer_that_is_too_small_still_gets_the_whole_count(capacity, method):
    coords, box = make("uniform", "triclinic")
    expected = set(nearest_pairs(coords, box, CUTOFF))
    inputs = *tensors(torch.float64, coords, box), CUTOFF
    surroundings = torch.full((capacity + 4, 2), -7)
    given = surroundings[2:-2]
    results = (
        operator(method)(*inputs, capacity),
        (given, operator(f"{method}_out")(*inputs, given)),
    )
    for buffer, count in results:
        assert int(count) == len(expected) > capacity
        assert len(expected & set(map(tuple, buffer.tolist()))) == len(buffer) == capacity
    assert (surroundings[[0, 1, -2, -1]] == -7).all()


@both_methods
def test_a_strided_buffer(method):
    coords, box = make("uniform", "triclinic")
    storage = torch.full((4, 1000), -7)
    given = storage[::2].T
    count = operator(f"{method}_out")(*tensors(torch.float64, coords, box), CUTOFF, given)
    assert contents(given, count) == nearest_pairs(coords, box, CUTOFF)
    assert (storage[1::2] == -7).all()


@both_methods
def test_overwriting_a_buffer_that_backward_needs_is_noticed(method):
    coords, box = tensors(torch.float64, *make("uniform", "triclinic"))
    buffer, _ = operator(method)(coords, box, CUTOFF)
    charges = coords.new_ones(len(coords), requires_grad=True)
    energy = torchff.ops.coulomb_energy(coords, buffer, box, charges, 1.0, CUTOFF, False)
    operator(f"{method}_out")(coords, box, CUTOFF / 2, buffer)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        energy.backward()
