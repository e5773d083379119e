"""Systems big enough to split among threads: copies of a small one that brute force can solve."""

import numpy as np
import pytest
import torch
from brute_force import as_rows, coulomb_and_lennard_jones, pair_sum, pairs_within
from numpy.testing import assert_allclose, assert_array_equal
from point_sets import DTYPES, some_pairs, spaced, tensors

from torchff import ops

CUTOFF, ATOMS = 0.6, 64
# Multiples of 1/256, like the coordinates, so that the copies are exact in float32 too.
CELL = np.array([[2.25, 0, 0], [0.75, 2.125, 0], [-0.875, 0.75, 2.5]])


@pytest.fixture
def set_threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


class Crystal:
    def __init__(self, rng, repeats):
        self.repeats, self.tiles = repeats, np.indices([repeats] * 3).reshape(3, -1).T
        self.numbers = rng.permutation(len(self.tiles) * ATOMS).reshape(-1, ATOMS)
        coords = np.rint(256 * spaced(rng, CELL, ATOMS, 0.25)) / 256
        parameters = rng.uniform(-1, 1, ATOMS), np.full(ATOMS, 0.2), rng.integers(0, 2, ATOMS) / 2
        rows = pairs_within(coords, CELL, CUTOFF)
        excluded = rng.random(len(rows)) < 0.3

        self.coords = self.spread(coords + (self.tiles @ CELL)[:, None])
        self.box = repeats * CELL
        self.charges, self.sigma, self.epsilon = (self.spread(each[None]) for each in parameters)
        self.rows, self.exclusions = self.copy(rows[~excluded]), self.copy(rows[excluded])[:, :2]
        self.sum = pair_sum(coords, CELL, rows[~excluded], coulomb_and_lennard_jones(*parameters))

    def spread(self, values):
        """From (tiles or 1, ATOMS, ...) to the shuffled order of the crystal's atoms."""
        result = np.empty((self.numbers.size, *values.shape[2:]))
        result[self.numbers] = values
        return result

    def copy(self, rows):
        shifts, tiles = np.divmod(self.tiles[:, None] + rows[:, 2:], self.repeats)
        tiles = tiles @ [self.repeats**2, self.repeats, 1]
        ends = np.stack([self.numbers[:, rows[:, 0]], self.numbers[tiles, rows[:, 1]]], 2)
        rows = np.concatenate([ends, shifts], 2).reshape(-1, 5)
        turned = np.column_stack([rows[:, 1::-1], -rows[:, 2:]])
        return self.sorted(np.where(rows[:, :1] > rows[:, 1:2], rows, turned))

    def sorted(self, rows):
        return rows[np.argsort(rows[:, 0] * self.numbers.size + rows[:, 1])]

    def check_searches(self, dtype):
        coords, box = tensors(dtype, self.coords, self.box)
        found = ops.neighbor_list(coords, box, CUTOFF, torch.tensor(self.exclusions))
        assert_array_equal(self.sorted(as_rows(*found)), self.rows)

        expected = self.sorted(np.vstack([self.rows[:, :2], self.exclusions]))
        search = torch.ops.torchff.build_neighbor_list_cell_list
        buffer, count = search(coords, box, CUTOFF, len(expected))
        assert int(count) == len(expected)
        assert_array_equal(self.sorted(buffer.cpu().numpy()), expected)

    def evaluate(self, dtype, previous=None):
        coords, box = tensors(dtype, self.coords, self.box)
        parameters = tensors(dtype, self.sigma, self.epsilon, self.charges)
        exclusions = torch.tensor(self.exclusions)
        clusters = ops.cluster_list(coords, box, CUTOFF, 0.1, exclusions, previous)
        coords.requires_grad_()
        energy = ops.nonbonded_energy(coords, clusters, box, *parameters, 1.0, CUTOFF)
        return clusters, energy.item(), torch.autograd.grad(energy, coords)[0].cpu().numpy()

    def check_energy(self, dtype):
        _, energy, gradient = self.evaluate(dtype)
        tolerance = 1e-5 if dtype == torch.float32 else 1e-12
        assert abs(energy / len(self.tiles) - self.sum.energy) < tolerance * self.sum.scale
        expected = self.spread(self.sum.gradient[None])
        assert_allclose(gradient, expected, rtol=0, atol=tolerance * np.abs(expected).max())


@pytest.mark.parametrize("dtype", DTYPES.values(), ids=DTYPES)
@pytest.mark.parametrize("threads", [1, 2, 13])
def test_any_thread_count(threads, dtype, set_threads, rng):
    set_threads(threads)
    crystal = Crystal(rng, repeats=6)
    crystal.check_searches(dtype)
    crystal.check_energy(dtype)


@pytest.mark.usefixtures("reproducible")
def test_two_threads_give_the_same_bits_each_time(set_threads, rng):
    set_threads(2)
    crystal = Crystal(rng, repeats=6)
    (_, energy, gradient), (_, again, gradient_again) = (
        crystal.evaluate(torch.float32) for _ in "12"
    )
    assert energy == again
    assert_array_equal(gradient, gradient_again)


@pytest.mark.parametrize("atom", [0, -1])
def test_each_thread_looks_for_atoms_that_have_moved(atom, set_threads, rng):
    set_threads(2)
    crystal = Crystal(rng, repeats=6)
    clusters, *_ = crystal.evaluate(torch.float64)
    crystal.coords[atom] += [0.9, 0.7, 1.1]
    assert crystal.evaluate(torch.float64, clusters)[1] == pytest.approx(
        crystal.evaluate(torch.float64)[1], rel=1e-12
    )


@pytest.mark.parametrize("threads", [1, 2])
def test_uneven_density(threads, set_threads, rng):
    set_threads(threads)
    widths = np.repeat([0.01, 0.3, 3, 300], 150)[:, None]
    coords = rng.permutation(widths * rng.normal(size=(600, 3)))
    exclusions = some_pairs(rng, 600, 3000)
    for box in (None, 3 * CELL):
        found = ops.neighbor_list(
            *tensors(torch.float64, coords, box), CUTOFF, torch.tensor(exclusions)
        )
        rows = as_rows(*found)
        assert_array_equal(
            rows[np.lexsort(rows.T[::-1])], pairs_within(coords, box, CUTOFF, exclusions)
        )


@pytest.mark.large
def test_over_130_000_atoms(set_threads, rng):
    set_threads(2)
    crystal = Crystal(rng, repeats=13)
    assert len(crystal.coords) == 140_608
    crystal.check_searches(torch.float32)
    crystal.check_energy(torch.float32)
