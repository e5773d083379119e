"""A list that was sized for a dilute frame, and is then given a dense one."""

import pytest
import torch
from ops.cases import CASE, SKIN, each_case, each_precision
from ops.compare import TOLERANCE, assert_agree, assert_near, assert_same_bits, evaluate
from ops.systems import CUTOFF, make_system

from torchff import ops

SIDE, DILUTION = 5, 10
CANNOT_GROW = r"a neighbor list in a CUDA graph cannot grow beyond its \d+ tiles, got \d+"

on_clusters = each_case(lambda case: case.on_clusters)


def refreshed(arguments, previous=None, scale=1):
    coords, box = scale * arguments["coords"], scale * arguments["box"]
    return ops.cluster_list(coords, box, CUTOFF, SKIN, make_system(side=SIDE).exclusions, previous)


def overflowed(arguments):
    dilute = refreshed(arguments, scale=DILUTION)
    crowded = refreshed(arguments, dilute)
    assert len(crowded) == len(dilute) < len(arguments["clusters"])
    return crowded


@each_precision
@on_clusters
def test_a_list_without_room_gives_the_right_results(case, dtype):
    arguments = case.arguments(dtype=dtype, side=SIDE)
    arguments["clusters"] = overflowed(arguments)
    results = case.check(arguments, side=SIDE)
    # Without parameter gradients, other code runs.
    assert_agree(results, evaluate(case.operator, arguments, ["coords"]), TOLERANCE[dtype])


@pytest.mark.usefixtures("reproducible")
@each_precision
@on_clusters
def test_a_list_without_room_gives_the_bits_of_a_roomy_one(case, dtype):
    roomy = case.arguments(dtype=dtype, side=SIDE)
    crowded = roomy | {"clusters": overflowed(roomy)}
    assert_same_bits(evaluate(case.operator, crowded), evaluate(case.operator, roomy))


def test_a_later_refresh_has_room(capture, is_kept):
    case = CASE["nonbonded_from_clusters-ewald"]
    arguments = case.arguments(side=SIDE)
    crowded = overflowed(arguments)
    assert is_kept(crowded, arguments["clusters"])  # this waits, so the host hears of the need
    grown = refreshed(arguments, crowded)
    assert len(grown) > len(crowded)
    case.check(arguments | {"clusters": grown}, side=SIDE)
    assert len(refreshed(arguments, grown)) == len(grown)
    # A capture refuses a list whose tiles do not fit.
    case.check(arguments | {"clusters": capture(lambda: refreshed(arguments, grown))()}, side=SIDE)
    ops.check_device()


def test_a_captured_refresh_cannot_grow(capture):
    arguments = CASE["slater_from_clusters"].arguments(side=SIDE)
    dilute = refreshed(arguments, scale=DILUTION)
    clusters = capture(lambda: refreshed(arguments, dilute))()
    assert len(clusters) == len(dilute)
    with pytest.raises(ValueError, match=CANNOT_GROW):
        ops.check_device()
    with pytest.raises(ValueError, match="got an outdated list"):
        ops.expand_cluster_list(clusters)


def test_an_overflow_in_a_replay_gives_nan_and_an_error(build, coords, box, capture):
    model, x, cell = build(), DILUTION * coords, DILUTION * box

    def call():
        return model.energy_and_forces(x, cell)

    def assert_right(found):
        for value, wanted in zip(found, build().energy_and_forces(x, cell), strict=True):
            assert_near(value, wanted, TOLERANCE[torch.float64])

    def move_to(scale):
        x.copy_(scale * coords)
        cell.copy_(scale * box)

    call()
    replay = capture(call)
    move_to(1)
    for _ in range(2):  # a failed list must not pass for a good one in the next replay
        assert all(each.isnan().all() for each in replay())
        with pytest.raises(ValueError, match=CANNOT_GROW):
            ops.check_device()
    move_to(DILUTION)
    assert_right(replay())

    move_to(1)  # what the error advises
    assert_right(call())
    again = capture(call)
    assert_right(again())
