"""Each term's energy against its formula in NumPy."""

import math

import numpy as np
import pytest
import torch
from brute_force import coulomb_and_lennard_jones, is_nearest, pair_sum, pairs_within, vectors
from numpy.testing import assert_allclose
from point_sets import CELLS

import torchff

F64 = {"dtype": torch.float64}

# The first bond is 0.3 long, and the first angle and the torsion are right angles.
CHAIN = [[0.3, 0, 0], [0, 0, 0], [0, 0, 0.2], [0, 0.1, 0.2]]
BEND = math.pi / 2 - 1.5

BONDED = {
    "HarmonicBond": (2, {"b0": 0.1, "k": 5.0}, 2.5 * 0.2**2),
    "MorseBond": (2, {"b0": 0.1, "k": 54.0, "d": 3.0}, 3 * (1 - math.exp(-3 * 0.2)) ** 2),
    "AmoebaBond": (2, {"b0": 0.1, "k": 5.0}, 5 * 0.2**2 * (1 - 25.5 * 0.2 + 379.3125 * 0.2**2)),
    "HarmonicAngle": (3, {"theta0": 1.5, "k": 5.0}, 2.5 * BEND**2),
    "CosineAngle": (3, {"theta0": 1.5, "k": 5.0}, 2.5 * math.cos(1.5) ** 2),
    "AmoebaAngle": (
        3,
        {"theta0": 1.5, "k": 5.0, "cubic": 2.0, "quartic": 3.0, "pentic": 4.0, "sextic": 6.0},
        5 * BEND**2 * np.polyval([6, 4, 3, 2, 1], BEND),
    ),
    "PeriodicTorsion": (4, {"k": 5.0, "periodicity": 3, "phase": 0.4}, 5 * (1 - math.sin(0.4))),
    "HarmonicTorsion": (4, {"k": 5.0, "psi0": -3.0}, 2.5 * (1.5 * math.pi - 3) ** 2),
}


@pytest.mark.parametrize("name", BONDED)
def test_bonded_terms_and_their_use_of_the_box(name, box):
    width, parameters, expected = BONDED[name]
    whole = box.new_tensor(CHAIN)
    split = whole + box.new_tensor([[1, 0, 0], [0, 0, 0], [-20, 3, 1], [0, 0, 7]]) @ box

    def energy(periodic, *inputs):
        term = getattr(torchff, name)([range(width)], **parameters, periodic=periodic, **F64)
        return term(*inputs).item()

    for periodic, *inputs in [(None, whole), (None, split, box), (True, split, box)]:
        assert energy(periodic, *inputs) == pytest.approx(expected, rel=1e-10)
    assert energy(False, split, box) == energy(None, split) != pytest.approx(expected)
    with pytest.raises(ValueError, match=f"since {name} is periodic, got None"):
        energy(True, whole)


def damping(u):
    return 1 - np.exp(-u) * sum(u**k / math.factorial(k) for k in range(7))


TYPED = {
    "Buffered147": lambda r, a, b: (
        b * (1.07 / (r / a + 0.07)) ** 7 * (1.12 / ((r / a) ** 7 + 0.12) - 2)
    ),
    "TangToennies": lambda r, a, b: -a * damping(b * r) / r**6,
    "Slater": lambda r, a, b: a * (1 + b * r + (b * r) ** 2 / 3) * np.exp(-b * r),
}


@pytest.mark.parametrize("name", TYPED)
@pytest.mark.parametrize(
    ("cutoff", "cell"), [(None, "no box"), (0.9, "triclinic"), (2.5, "rotated")]
)
def test_terms_with_tables(cutoff, cell, name, coords, rng):
    first, second = (x + x.T for x in rng.uniform([[[0.1]], [[4]]], [[[0.15]], [[6]]], (2, 3, 3)))
    types, exclusions = rng.integers(3, size=len(coords)), np.arange(len(coords)).reshape(-1, 2)
    x, box = coords.cpu().numpy(), CELLS[cell]
    rows = pairs_within(x, box, cutoff or math.inf, exclusions)
    r, entries = np.linalg.norm(vectors(x, box, rows), axis=1), tuple(types[rows[:, :2].T])

    term = getattr(torchff, name)(types, first, second, cutoff=cutoff, exclusions=exclusions)
    energy = term(coords, None if box is None else torch.tensor(box))
    assert energy.item() == pytest.approx(
        TYPED[name](r, first[entries], second[entries]).sum(), 1e-11
    )


@pytest.fixture
def parameters(rng, coords):
    return rng.uniform([-0.5, 0.1, 0.2], [0.5, 0.15, 0.8], (len(coords), 3)).T


