"""Inputs that have broken other force-field libraries."""

import numpy as np
import pytest
import torch
from ops.cases import CASE, CASES, each_case, each_case_with, each_precision
from ops.compare import (
    TOLERANCE,
    assert_agree,
    assert_all_zero,
    assert_near,
    evaluate,
    in_precision,
    real_names,
)
from ops.systems import CUTOFF, grid, index, make_system, real

from torchff import ops

ANGLE, TORSION = [[0, 1, 2]], [[0, 1, 2, 3]]
LINES = {"axis": [1, 0, 0], "diagonal": [0.25, 0.5, -0.125], "rounded": [0.1, 0.07, -0.13]}
each_line = pytest.mark.parametrize("direction", LINES.values(), ids=LINES)


def force_matching_gradients(function, arguments):
    leaves = {name: arguments[name].clone().requires_grad_() for name in real_names(arguments)}
    energy = function(**arguments | leaves)
    gradients = torch.autograd.grad(energy, list(leaves.values()), create_graph=True)
    return torch.autograd.grad(sum(g.square().sum() for g in gradients), list(leaves.values()))


@each_precision
@each_line
@pytest.mark.parametrize(
    ("function", "stiffness"),
    [(ops.harmonic_angle_energy, 1), (ops.amoeba_angle_energy, 2), (ops.cosine_angle_energy, 0)],
    ids=["harmonic", "amoeba", "cosine"],
)
def test_a_straight_angle_at_rest(function, stiffness, direction, dtype):
    coords = real(np.outer([-1, 0, 3], direction), dtype)
    rest = {"angles": index(ANGLE), "theta0": real([np.pi], dtype), "k": real([1], dtype)}
    length, rounding = np.linalg.norm(direction), torch.finfo(dtype).eps
    for name, value in evaluate(function, {"coords": coords} | rest).items():
        assert value.abs().max() <= 8 * rounding / length, name

    # A sideways move bends the angle by Σ lever·move, whichever way it points.
    lever = np.array([1, -4 / 3, 1 / 3]) / length
    sideways = np.eye(3) - np.outer(direction, direction) / length**2
    expected = np.einsum("i,j,ab->iajb", lever, lever, sideways)
    hessian = torch.autograd.functional.hessian(lambda x: function(x, **rest), coords)
    assert (hessian - stiffness * real(expected)).abs().max() < TOLERANCE[dtype] * expected.max()


@each_precision
@each_line
@pytest.mark.parametrize("in_line", ["first", "last", "all"])
def test_a_torsion_with_atoms_in_a_line_and_no_amplitude(in_line, direction, dtype):
    places = np.outer([-1, 0, 1, 3], direction)
    if in_line != "all":
        places[-1 if in_line == "first" else 0] = [0.3, -0.2, 0.7]
    zero = real([0], dtype)
    geometry = {"coords": real(places, dtype), "torsions": index(TORSION)}
    for function, parameters, amplitude in (
        (ops.periodic_torsion_energy, {"fc": zero, "per": index([2]), "phase": zero + 1}, "fc"),
        (ops.harmonic_torsion_energy, {"k": zero, "psi0": zero + 1}, "k"),
    ):
        results = evaluate(function, geometry | parameters)
        assert results.pop(amplitude).isfinite().all()
        assert_all_zero(results)


@each_precision
def test_the_sign_of_a_torsion(dtype):
    coords = real([[1, 0, 0], [0, 0, 0], [0, 0, 1], [0, 1, 1]], dtype)
    assert_near(ops.torsions(coords, index(TORSION)), [np.pi / 2], TOLERANCE[dtype])
    amplitude, phase = real([1.5], dtype), real([np.pi / 2], dtype)
    energy = ops.periodic_torsion_energy(coords, index(TORSION), amplitude, index([1]), phase)
    assert_near(energy, 3.0, TOLERANCE[dtype])


@each_precision
def test_periodicities_that_are_zero_negative_or_large(dtype):
    case = CASE["periodic_torsion"]
    case.check(case.arguments("open", dtype, rows=25) | {"per": index(range(-12, 13))}, "open")


