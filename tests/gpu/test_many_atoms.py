"""Enough atoms for every pass of the sort and every level of the tree of boxes."""

import numpy as np
import pytest
import torch
from brute_force import as_rows, coulomb_and_lennard_jones, in_order, pair_sum, vectors
from numpy.testing import assert_array_equal
from ops.compare import TOLERANCE, assert_agree, evaluate
from ops.systems import TRICLINIC, grid, index, real
from point_sets import single

from torchff import ops

CUTOFF, JITTER = 0.55, 0.15


def shaken_lattice(rng, side):
    """Atoms in no order, a box and the pairs, by a cell list with one atom in each cell."""
    sites, numbers = grid(side), rng.permutation(side**3)
    coords = np.empty((side**3, 3))
    coords[numbers] = single((sites + rng.uniform(-JITTER, JITTER, sites.shape)) @ TRICLINIC)
    box = single(side * TRICLINIC)
    reach = int(CUTOFF * np.linalg.norm(np.linalg.inv(TRICLINIC), axis=0).max() + 2 * JITTER) + 1
    found = []
    for step in grid(2 * reach + 1) - reach:
        shifts, others = np.divmod(sites + step, side)
        rows = np.column_stack([numbers, numbers[others @ [side**2, side, 1]], shifts])
        rows = rows[rows[:, 0] > rows[:, 1]]
        found.append(rows[np.linalg.norm(vectors(coords, box, rows), axis=1) <= CUTOFF])
    return coords, box, in_order(np.concatenate(found))


# One merge pass sorts 4,096 atoms. Nodes of the upper two levels hold 1,024 and 32,768.
@pytest.mark.parametrize("side", [17, pytest.param(33, marks=pytest.mark.large)])
def test_the_search_and_the_fused_energy(side, rng):
    coords, box, rows = shaken_lattice(rng, side)
    excluded = rng.random(len(rows)) < 0.2
    exclusions, rows = index(rng.permutation(rows[excluded, :2])), rows[~excluded]
    found = ops.neighbor_list(real(coords, torch.float32), real(box).float(), CUTOFF, exclusions)
    assert_array_equal(in_order(as_rows(*found)), rows)

    charges, sigma, epsilon = rng.uniform([-0.4, 0.2, 0.2], [0.8, 0.25, 1], (len(coords), 3)).T
    total = pair_sum(coords, box, rows, coulomb_and_lennard_jones(charges, sigma, epsilon))
    parameters = [real(each) for each in (sigma, epsilon, charges)]

    def energy(coords, box):
        clusters = ops.cluster_list(coords, box, CUTOFF, 0.05, exclusions)
        return ops.nonbonded_energy(coords, clusters, box, *parameters, 1.0, CUTOFF)

    results = evaluate(energy, {"coords": real(coords), "box": real(box)})
    expected = {"energy": total.energy, "coords": total.gradient, "box": total.box_gradient}
    assert_agree(results, expected, TOLERANCE[torch.float64])
