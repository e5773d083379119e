"""A bad value gives NaN and one late error, and spoils no later call.

The emulator raises RuntimeError at any access out of bounds.
"""

import numpy as np
import pytest
import torch
from ops.cases import CASE, SKIN, each_case, each_precision
from ops.compare import TOLERANCE, assert_agree, assert_near, evaluate
from ops.systems import CUTOFF, TYPES, make_system

from torchff import ops

FAR = 1 << 40
NOT_FINITE = "coords must be finite"
SINGULAR = "box must hold finite, independent lattice vectors"
TOO_FAR = "coords must be within .* cells of the origin"
OUTDATED = "got an outdated list"
FUSED = CASE["nonbonded_from_clusters-ewald"]


def changed(tensor, place, value):
    tensor = tensor.clone()
    tensor[place] = value
    return tensor


def bad_frames(coords, box):
    """Changes to the arguments, each with its error. `...` is all at once, so that threads race."""
    for place, value in (((63, 2), torch.nan), ((0, 0), torch.inf), (..., torch.nan)):
        yield {"coords": changed(coords, place, value)}, NOT_FINITE
    yield {"box": changed(box, (1, 1), torch.nan)}, SINGULAR
    yield {"box": changed(box, 2, 0)}, SINGULAR


def bad_arguments(case, arguments):
    for change, message in bad_frames(
        arguments.get("coords", torch.zeros(64, 3)), arguments["box"]
    ):
        # Given shifts need no inverse of the box.
        allowed = "shifts" in arguments and all(each.isfinite().all() for each in change.values())
        if change.keys() <= arguments.keys() and not allowed:
            yield change, message
    limits = {case.rows_name: 64, "atom_types": TYPES}
    for name in sorted(limits.keys() & arguments.keys()):
        negative = [] if name == "pairs" and case.allows_padding else [(-1, -FAR)]
        for place, value in [(0, limits[name]), (..., FAR), *negative]:
            yield {name: changed(arguments[name], place, value)}, f"{name} must hold indices"
    if case.on_clusters or "mesh" in arguments:
        message = OUTDATED if case.on_clusters else TOO_FAR
        yield {"coords": changed(arguments["coords"], 5, 1e30)}, message


def assert_one_error(message):
    with pytest.raises(ValueError, match=message):
        ops.check_device()
    ops.check_device()


def assert_all_nan(results):
    for name, value in results.items():
        assert value.isnan().all(), name


@pytest.mark.parametrize(
    ("dtype", "mode"), [(torch.float32, "default"), (torch.float64, "reproducible")], ids=str
)
@each_case()
def test_each_bad_value_in_each_operator(case, dtype, mode, request):
    if mode == "reproducible":
        request.getfixturevalue("reproducible")
    arguments = case.arguments(dtype=dtype)
    expected = case.expected(arguments)
    for change, message in bad_arguments(case, arguments):
        assert_all_nan(evaluate(case.operator, arguments | change))
        assert_one_error(message)
        assert_agree(evaluate(case.operator, arguments), expected, TOLERANCE[dtype])


@pytest.mark.parametrize("name", ["angles", "torsions"])
def test_a_measure_of_a_bad_row(name, rng):
    system = make_system()
    rows = system.chains(rng, 40, 3 if name == "angles" else 4)
    assert getattr(ops, name)(system.coords, changed(rows, (7, 1), FAR), system.box).isnan().all()
    assert_one_error(f"{name} must hold indices from 0 to 63, got {FAR} in row 7")


def test_the_next_call_raises_the_error_even_in_another_extension():
    bond, pme = CASE["harmonic_bond"], CASE["pme"]
    bad, good = bond.arguments(), pme.arguments()
    bad["pairs"][3, 0] = 64
    assert bond.operator(**bad).isnan()  # this waits, so the error has arrived
    with pytest.raises(ValueError, match="pairs must hold indices from 0 to 63, got 64 in row 3"):
        pme.operator(**good)
    pme.check(good)


def bad_searches(coords, box):
    yield from bad_frames(coords, box)
    yield {"coords": changed(coords, 5, 1e30)}, TOO_FAR


@each_precision
def test_a_padded_search_gives_no_pairs_and_the_count_minus_one(dtype):
    system = make_system()
    good = {"coords": system.coords.to(dtype), "box": system.box.to(dtype)}

    def search(coords, box):
        return torch.ops.torchff.build_neighbor_list_cell_list(coords, box, CUTOFF, 2000)

    expected = search(**good)
    assert expected[1].item() > 0
    for change, message in bad_searches(**good):
        pairs, count = search(**good | change)
        assert count.item() == -1
        assert (pairs == -1).all()
        assert_one_error(message)
        assert all(map(torch.equal, search(**good), expected))


