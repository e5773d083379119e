"""When the CPU keeps a list although some atoms have moved more than half its skin."""

import numpy as np
import pytest
import torch
from brute_force import pairs_within
from point_sets import CELLS, DTYPES, single, spaced, tensors

from torchff import ops

CUTOFF, SKIN = 0.6, 0.2
ROOMY = ["no box", "orthorhombic", "rotated", "60 degrees", "unreduced", "left-handed"]


@pytest.fixture(autouse=True)
def on_the_cpu(backend):
    if backend != "cpu":
        pytest.skip("a GPU's list ends once any atom has moved half the skin")


def pair_set(coords, box, radius):
    return set(map(tuple, pairs_within(coords, box, radius).tolist()))


def is_kept(dtype, before, after):
    clusters = ops.cluster_list(*tensors(dtype, *before), CUTOFF, SKIN)
    return ops.cluster_list(*tensors(dtype, *after), CUTOFF, SKIN, previous=clusters) is clusters


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
@pytest.mark.parametrize("cell", ROOMY)
def test_a_list_ends_just_when_a_pair_comes_from_beyond_its_radius(cell, dtype, rng):
    box = CELLS[cell]
    start = spaced(rng, box, 70, 0.1)
    if box is not None:
        start = single(start + rng.integers(-2, 3, start.shape) @ box)
    listed = pair_set(start, box, CUTOFF + SKIN)
    outcomes = []
    for spread in np.linspace(0.2, 0.5, 12) * SKIN:
        moved = single(start + rng.normal(0, spread, start.shape))
        assert np.linalg.norm(moved - start, axis=1).max() > SKIN / 2
        outcomes.append(is_kept(dtype, (start, box), (moved, box)))
        assert outcomes[-1] == (pair_set(moved, box, CUTOFF) <= listed)
    assert any(outcomes) and not all(outcomes)


@pytest.mark.parametrize("cell", ROOMY[1:])
def test_no_pair_is_missed_in_a_strained_box(cell, rng):
    box = CELLS[cell]
    start = spaced(rng, box, 70, 0.1)
    listed, outcomes = pair_set(start, box, CUTOFF + SKIN), []
    for spread in np.linspace(0.15, 0.4, 12) * SKIN:
        strain = 0.97 * np.eye(3) + rng.normal(0, 0.005, (3, 3))
        moved = start @ strain + rng.normal(0, spread, start.shape)
        outcomes.append(is_kept(torch.float64, (start, box), (moved, box @ strain)))
        assert not outcomes[-1] or pair_set(moved, box @ strain, CUTOFF) <= listed
    assert any(outcomes) and not all(outcomes)


@pytest.mark.parametrize("place", [0, 16, 40])
@pytest.mark.parametrize(("closing", "kept"), [(0.99, True), (1.03, False)])
def test_one_pair_among_many_fast_atoms(closing, kept, place):
    """The pair meets across the boundary. `place` others are faster, and all those fly along y."""
    box = np.diag([3.0, 3.0, 90.0])
    start = np.c_[np.full(43, 0.3), np.zeros(43), 2.0 * np.arange(43)]
    start[-1] = start[-2] + [3 - CUTOFF - 1.01 * SKIN, 0, 0]
    moves = np.zeros_like(start)
    moves[:41, 1] = np.where(np.arange(41) < place, 0.95, 0.6) * SKIN
    moves[-2:, 0] = closing * SKIN * np.array([-0.8, 0.2])
    assert is_kept(torch.float32, (start, box), (start + moves, box)) == kept


def test_an_atom_that_is_wrapped_ends_a_list():
    box, start = 3 * np.eye(3), np.array([[0.1, 0, 0], [-0.2, 0, 0]])
    assert not is_kept(torch.float64, (start, box), (start % 3, box))
