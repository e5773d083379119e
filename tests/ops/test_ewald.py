"""The plain Ewald sum: known lattices, many waves, and its limits."""

import re

import numpy as np
import pytest
import torch
from ops.cases import CASE, each_precision
from ops.compare import assert_agree, assert_near, evaluate, in_precision
from ops.systems import COULOMB, real
from ops.test_lattice_sums import CONVERGED, CRYSTALS, ONE_CHARGE_IN_A_CUBE

from torchff import ops
from torchff.ops.ewald import ewald_energy

EWALD = CASE["ewald"]


def whole_sum(coords, box, charges, alpha, waves):
    cutoff, zeros = 5 / alpha, torch.zeros_like(charges)
    clusters = ops.cluster_list(coords, box, cutoff)
    direct = ops.nonbonded_energy(
        coords, clusters, box, zeros, zeros, charges, COULOMB, cutoff, ewald_alpha=alpha
    )
    return direct + ewald_energy(coords, box, charges, waves, alpha, COULOMB)


@each_precision
@pytest.mark.parametrize("crystal", CRYSTALS)
def test_madelung_constants(crystal, dtype):
    lattice, cations, step, constant = CRYSTALS[crystal]
    edge, units = 0.56, len(cations)
    sites = np.concatenate([cations, cations + step]) + np.array([0.123, -0.456, 0.789])
    coords, box = real(edge * sites, dtype), real(edge * np.array(lattice), dtype)
    energy = whole_sum(coords, box, real([1] * units + [-1] * units, dtype), 2 / edge, [3, 4, 4])
    expected = -constant * units * COULOMB / (edge * np.linalg.norm(step))
    assert_near(energy, expected, CONVERGED[dtype])


@pytest.mark.parametrize("alpha", [0.4, 1.0])
def test_one_charge_in_a_cube(alpha):
    coords, box = real([[0.3, -0.7, 2.9]]), real(2 * np.eye(3))
    arguments = {"coords": coords, "box": box, "charges": real([-1.5])}
    results = evaluate(whole_sum, arguments | {"alpha": alpha, "waves": [3, 3, 3]})
    energy = ONE_CHARGE_IN_A_CUBE * COULOMB * 1.5**2 / 2
    assert_near(results["energy"], energy, 1e-9)
    strain = box.T @ results["box"] + coords.T @ results["coords"]
    assert_near(strain, -energy / 3 * np.eye(3), 1e-8)


@each_precision
@pytest.mark.parametrize("waves", [[0, 0, 1], [0, 3, 0], [2, 0, 0], [6, 5, 1]], ids=str)
def test_shapes_of_the_set_of_waves(waves, dtype):
    EWALD.check(EWALD.arguments("left_handed", dtype) | {"waves": waves})


def test_no_waves_leave_the_self_and_net_charge_parts():
    results = EWALD.check(EWALD.arguments() | {"waves": [0, 0, 0]})
    assert results["energy"] < 0 and not results["coords"].any()


@pytest.mark.large
def test_atom_counts_around_the_blocks():
    arguments = EWALD.arguments(side=9)
    for count in (1, 15, 17, 256, 513):
        own = arguments | {name: arguments[name][:count] for name in ("coords", "charges")}
        results, expected = evaluate(EWALD.operator, own), EWALD.expected(own)
        if count == 1:  # its force is only rounding
            del expected["coords"]
        assert_agree(results, expected, 1e-11)


@pytest.mark.large
@pytest.mark.parametrize(
    ("waves", "alpha"), [([20, 20, 20], 20.0), ([1, 1000, 0], 1000.0)], ids=str
)
def test_float32_with_high_waves_and_distant_atoms(waves, alpha, rng):
    arguments = EWALD.arguments() | {"waves": waves, "alpha": alpha}
    arguments["coords"] = (
        arguments["coords"] + real(rng.integers(-40, 41, (64, 3))) @ arguments["box"]
    )
    arguments = in_precision(arguments, torch.float32)
    assert_agree(evaluate(EWALD.operator, arguments), EWALD.expected(arguments), 2e-6)


@pytest.mark.parametrize(
    "waves",
    [(8, 8), (8, 8, 8, 8), (8, -1, 8), (0, 0, 1001), (102, 102, 102), (2**62, 1, 1)],
    ids=str,
)
def test_bad_waves(waves):
    message = (
        f"waves must be three numbers from 0 to 1000 that give at most 2^23 waves, got {waves}"
    )
    with pytest.raises(ValueError, match=f"^{re.escape(message)}$"):
        ewald_energy(**EWALD.arguments() | {"waves": waves})


def test_an_atom_too_far_out_to_have_a_phase(refuses_value):
    arguments = EWALD.arguments()
    arguments["coords"] = arguments["coords"].clone()
    arguments["coords"][5] = 1e30
    with refuses_value(r"coords must be within 1e\+08 cells of the origin, got atom 5 at"):
        ewald_energy(**arguments)