@each_precision
def test_a_refresh_that_failed_serves_no_energy_but_can_be_refreshed(dtype):
    arguments, exclusions = FUSED.arguments(dtype=dtype), make_system().exclusions
    frame = {name: arguments[name] for name in ("coords", "box")}
    good = frame | {"cutoff": CUTOFF, "skin": SKIN, "exclusions": exclusions}
    for change, message in [
        *bad_searches(**frame),
        ({"exclusions": changed(exclusions, (4, 1), FAR)}, "exclusions must hold indices"),
        ({"exclusions": changed(exclusions, ..., -FAR)}, "exclusions must hold indices"),
        ({"box": 1e-5 * frame["box"]}, "cutoff must reach at most"),
    ]:
        failed = ops.cluster_list(**good | change, previous=arguments["clusters"])
        assert_one_error(message)
        assert_all_nan(evaluate(FUSED.operator, arguments | {"clusters": failed}))
        assert_one_error(OUTDATED)
        FUSED.check(arguments | {"clusters": ops.cluster_list(**good, previous=failed)})


def test_a_bad_frame_in_a_replay(build, coords, box, capture):
    model, x, cell = build(), coords.clone(), box.clone()
    expected = model.energy_and_forces(x, cell)
    replay = capture(lambda: model.energy_and_forces(x, cell))

    def replay_with(coords, box):
        x.copy_(coords)
        cell.copy_(box)
        return replay()

    for change, message in bad_searches(coords, box):
        results = replay_with(**{"coords": coords, "box": box} | change)
        assert all(each.isnan().all() for each in results)
        assert_one_error(message)
        for value, wanted in zip(replay_with(coords, box), expected, strict=True):
            assert_near(value, wanted, TOLERANCE[torch.float64])


def test_a_list_with_a_wrong_tag_or_size(rng):
    arguments = FUSED.arguments()
    for place in range(32):
        clusters = arguments["clusters"].clone()
        clusters[place] ^= 1 << int(rng.integers(4, 8))
        assert_all_nan(evaluate(FUSED.operator, arguments | {"clusters": clusters}))
        assert_one_error("clusters must be a list from torchff.ops.cluster_list")
    FUSED.check(arguments)


def test_a_list_whose_limit_on_steps_is_negative():
    """The limit is all that bounds the search's loops over images."""
    arguments = FUSED.arguments()
    words = arguments["clusters"].view(torch.int32)
    words[words[:32].tolist().index(2**15 - 1)] = -1
    assert_all_nan(evaluate(FUSED.operator, arguments))
    assert_one_error("clusters must be a list from torchff.ops.cluster_list")


def is_refused(call):
    """At once or late, but only once."""
    try:
        call()
        ops.check_device()
    except ValueError as error:
        assert "must be a list from" in str(error) or OUTDATED in str(error)
        ops.check_device()
        return True
    return False


@pytest.mark.parametrize("room", ["roomy", "overflowed"])
@pytest.mark.parametrize("use", ["energy", "refresh", "expand", "within"])
def test_a_list_with_a_random_word_overwritten(use, room, rng):
    """A list has no checksum, so a word that is no index may go unnoticed."""
    arguments, exclusions = FUSED.arguments(dtype=torch.float32), make_system().exclusions
    coords, box, intact = (arguments[name] for name in ("coords", "box", "clusters"))

    def refresh(previous, scale=1):
        return ops.cluster_list(scale * coords, scale * box, CUTOFF, SKIN, exclusions, previous)

    def energy(clusters):
        results.update(evaluate(FUSED.operator, arguments | {"clusters": clusters}))

    uses = {
        "energy": energy,
        "refresh": lambda clusters: energy(refresh(clusters)),
        "expand": ops.expand_cluster_list,
        "within": lambda clusters: ops.pairs_within(coords, box, clusters, CUTOFF),
    }
    if room == "overflowed":
        intact = refresh(refresh(None, scale=10))
        assert len(intact) < len(arguments["clusters"])
    # Evenly, and by the logarithm, since the header and the small arrays come first.
    words = len(intact) // 4
    places = np.concatenate([rng.integers(words, size=60), words ** rng.random(20)]).astype(int)
    refusals = 0
    for place in places.tolist():
        clusters, results = intact.clone(), {}
        clusters.view(torch.int32)[place] = int(rng.choice([-2, rng.integers(64, 1 << 31)]))
        if is_refused(lambda clusters=clusters: uses[use](clusters)):
            refusals += 1
            assert_all_nan(results)
    assert refusals > 0
    FUSED.check(arguments | {"clusters": intact})
