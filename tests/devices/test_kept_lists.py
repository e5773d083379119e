"""Which list a term passes on, with a stand-in for the CUDA operator and for graph capture."""

import contextlib
import copy
import pickle
import weakref

import pytest
import torch

import torchff
from torchff import ops
from torchff.terms import lists


@pytest.fixture
def term():
    return torchff.Slater([0, 0], [[1.0]], [[1.0]], cutoff=1.0, dtype=torch.float32)


@pytest.fixture
def call(monkeypatch):
    """`call(term)` gives the list that the operator got and the one that the term returned."""
    given = []

    def cluster_list(coords, box, cutoff, skin, exclusions, previous, leading, offsets):
        given.append(previous)
        return torch.zeros(4, dtype=torch.uint8) if previous is None else previous + 1

    def call(term):
        fresh = term.clusters(term.A.new_zeros(2, 3), None)
        return given.pop(), fresh

    monkeypatch.setattr(ops, "cluster_list", cluster_list)
    return call


@pytest.fixture
def capture(monkeypatch):
    @contextlib.contextmanager
    def capture():
        with monkeypatch.context() as patch:
            patch.setattr(lists, "is_capturing", lambda coords: True)
            patch.setattr(lists, "current_stream", lambda coords: -1)
            yield

    return capture


def test_a_graph_writes_its_list_back_for_the_next_replay(term, call, capture):
    _, warm = call(term)
    with capture():
        for count in (1, 2):
            previous, fresh = call(term)
            assert previous is warm
            assert fresh is not warm
            assert warm.tolist() == fresh.tolist() == [count] * 4


def test_later_calls_and_captures_leave_a_graphs_list_alone(term, call, capture):
    _, first = call(term)
    with capture():
        call(term)
    previous, second = call(term)
    assert previous is None
    with capture():
        assert call(term)[0] is second
    assert first.tolist() == [1] * 4


def test_a_graphs_list_lives_as_long_as_the_term(term, call, capture):
    carried = weakref.ref(call(term)[1])
    with capture():
        call(term)
    call(term)
    call(term.double())
    assert carried() is not None


def test_a_capture_needs_a_call_before_it(term, call, capture):
    with capture(), pytest.raises(RuntimeError, match="call the model once before the capture"):
        call(term)
    call(term)
    with capture(), pytest.raises(RuntimeError, match="call the model once before the capture"):
        call(term.double())


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_a_copy_starts_with_no_list(clone, term, call, capture):
    call(term)
    with capture():
        call(term)
    call(term)
    with capture(), pytest.raises(RuntimeError, match="before the capture"):
        call(clone(term))


def test_only_a_real_move_drops_the_list(term, call):
    kept = weakref.ref(call(term)[1])
    term.to("cpu", torch.float32)
    assert kept() is not None
    term.to("meta")
    assert kept() is None


def test_each_stream_has_its_own_list(term, call, monkeypatch):
    latest = {}
    for stream in (1, 2, 1, 2):
        monkeypatch.setattr(lists, "current_stream", lambda coords, stream=stream: stream)
        previous, fresh = call(term)
        assert previous is latest.get(stream)
        latest[stream] = fresh