@each_precision
@pytest.mark.parametrize("sign", [1, -1])
def test_a_harmonic_improper_goes_the_short_way_round(sign, dtype):
    psi, degree = sign * np.radians(-179), np.radians(1)
    coords = real([[1, 0, 0], [0, 0, 0], [0, 0, 1], [np.cos(psi), np.sin(psi), 1]], dtype)
    parameters = {"psi0": real([sign * np.pi], dtype), "k": real([2], dtype)}
    results = evaluate(
        ops.harmonic_torsion_energy, {"coords": coords, "torsions": index(TORSION)} | parameters
    )
    # The difference of two angles near π carries their rounding.
    tolerance = 4 * torch.finfo(dtype).eps * np.pi / degree
    assert_agree(results, {"energy": degree**2, "psi0": [-2 * sign * degree]}, tolerance)


@each_precision
@each_case(lambda case: {"epsilon", "charges"} & set(case.schema_names))
def test_atoms_with_no_epsilon_sigma_or_charge(case, dtype):
    arguments = case.arguments(dtype=dtype)
    for name, step in {"epsilon": 2, "sigma": 4, "radius": 4, "charges": 3}.items():
        if name in arguments:
            arguments[name].view(-1)[::step] = 0
    results = case.check(arguments)
    if "epsilon" in arguments and arguments["epsilon"].shape == (64,):
        assert not results["epsilon"][::2].any()  # the true derivative is infinite
    assert all(each.isfinite().all() for each in force_matching_gradients(case.operator, arguments))


@each_precision
@pytest.mark.parametrize(
    "name", ["harmonic_bond", "ewald_exclusion", "slater", "tang_tonnies_dispersion", "vdw_14_7"]
)
def test_coincident_atoms_where_the_energy_is_finite(name, dtype):
    case = CASE[name]
    arguments = case.arguments("open", dtype)
    coords = arguments["coords"] = arguments["coords"].clone()
    first, second = arguments["pairs"][0]
    coords[first] = coords[second]
    case.check(arguments)


@each_case_with("coords", "box")
def test_stress_is_the_derivative_for_strain(case):
    arguments = case.arguments()
    coords, box = arguments["coords"], arguments["box"]
    results = evaluate(case.operator, arguments, ["coords", "box"])

    def energy(strain):
        deformation = real(np.eye(3) + strain)
        strained = {"coords": coords @ deformation, "box": box @ deformation}
        return case.operator(**arguments | strained).item()

    step = 1e-6
    strains = step * np.eye(9).reshape(9, 3, 3)
    slopes = np.reshape([(energy(each) - energy(-each)) / (2 * step) for each in strains], (3, 3))
    assert_near(coords.T @ results["coords"] + box.T @ results["box"], slopes, 1e-7)


@pytest.mark.parametrize(
    "case",
    [
        pytest.param(case, marks=[pytest.mark.large] if "mesh" in case.schema_names else [])
        for case in CASES
        if "charges" in case.schema_names
    ],
    ids=str,
)
def test_charges_that_depend_on_the_coordinates(case):
    arguments = case.arguments()

    def energy(coords):
        charges = arguments["charges"] + 0.1 * coords.sum(1).sin()
        return case.operator(**arguments | {"coords": coords, "charges": charges})

    coords = arguments["coords"].clone().requires_grad_()
    assert torch.autograd.gradcheck(energy, coords, eps=1e-7, atol=1e-5, rtol=1e-5)


@each_precision
@each_case_with("coords", "box")
def test_atoms_moved_by_tens_of_lattice_vectors(case, dtype, rng):
    arguments = case.arguments()
    expected = evaluate(case.operator, arguments)
    del expected["box"]  # it holds the atoms still, so it depends on which image each one is
    steps = index(rng.integers(-40, 41, arguments["coords"].shape))
    arguments["coords"] = arguments["coords"] + steps.double() @ arguments["box"]
    if "shifts" in arguments:
        arguments["shifts"] -= steps[arguments["pairs"]].diff(dim=1)[:, 0]
    arguments = in_precision(arguments, dtype)
    if case.on_clusters:
        arguments["clusters"] = ops.cluster_list(
            arguments["coords"], arguments["box"], CUTOFF, exclusions=make_system().exclusions
        )
    # The rounding of separations up to 200, over a distance near 0.3, through a power near 13.
    rounding = torch.finfo(dtype).eps * 200 / 0.3 * 13
    assert_agree(evaluate(case.operator, arguments), expected, rounding)


