"""Processes that are forked after the parent has run kernels on several threads."""

import pytest
import torch
from soundness.children import PATIENCE, in_child, needs_fork
from soundness.workloads import GEOMETRIES, JOBS, assert_same, new_job
from thread_counts import kernel_threads
from torch.utils.data import DataLoader

import torchff

pytestmark = [needs_fork, pytest.mark.filterwarnings("ignore:This DataLoader will create")]


@pytest.fixture(scope="module")
def jobs(backend):
    if backend != "cpu":
        pytest.skip("CUDA does not survive a fork")
    with kernel_threads(2):
        jobs = [new_job(name) for name in JOBS]
        yield jobs, [[job(geometry) for geometry in GEOMETRIES[:2]] for job in jobs]


def test_dataloader_workers(jobs):
    jobs, expected = jobs
    items = [(index, geometry) for index in range(len(jobs)) for geometry in GEOMETRIES[:2]]
    loader = DataLoader(
        items,
        batch_size=None,
        collate_fn=lambda item: jobs[item[0]](item[1]),
        num_workers=2,
        multiprocessing_context="fork",
        timeout=PATIENCE,
    )
    for (index, geometry), found in zip(items, loader, strict=True):
        assert_same(found, expected[index][geometry])


def test_a_plain_fork_keeps_its_threads(jobs):
    """Unlike a DataLoader, multiprocessing does not set one thread in the child."""
    jobs, expected = jobs
    jobs[0](1)
    threads, found = in_child(lambda: (torch.get_num_threads(), [job(0) for job in jobs]))
    assert threads == 2
    for own, by_geometry in zip(found, expected, strict=True):
        assert_same(own, by_geometry[0])
    assert torch.get_num_threads() == 2
    assert_same(jobs[0](0), expected[0][0])


def test_a_child_continues_a_simulation_bit_for_bit(jobs):
    model, coords, box, _ = torchff.water_box(1, rigid=True)
    simulation = torchff.Simulation(model, coords, box, torchff.LangevinMiddle(300, 1, 0.002), 1)

    def advance():
        simulation.step(10)
        return simulation.coords.numpy().copy()

    before = advance()
    in_the_child = in_child(advance)
    assert (in_the_child != before).any()
    assert (in_the_child == advance()).all()


def test_without_the_means_to_pause_openmp_a_child_has_one_thread(jobs, monkeypatch):
    jobs, expected = jobs
    monkeypatch.setattr(torchff._forks, "_pause", lambda: None)
    jobs[0](1)
    threads, found = in_child(lambda: (torch.get_num_threads(), jobs[0](0)))
    assert threads == 1
    assert_same(found, expected[0][0])
