"""CMAP on maps of every size, at the ends of its angles, and on bad input."""

import math

import numpy as np
import pytest
import torch
from ops.cases import CASE, each_precision
from ops.compare import TOLERANCE, assert_agree, assert_near, evaluate
from ops.systems import index, real

from torchff.ops.cmap import cmap_energy

CMAP = CASE["cmap"]


def at_angles(first, second, energies, dtype):
    def chain(angle):
        return [[1, 0, 0], [0, 0, 0], [0, 0, 1], [math.cos(angle), math.sin(angle), 1]]

    return {
        "coords": real(chain(first) + chain(second), dtype),
        "torsion_pairs": index([range(8)]),
        "maps": index([0]),
        "energies": real(energies.reshape(1, -1), dtype),
    }


# The larger ones reach past the knots that count, in float32 and then in float64.
@each_precision
@pytest.mark.parametrize("size", [1, 2, 3, 24, 29, 61])
def test_sizes(size, dtype, rng):
    arguments = CMAP.arguments(dtype=dtype, rows=9)
    arguments["energies"] = real(rng.uniform(-2, 5, (2, size * size)), dtype)
    results, expected = evaluate(CMAP.operator, arguments), CMAP.expected(arguments)
    if size == 1:  # a constant
        assert_near(results.pop("coords") + 1, expected.pop("coords") + 1, TOLERANCE[dtype])
        del expected["box"]
    assert_agree(results, expected, TOLERANCE[dtype])


@pytest.mark.parametrize("size", [3, 24, 75])
def test_sizes_against_openmm(size, rng):
    pytest.importorskip("openmm")
    from ops.openmm_forces import cmap_force, openmm_results

    arguments = CMAP.arguments(rows=9) | {"energies": real(rng.uniform(-2, 5, (2, size * size)))}
    expected = openmm_results([cmap_force(**arguments)], arguments["coords"], arguments["box"])
    assert_agree(evaluate(CMAP.operator, arguments, ["coords"]), expected, 1e-12)


@each_precision
def test_angles_on_and_beside_the_ends(dtype, rng):
    energies = rng.uniform(1, 5, (24, 24))
    knots = {-1e-8: 0, 0.0: 0, 1e-8: 0, math.pi: 12, -math.pi: 12, -math.pi / 12: 23}
    for angle, knot in knots.items():
        for angles, place in (((angle, math.pi / 2), (knot, 6)), ((math.pi / 2, angle), (6, knot))):
            results = evaluate(cmap_energy, at_angles(*angles, energies, dtype))
            assert_near(results["energy"], energies[place], 1e-5)
            only = np.zeros((24, 24))
            only[place] = 1
            assert_near(results["energies"], only.reshape(1, -1), 1e-5)


@each_precision
def test_atoms_in_a_line_read_the_map_at_zero(dtype, rng):
    energies = rng.uniform(1, 5, (4, 4))
    arguments = at_angles(1.0, math.pi / 2, energies, dtype)
    arguments["coords"][0] = real([0, 0, -1], dtype)
    results = evaluate(cmap_energy, arguments)
    assert_near(results["energy"], energies[0, 1], 1e-5)
    assert not results["coords"][:4].any() and results["coords"][4:].any()


@pytest.mark.parametrize("scale", [1e9, 1e15])
def test_angles_that_overflow_stay_within_the_map(scale):
    """The emulator would stop a read or a write outside it."""
    arguments = CMAP.arguments("open", torch.float32)
    results = evaluate(CMAP.operator, arguments | {"coords": scale * arguments["coords"]})
    assert results["energies"].isnan().any() or results["energies"].sum() == pytest.approx(77)


@pytest.mark.parametrize("value", [2, -1, 2**32])
def test_a_map_that_does_not_exist(value, refuses_value):
    arguments = CMAP.arguments()
    arguments["maps"][70] = value
    with refuses_value(f"^maps must hold indices from 0 to 1, got {value} in row 70$"):
        evaluate(cmap_energy, arguments)


@pytest.mark.parametrize("shape", [(2, 24), (2, 0), (2, 5, 5)], ids=str)
def test_maps_that_are_not_flat_squares(shape):
    with pytest.raises(ValueError, match=r"^energies must have shape \(K, n·n\)"):
        cmap_energy(**CMAP.arguments() | {"energies": real(np.ones(shape))})