SKEWED = {
    "60_degrees": [[1, 0, 0], [0.5, 0.75**0.5, 0], [0.5, 12**-0.5, (2 / 3) ** 0.5]],
    "unreduced": [[1, 0, 0], [3.2, 1, 0], [0.3, -2.4, 1]],
    "flat": [[1, 0, 0], [0.9, 0.25, 0], [0.4, 0.3, 0.2]],
    "needle": [[0.2, 0, 0], [0.1, 0.25, 0], [0.3, 0.4, 3]],
}


@each_precision
@pytest.mark.parametrize("box", SKEWED.values(), ids=SKEWED)
def test_the_nearest_image_in_a_skewed_cell(box, dtype, rng):
    count = 100
    ends = rng.uniform(-0.5, 0.5, (count, 3))
    lattice = (grid(25) - 12) @ np.array(box)
    nearest = np.sqrt(np.min((lattice**2).sum(1) + 2 * ends @ lattice.T, 1) + (ends**2).sum(1))
    arguments = {
        "coords": real([[0, 0, 0], *ends], dtype),
        "pairs": index([[0, n + 1] for n in range(count)]),
        "b0": real(np.zeros(count), dtype),
        "k": real(np.ones(count), dtype),
        "box": real(box, dtype),
    }
    lengths = -evaluate(ops.harmonic_bond_energy, arguments, ["b0"])["b0"]
    assert_near(lengths, nearest, TOLERANCE[dtype])


@each_precision
def test_one_atom_meets_its_own_images(dtype):
    coords, box, one = real([[0.2, 0.4, 0.9]], dtype), real(np.eye(3), dtype), real([1], dtype)
    expected = (6 + 12 / np.sqrt(2)) / 2
    pairs, shifts = ops.neighbor_list(coords, box, 1.5)
    listed = ops.coulomb_energy(coords, pairs, box, one, 1.0, 1.5, False, shifts)
    assert_near(listed, expected, TOLERANCE[dtype])
    clusters = ops.cluster_list(coords, box, 1.5)
    fused = ops.nonbonded_energy(coords, clusters, box, one, 0 * one, one, 1.0, 1.5)
    assert_near(fused, expected, TOLERANCE[dtype])


@pytest.mark.parametrize("open_vector", [[0, 0, 0.1], [0, 0, 0]], ids=["short", "zero"])
def test_a_slab_has_no_images_along_its_open_axis(open_vector):
    coords, charges = real([[0, 0, 0], [0, 0, 0.6]]), real([1, 2])
    box = real([[1, 0, 0], [0, 1, 0], open_vector])
    pairs, shifts = ops.neighbor_list(coords, box, 1.1, periodic=(True, True, False))
    energy = ops.coulomb_energy(coords, pairs, box, charges, 1.0, 1.1, False, shifts)
    assert_near(energy, 2 / 0.6 + 2 * 1 + 2 * 4, 1e-14)


def test_float32_energies_are_summed_in_float64():
    count = 4097
    coords = real([[0, 0, 0], [1, 0, 0]], torch.float32)
    k = real([2**25] + [2] * (count - 1), torch.float32)  # 2²⁴ + 1 is not a float32
    energy = ops.harmonic_bond_energy(coords, index([[0, 1]] * count), 0 * k, k)
    assert energy.item() == 2**24 + count - 1


@each_precision
@pytest.mark.parametrize(
    "name", ["morse_bond", "lennard_jones", "vdw_14_7", "tang_tonnies_dispersion", "slater"]
)
def test_distances_at_which_exponentials_underflow(name, dtype):
    case = CASE[name]
    arguments = case.arguments("open", dtype)
    coords = arguments["coords"] = arguments["coords"].clone()
    coords[::3] *= 10
    coords[::7] *= 1e5
    case.check(arguments | ({"cutoff": torch.inf} if "cutoff" in arguments else {}))
