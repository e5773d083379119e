"""Python threads that share a model or a layer, each at its own coordinates and box."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from soundness.children import PATIENCE
from soundness.workloads import GEOMETRIES, JOBS, assert_same, new_job
from thread_counts import kernel_threads
from torch.autograd import forward_ad

import torchff
from torchff import ml


@pytest.fixture(autouse=True)
def frequent_switches(backend):
    if backend != "cpu":
        pytest.skip("the jobs read their results on the host")
    before = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    with kernel_threads(1):
        yield
    sys.setswitchinterval(before)


@pytest.fixture(scope="module", params=JOBS)
def name_and_results(request):
    """Of a job that no other thread has seen."""
    with kernel_threads(1):
        job = new_job(request.param)
        return request.param, [job(geometry) for geometry in GEOMETRIES]


def together(work):
    """Calls `work(geometry, pause)` on a thread for each. A pause lasts until all reach it."""
    barrier = threading.Barrier(len(GEOMETRIES), timeout=PATIENCE)

    def run(geometry):
        try:
            barrier.wait()
            return work(geometry, barrier.wait)
        except threading.BrokenBarrierError:  # the thread that broke it has the reason
            return None
        except BaseException:
            barrier.abort()
            raise

    with ThreadPoolExecutor(len(GEOMETRIES)) as pool:
        return list(pool.map(run, GEOMETRIES))


def test_threads_share_a_job(name_and_results):
    """They meet in its first call. In the second, each takes the geometry of another."""
    name, expected = name_and_results
    job = new_job(name)
    found = together(lambda own, pause: [job(GEOMETRIES[own - turn], pause) for turn in (0, 1)])
    for own, turns in enumerate(found):
        for turn, results in enumerate(turns):
            assert_same(results, expected[own - turn])


def test_forward_mode_in_another_thread_changes_nothing(name_and_results):
    """PyTorch keeps the level of forward mode for the whole process."""
    name, expected = name_and_results
    job = new_job(name)
    with ThreadPoolExecutor(1) as pool, forward_ad.dual_level():
        assert_same(pool.submit(job, 0).result(), expected[0])


@pytest.mark.parametrize("name", ["pme", "dynamics"])
def test_each_thread_has_threads_of_its_own(name):
    job = new_job(name)
    expected = [job(geometry) for geometry in GEOMETRIES]
    with kernel_threads(2):
        for found, own in zip(together(job), expected, strict=True):
            assert_same(found, own)


def test_gradients_of_shared_parameters_add_up():
    model, coords, box, _ = torchff.water_box(1, dtype=torch.float64)
    parameters = list(model.requires_grad_().parameters())

    def energy(geometry):
        return model(coords * (1 + geometry / 10), box * (1 + geometry / 10))

    def train(geometry, pause):
        loss = energy(geometry)
        pause()
        loss.backward()

    expected = torch.autograd.grad(sum(map(energy, GEOMETRIES)), parameters)
    together(train)
    assert_same([each.grad.numpy() for each in parameters], [each.numpy() for each in expected])


def test_equilibration_still_refuses_its_own_tangents():
    coords, values = torch.eye(3), torch.ones(3)
    with forward_ad.dual_level(), pytest.raises(NotImplementedError, match="forward mode"):
        ml.ChargeEquilibration()(coords, None, forward_ad.make_dual(values, values), 1e3 * values)
