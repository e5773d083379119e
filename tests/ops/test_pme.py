"""PME at each order, on meshes and positions that strain its indexing."""

import numpy as np
import pytest
import torch
from ops.cases import CASE, each_precision
from ops.compare import assert_agree, assert_same_bits, evaluate
from ops.modes import deterministic
from ops.systems import grid, real

PME = CASE["pme"]
each_order = pytest.mark.parametrize("order", range(4, 9))


@each_precision
@each_order
@pytest.mark.parametrize(
    "mesh",
    [[16, 16, 16], [9, 15, 11], [8, 7, 34], [17, 10, 6], [21, 20, 143], [3, 2, 5], [1, 1, 1]],
    ids=str,
)
def test_orders_and_meshes(mesh, order, dtype, backend):
    arguments = PME.arguments("left_handed", dtype) | {"mesh": mesh, "order": order}
    if backend == "cpu" or dtype == torch.float64 or mesh != [3, 2, 5]:
        PME.check(arguments)
        return
    # Each point takes up to a thousand additions, and a high order magnifies their rounding on so
    # few points. With float32 atomics it reaches 1e-4, so only the exact sums meet the usual limit.
    assert_agree(evaluate(PME.operator, arguments), PME.expected(arguments), 5e-4)
    with deterministic():
        PME.check(arguments)


@each_precision
@each_order
def test_atoms_on_mesh_points_and_just_outside_the_cell(order, dtype, rng):
    places = np.array([0, -1e-9, -1e-20, 0.25, 1 - 1e-9, 1])[grid(6)]
    arguments = PME.arguments(dtype=dtype) | {
        "coords": real(2 * places, dtype),
        "box": real(2 * np.eye(3), dtype),
        "charges": real(rng.uniform(-1, 1, len(places)), dtype),
        "mesh": [8, 12, 16],
        "order": order,
    }
    PME.check(arguments)


@pytest.mark.large
@pytest.mark.parametrize("order", [4, 8])
@pytest.mark.parametrize("mesh", [[40, 36, 45], [9, 20, 20], [3, 8, 8]], ids=str)
def test_threads_with_slabs_thinner_than_a_stencil(mesh, order, threads):
    arguments = PME.arguments(side=12) | {"mesh": mesh, "order": order}
    with threads(4):
        PME.check(arguments)


@pytest.mark.large
def test_threads_with_every_atom_in_one_corner(threads):
    arguments = PME.arguments(side=12) | {"mesh": [32, 32, 32]}
    with threads(4):
        PME.check(arguments | {"coords": arguments["coords"] / 20})


@pytest.mark.parametrize(
    "change",
    [{"alpha": 3.0}, {"order": 6}, {"mesh": [15, 12, 14]}, {"coulomb_constant": 1.0}],
    ids=lambda change: next(iter(change)),
)
@pytest.mark.usefixtures("reproducible")
def test_nothing_is_kept_from_a_call_with_other_settings(change):
    arguments = PME.arguments()
    first = evaluate(PME.operator, arguments)
    PME.check(arguments | change)
    assert_same_bits(evaluate(PME.operator, arguments), first)


@pytest.mark.usefixtures("reproducible")
def test_a_box_changed_behind_autograds_back_is_noticed():
    arguments = PME.arguments()
    box = arguments["box"] = arguments["box"].clone()
    before = PME.check(arguments)
    box.data[2, 0] += 1e-6
    assert not torch.equal(PME.check(arguments)["energy"], before["energy"])
