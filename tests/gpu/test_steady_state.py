"""Once it has a list, a model never waits for the device, so a graph can hold its call."""

import emulator
import pytest
import torch
from ops.cases import each_case, each_precision
from ops.compare import TOLERANCE, assert_near, real_names
from ops.systems import CUTOFF
from torch.utils._python_dispatch import TorchDispatchMode

from torchff import ops

REBUILDS = [False, False, True, False, False, True, False]  # for each of `frames`


class NoValuesOnTheHost(TorchDispatchMode):
    """The emulator does not see torch's own operators, such as `item` and `nonzero`, wait."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape}
        assert operator.namespace != "aten" or not waits & set(operator.tags), operator
        return operator(*args, **kwargs or {})


def assert_results(found, expected):
    for value, wanted in zip(found, expected, strict=True):
        assert_near(value, wanted, TOLERANCE[wanted.dtype])


@pytest.mark.usefixtures("only_emulated")
@pytest.mark.parametrize("mode", ["default", "reproducible"])
def test_only_the_first_call_waits(mode, build, coords, box, frames, is_kept, request):
    if mode == "reproducible":
        request.getfixturevalue("reproducible")
    model = build()
    start = emulator.synchronisations()
    first = model.terms["nonbonded"].clusters(coords, box)
    warm = emulator.synchronisations()
    assert warm > start
    with NoValuesOnTheHost():
        for frame, cell in frames:
            model.energy_and_forces(frame, cell)
        model(frame.requires_grad_(), cell.requires_grad_()).backward()
    assert emulator.synchronisations() == warm
    assert not is_kept(model.terms["nonbonded"].clusters(frame, cell), first)


def test_the_device_rebuilds_the_list_as_atoms_move(build, coords, box, frames, is_kept):
    model, rebuilds = build(), []
    term = model.terms["nonbonded"]
    last = term.clusters(coords, box)
    for frame in frames:
        assert_results(model.energy_and_forces(*frame), build().energy_and_forces(*frame))
        previous, last = last, term.clusters(*frame)
        rebuilds.append(not is_kept(last, previous))
    assert rebuilds == REBUILDS


@pytest.mark.parametrize("atom", [0, -1])
@pytest.mark.parametrize(("share", "kept"), [(0.49, True), (0.51, False)])
def test_one_atom_that_moves_half_the_skin_ends_a_list(share, kept, atom, coords, box, is_kept):
    skin = 0.5  # wide, so that the move changes which pairs a new search finds
    previous = ops.cluster_list(coords, box, 0.3, skin)
    coords[atom, 1] += share * skin
    assert not is_kept(ops.cluster_list(coords, box, 0.3, skin), previous)
    assert is_kept(ops.cluster_list(coords, box, 0.3, skin, previous=previous), previous) == kept


@each_case()
def test_every_operator_can_be_captured(case, capture):
    arguments = case.arguments()
    wanted = sum(1 << case.schema_names.index(name) for name in real_names(arguments))
    expected = case.twin(wanted, **arguments)
    replay = capture(lambda: case.twin(wanted, **arguments))
    for _ in range(2):  # the second finds the sums of the first in memory
        assert_results(replay(), expected)


def test_a_padded_search_can_be_captured(coords, box, frames, capture):
    def search():
        return torch.ops.torchff.build_neighbor_list_cell_list(coords, box, CUTOFF, 3000)

    before, _ = search()
    replay = capture(search)
    coords.copy_(frames[-1][0])
    (pairs, count), (expected, expected_count) = replay(), search()
    assert 0 < count.item() == expected_count.item() < 3000
    assert torch.equal(pairs, expected)
    assert not torch.equal(pairs, before)


@each_precision
def test_replays_follow_atoms_and_box(dtype, build, coords, box, frames, capture):
    model, eager = build(dtype), build(dtype)
    coords, box = coords.to(dtype, copy=True), box.to(dtype, copy=True)
    model.energy_and_forces(coords, box)
    replay = capture(lambda: model.energy_and_forces(coords, box))
    for n, (frame, cell) in enumerate(frames):
        coords.copy_(frame * (1 + 0.002 * n))
        box.copy_(cell * (1 + 0.002 * n))
        assert_results(replay(), eager.energy_and_forces(coords, box))


@pytest.mark.usefixtures("reproducible")
def test_a_replay_has_the_bits_of_a_call(build, coords, box, frames, capture):
    model, eager = build(), build()
    for each in (model, eager):
        each.energy_and_forces(coords, box)
    replay = capture(lambda: model.energy_and_forces(coords, box))
    for frame, _ in frames[:4]:
        coords.copy_(frame)
        assert all(map(torch.equal, replay(), eager.energy_and_forces(coords, box)))


def test_a_term_hands_its_list_to_a_capture(build, coords, box, frames, capture, is_kept, backend):
    term = build().terms["nonbonded"]
    handed = term.clusters(coords, box)
    replay, rebuilds = capture(lambda: term.clusters(coords, box)), []
    for frame, _ in frames:
        previous = handed.clone()
        if backend == "cuda":  # an emulated replay, being a new capture, would take this list
            term.clusters(1.5 * coords, 1.5 * box)
        coords.copy_(frame)
        fresh = replay()
        assert is_kept(handed, fresh)
        rebuilds.append(not is_kept(fresh, previous))
    assert rebuilds == REBUILDS


@pytest.mark.filterwarnings("ignore:The CUDA Graph is empty")
def test_a_first_list_cannot_be_built_in_a_capture(build, coords, box, capture):
    with pytest.raises(ValueError, match="previous must be a list for these atoms while a CUDA"):
        capture(lambda: ops.cluster_list(coords, box, CUTOFF))
    model = build()
    term = model.terms["nonbonded"]
    with pytest.raises(RuntimeError, match="call the model once before the capture"):
        capture(lambda: term.energy_and_forces(coords, box))
    assert_results(model.energy_and_forces(coords, box), build().energy_and_forces(coords, box))