@pytest.mark.parametrize("tables", [False, True])
@pytest.mark.parametrize("periodic_exceptions", [False, True])
def test_exclusions_scaled_pairs_and_exceptions(
    periodic_exceptions, tables, parameters, coords, box
):
    charges, sigma, epsilon = parameters
    # Each kind has a pair within a chain, and one between chains that is beyond the cutoff.
    excluded, scaled, special = [[1, 0], [9, 4]], [[3, 0], [30, 4]], [[7, 4], [21, 2]]
    coords[3] += box[1]
    x, h = coords.cpu().numpy(), box.cpu().numpy()

    def as_rows(pairs):
        rows = pairs_within(x, h, 2.5)
        nearest = {(i, j): shift for i, j, *shift in rows[is_nearest(x, h, rows)].tolist()}
        return np.array([[*p, *periodic_exceptions * np.array(nearest[tuple(p)])] for p in pairs])

    constant, same = torchff.COULOMB_CONSTANT, np.ones(len(x))
    rest = pairs_within(x, h, 0.4, excluded + scaled + special)
    sums = [
        pair_sum(x, h, rest, coulomb_and_lennard_jones(*parameters, constant)),
        pair_sum(
            x, h, as_rows(scaled), coulomb_and_lennard_jones(*parameters, constant / 1.2, 0.5)
        ),
        pair_sum(
            x,
            h,
            as_rows(special),
            coulomb_and_lennard_jones(same, 0.3 * same, 2 * same, constant / 4),
        ),
    ]

    if tables:
        sigma, epsilon = np.add.outer(sigma, sigma) / 2, np.sqrt(np.outer(epsilon, epsilon))
    term = torchff.Nonbonded(
        charges,
        sigma,
        epsilon,
        cutoff=0.4,
        atom_types=np.arange(len(x)) if tables else None,
        exclusions=[*excluded, excluded[0][::-1], scaled[0]],
        scaled_pairs=torchff.ScaledPairs(scaled),
        exceptions=torchff.Exceptions(special, 0.25, 0.3, 2.0),
        periodic_exceptions=periodic_exceptions,
    )
    energy, forces = term.energy_and_forces(coords, box)
    assert energy.item() == pytest.approx(sum(each.energy for each in sums), rel=1e-11)
    assert_allclose(-forces.cpu(), sum(each.gradient for each in sums), rtol=0, atol=1e-8)


def two_atoms(distance):
    return torch.tensor([[0, 0, 0], [0, distance, 0]], **F64)


@pytest.mark.parametrize("dielectric", [1.0, 78.3, math.inf])
def test_the_reaction_field(dielectric):
    method = torchff.ReactionField(dielectric)
    term = torchff.Nonbonded(
        [2, 3], 1, 0, cutoff=2, electrostatics=method, coulomb_constant=1, **F64
    )
    share = 0.5 if dielectric == math.inf else (dielectric - 1) / (2 * dielectric + 1)
    expected = 6 * (1 / 0.5 + share * 0.5**2 / 2**3 - (1 + share) / 2)
    assert term(two_atoms(0.5)).item() == pytest.approx(expected, rel=1e-12)


@pytest.mark.parametrize(("distance", "left"), [(0.5, 1), (0.7, 0.896484375), (0.8, 0.5), (1.1, 0)])
def test_the_switch_acts_on_lennard_jones_alone(distance, left):
    term = torchff.Nonbonded(
        [1, 1], 0.4, 2, cutoff=1, switch_distance=0.6, coulomb_constant=1, **F64
    )
    sixth = (0.4 / distance) ** 6
    expected = left * 8 * sixth * (sixth - 1) + (distance < 1) / distance
    assert term(two_atoms(distance)).item() == pytest.approx(expected, rel=1e-12)


def test_the_dispersion_correction(coords, box):
    atoms, volume = len(coords), box.det().item()
    on, off = (
        torchff.Nonbonded(np.zeros(atoms), 0.1, 2, cutoff=0.5, dispersion_correction=flag)
        for flag in (True, False)
    )
    integral = 0.1**12 / (9 * 0.5**9) - 0.1**6 / (3 * 0.5**3)
    expected = 8 * math.pi * atoms**2 / volume * 2 * integral
    assert (on(coords, box) - off(coords, box)).item() == pytest.approx(expected, rel=1e-9)


@pytest.mark.usefixtures("reproducible")
def test_a_term_without_a_cutoff_takes_a_box_only_to_ignore_it(parameters, coords, box):
    term = torchff.Nonbonded(*parameters)
    assert torchff.Nonbonded(*parameters, periodic=False)(coords, box) == term(coords)
    with pytest.raises(ValueError, match="box must be None, since Nonbonded has no cutoff"):
        term(coords, box)
