"""The fused fast path, in every combination of its options."""

import numpy as np
import pytest
import torch
from ops.cases import CASE, SKIN, each_case, each_precision, fused_clusters
from ops.compare import TOLERANCE, assert_agree, assert_near, evaluate
from ops.systems import COULOMB, CUTOFF, grid, index, make_system, real

from torchff import ops

each_parameter_form = pytest.mark.parametrize("table", [False, True], ids=["atoms", "table"])
each_alpha = pytest.mark.parametrize("alpha", [1e-3, 0.5, 2.0, 3.5, 4.5, 5.5, 9.0, 30.0])
each_electrostatics = pytest.mark.parametrize(
    "electrostatics",
    [{}, {"dielectric": 5.0}, {"dielectric": torch.inf}, {"ewald_alpha": 4.1}],
    ids=["plain", "reaction_field", "conductor", "ewald"],
)


@each_precision
@each_electrostatics
@each_parameter_form
@pytest.mark.parametrize("switch", [None, 0.4])
@pytest.mark.parametrize("side", [3, 4], ids=["cutoff_beyond_half_the_box", "cutoff_within"])
def test_options(side, switch, table, electrostatics, dtype):
    case = fused_clusters("", table, switch_distance=switch, **electrostatics)
    case.check(case.arguments(dtype=dtype, side=side), side=side)


@each_precision
@each_alpha
def test_exclusions_at_any_alpha(alpha, dtype):
    case = CASE["ewald_exclusion"]
    case.check(case.arguments(dtype=dtype) | {"ewald_alpha": alpha})


@each_precision
@each_alpha
def test_the_screened_force_at_every_distance(alpha, dtype):
    distances = real(np.linspace(0.05, CUTOFF - 1e-4, 400), dtype)
    coords = distances.new_zeros(800, 3)
    coords[1::2, 0], coords[:, 1] = distances, torch.arange(800) // 2  # pairs that lie far apart
    clusters, zeros = ops.cluster_list(coords, None, CUTOFF), 0 * coords[:, 0]

    def energy(coords, charges):
        return ops.nonbonded_energy(
            coords, clusters, None, zeros, zeros, charges, 1.0, CUTOFF, ewald_alpha=alpha
        )

    results = evaluate(energy, {"coords": coords, "charges": zeros + 1})
    # Errors are measured against the bare interaction, of which the mesh supplies the rest.
    r = distances.double()
    screening = torch.erfc(alpha * r)
    force = screening + 2 / np.sqrt(np.pi) * alpha * r * torch.exp(-((alpha * r) ** 2))
    assert (results["charges"][::2] * r - screening).abs().max() < TOLERANCE[dtype] / 10
    assert (results["coords"][::2, 0] * r**2 - force).abs().max() < TOLERANCE[dtype]


@each_precision
@each_parameter_form
@pytest.mark.parametrize("hint", ["none", "right", "wrong"])
def test_atoms_without_lennard_jones(hint, table, dtype):
    case = fused_clusters("", table, ewald_alpha=4.1)
    arguments = case.arguments(dtype=dtype)
    epsilon = arguments["epsilon"]
    if table:
        epsilon[:2] = epsilon[:, :2] = 0
        has_epsilon = arguments["atom_types"] == 2
    else:
        epsilon[::3] = epsilon[1::3] = 0
        has_epsilon = epsilon != 0
    leading = {"none": None, "right": has_epsilon, "wrong": ~has_epsilon}[hint]
    arguments["clusters"] = ops.cluster_list(
        arguments["coords"], arguments["box"], CUTOFF, 0, make_system().exclusions, leading=leading
    )
    expected = case.check(arguments)
    # Without parameter gradients, the kernel skips more.
    assert_agree(expected, evaluate(case.operator, arguments, ["coords", "box"]), TOLERANCE[dtype])


