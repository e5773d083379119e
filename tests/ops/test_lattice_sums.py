"""The complete Ewald sum, against the known energies of lattices."""

import numpy as np
import pytest
import torch
from ops.cases import CASE, each_precision
from ops.compare import assert_agree, assert_near, evaluate
from ops.systems import COULOMB, grid, real

from torchff import ops

FCC = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2
FCC_SITES = np.array([[0, 0, 0], *FCC])
# The lattice, the cations' sites, the step to the nearest anion, and the Madelung constant.
CRYSTALS = {
    "NaCl-cubic": (np.eye(3), FCC_SITES, [0.5, 0, 0], 1.747564594633),
    "NaCl-primitive": (FCC, FCC_SITES[:1], [0.5, 0, 0], 1.747564594633),
    "NaCl-left-handed": (FCC[::-1].copy(), FCC_SITES[:1], [0.5, 0, 0], 1.747564594633),
    "CsCl": (np.eye(3), FCC_SITES[:1], [0.5, 0.5, 0.5], 1.762674773071),
    "CsCl-sheared": ([[1, 0, 0], [1, 1, 0], [0, -1, 1]], FCC_SITES[:1], [0.5] * 3, 1.762674773071),
    "zincblende-cubic": (np.eye(3), FCC_SITES, [0.25, 0.25, 0.25], 1.638055053389),
    "zincblende-primitive": (FCC, FCC_SITES[:1], [0.25, 0.25, 0.25], 1.638055053389),
}
ONE_CHARGE_IN_A_CUBE = -1.418648739740
# In float32, each of thousands of distant pairs adds the rounding of its bare Coulomb energy.
CONVERGED = {torch.float64: 1e-9, torch.float32: 1e-5}


def ewald_energy(coords, box, charges, alpha, mesh=(32, 32, 32), order=8):
    cutoff, zeros = 5 / alpha, torch.zeros_like(charges)
    clusters = ops.cluster_list(coords, box, cutoff)
    direct = ops.nonbonded_energy(
        coords, clusters, box, zeros, zeros, charges, COULOMB, cutoff, ewald_alpha=alpha
    )
    return direct + ops.pme_energy(coords, box, charges, mesh, alpha, order, COULOMB)


@each_precision
@pytest.mark.parametrize("crystal", CRYSTALS)
def test_madelung_constants(crystal, dtype):
    lattice, cations, step, constant = CRYSTALS[crystal]
    edge, units = 0.56, len(cations)
    sites = np.concatenate([cations, cations + step]) + np.array([0.123, -0.456, 0.789])
    arguments = {
        "coords": real(edge * sites, dtype),
        "box": real(edge * np.array(lattice), dtype),
        "charges": real([1] * units + [-1] * units, dtype),
    }
    results = evaluate(ewald_energy, arguments | {"alpha": 2 / edge})
    energy = -constant * units * COULOMB / (edge * np.linalg.norm(step))
    assert_near(results["energy"], energy, CONVERGED[dtype])
    assert_near(results["charges"], arguments["charges"] * energy / units, 3 * CONVERGED[dtype])
    # Each ion sits where symmetry allows no force.
    assert results["coords"].abs().max() < 10 * CONVERGED[dtype] * abs(energy) / edge


@each_precision
@pytest.mark.parametrize("alpha", [0.4, 0.7, 1.0])
def test_one_charge_in_a_cube(alpha, dtype):
    edge, charge = 2.0, -1.5
    arguments = {
        "coords": real([[0.3, -0.7, 2.9]], dtype),
        "box": real(edge * np.eye(3), dtype),
        "charges": real([charge], dtype),
    }
    results = evaluate(ewald_energy, arguments | {"alpha": alpha})
    energy = ONE_CHARGE_IN_A_CUBE * COULOMB * charge**2 / edge
    assert_near(results["energy"], energy, CONVERGED[dtype])
    strain = arguments["box"].T @ results["box"] + arguments["coords"].T @ results["coords"]
    assert_near(strain, -energy / 3 * np.eye(3), 10 * CONVERGED[dtype])


def random_charges(cell="triclinic", side=2):
    arguments = CASE["pme"].arguments(cell, side=side)
    return {name: arguments[name] for name in ("coords", "box", "charges")}


def test_the_sum_does_not_depend_on_alpha():
    sharp, broad = (evaluate(ewald_energy, random_charges() | {"alpha": a}) for a in (2.5, 1.5))
    assert_agree(sharp, broad, 1e-8)


def reciprocal_sum(coords, box, charges, alpha):
    """What PME approximates, wave by wave. It needs a cell that is not too skewed."""
    integers = real([n for n in grid(17) - 8 if n.any()])
    waves, volume = integers @ box.inverse().T, box.det().abs()
    phases, squared = 2 * np.pi * waves @ coords.T, waves.square().sum(1)
    power = (phases.cos() @ charges) ** 2 + (phases.sin() @ charges) ** 2
    return (
        (torch.exp(-((np.pi / alpha) ** 2) * squared) / squared) @ power / (2 * np.pi * volume)
        - alpha / np.sqrt(np.pi) * charges.square().sum()
        - np.pi / (2 * volume * alpha**2) * charges.sum() ** 2
    )


@pytest.mark.parametrize("order", range(4, 9))
def test_pme_converges_at_the_rate_of_its_order(order):
    arguments = random_charges() | {"alpha": 4.0}
    exact = evaluate(reciprocal_sum, arguments)["coords"]

    def error(size):
        mesh = {"mesh": [size, size + 1, size + 2], "order": order}
        return (evaluate(ops.pme_energy, arguments | mesh)["coords"] - exact).norm() / exact.norm()

    # A force is a spline's slope, so its error falls as the spacing to the power order − 1.
    assert error(12) < 0.01
    assert error(48) < 2 * error(12) * (14 / 50) ** (order - 1)


def test_a_very_skewed_cell_converges_from_a_coarse_mesh():
    arguments = random_charges("orthorhombic") | {"alpha": 3.0}
    exact = reciprocal_sum(**arguments)
    skewed = arguments | {"box": real([[1, 0, 0], [4, 1, 0], [-3, 2, 1]]) @ arguments["box"]}
    errors = []
    for size in (4, 16, 32, 64):
        results = evaluate(ops.pme_energy, skewed | {"mesh": [size] * 3})
        assert all(value.isfinite().all() for value in results.values())
        errors.append(abs(results["energy"] / exact - 1).item())
    assert errors == sorted(errors, reverse=True)
    assert errors[-1] < 1e-6