@each_precision
@each_case(lambda case: case.on_clusters)
def test_a_list_serves_while_atoms_and_box_move_within_its_skin(case, dtype, rng):
    arguments = case.arguments(dtype=dtype)
    moves = real(rng.uniform(-SKIN / 5, SKIN / 5, arguments["coords"].shape), dtype)
    strain = real([[1, 0.003, 0], [0, 0.995, 0], [0.002, 0, 1.004]], dtype)
    moved = {"coords": arguments["coords"] @ strain + moves, "box": arguments["box"] @ strain}
    case.check(arguments | moved)


@each_precision
def test_excluded_atoms_may_coincide(dtype):
    case = CASE["nonbonded_from_clusters-ewald"]
    arguments = case.arguments("open", dtype, side=2)
    coords = arguments["coords"] = arguments["coords"].clone()
    coords[1] = coords[0]
    exclusions = index([[0, 1]])
    arguments["clusters"] = ops.cluster_list(coords, None, CUTOFF, exclusions=exclusions)

    def on_pairs(clusters, ewald_alpha, coulomb_constant, **rest):
        pairs = ops.neighbor_list(coords, None, CUTOFF, exclusions)[0]
        mesh_part = ops.ewald_exclusion_energy(
            rest["coords"], pairs, None, rest["charges"], COULOMB, ewald_alpha
        )
        rest |= {"coul_constant": coulomb_constant, "do_shift": False}
        return ops.nonbonded_pair_energy(pairs=pairs, **rest) + mesh_part

    assert_agree(
        evaluate(case.operator, arguments), evaluate(on_pairs, arguments), TOLERANCE[dtype]
    )


@each_precision
def test_a_pair_at_exactly_the_cutoff_counts(dtype):
    coords, ones = real([[0, 0, 0], [0.5, 0, 0]], dtype), real([1, 1], dtype)
    parameters = (None, ones, 0 * ones, ones, 1.0)
    clusters = ops.cluster_list(coords, None, 0.5, SKIN)
    for cutoff, expected in ((0.5, 2.0), (0.499999, 0.0)):
        listed = ops.nonbonded_pair_energy(coords, index([[0, 1]]), *parameters, cutoff, False)
        assert_near(listed, expected, TOLERANCE[dtype])
        fused = ops.nonbonded_energy(coords, clusters, *parameters, cutoff)
        assert_near(fused, expected, TOLERANCE[dtype])


@pytest.mark.large
def test_140_000_atoms_repeat_the_results_of_one_cell(threads):
    copies, cell_mesh = 13, 7
    case = CASE["nonbonded_from_clusters-ewald"]
    arguments = case.arguments()
    names = ["coords", "sigma", "epsilon", "charges"]

    def energy(coords, box, sigma, epsilon, charges, mesh):
        clusters = ops.cluster_list(coords, box, CUTOFF)
        pairs = ops.neighbor_list(coords, box, 0.4)[0]
        return (
            ops.nonbonded_energy(
                coords, clusters, box, sigma, epsilon, charges, COULOMB, CUTOFF, ewald_alpha=2.0
            )
            + ops.pme_energy(coords, box, charges, [mesh] * 3, 2.0, 4, COULOMB)
            + ops.ewald_exclusion_energy(coords, pairs, box, charges, COULOMB, 2.0)
        )

    def tiled(tensor):
        return torch.cat([tensor] * copies**3)

    cell = {name: arguments[name] for name in (*names, "box")}
    whole = {name: tiled(cell[name]) for name in names} | {"box": copies * cell["box"]}
    whole["coords"] += (real(grid(copies)) @ cell["box"]).repeat_interleave(64, 0)
    one = evaluate(energy, cell | {"mesh": cell_mesh}, names)
    expected = {name: tiled(one[name]) for name in names} | {"energy": copies**3 * one["energy"]}
    with threads(2):
        assert_agree(evaluate(energy, whole | {"mesh": copies * cell_mesh}, names), expected, 1e-9)
