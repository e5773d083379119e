"""The emulator runs right kernels rightly, and catches each kind of fault."""

import ctypes
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import emulator
from emulator.build import HERE, ROOT, build

VALUES = np.arange(256, dtype=np.float32) * 7 % 31


def in_runs(length, function):
    runs = VALUES.reshape(-1, length)
    return np.broadcast_to(function(runs), runs.shape).ravel()


# The right result, and the complaint about the flawed kernel.
SAMPLES = {
    "reverse_block": (in_runs(128, np.fliplr), "shared memory"),
    "reverse_warps": (in_runs(32, np.fliplr), "race in shared memory"),
    "reuse_scalar": (in_runs(128, lambda x: x[:, :1] + x[:, 1:2]), "race in shared memory"),
    "sum_block": (in_runs(128, lambda x: x.sum(1)[:, None]), "before it was written.* block 1 "),
    "scan_warps": (in_runs(32, lambda x: x.cumsum(1)), "divergent warp: .*exit.*shuffle"),
    "count_odd": (in_runs(32, lambda x: (x % 2).sum(1)[:, None]), "divergent warp: .*a ballot"),
    "shift": (np.append(VALUES[1:], 0), "read outside .* at byte 1024 of a tensor of 1024 bytes"),
    "short_output": (VALUES, "write outside device memory"),
    "host_pointer": (VALUES, "read outside device memory"),
    "host_access": (VALUES, "host write of device memory"),
}


@pytest.fixture(scope="module")
def run(backend):
    if backend == "cuda" or sys.platform != "linux" or not shutil.which("g++"):
        pytest.skip("the emulator needs Linux and g++, and does not use the GPU")
    folder = ROOT / "build" / "emulated_samples"
    assert build({"samples": [HERE / "samples.cu"]}, folder)
    function = ctypes.CDLL(str(folder / "samples.so")).run
    array = np.ctypeslib.ndpointer(np.float32)
    function.argtypes = [ctypes.c_char_p, ctypes.c_bool, array, array, ctypes.c_int64]
    function.restype = ctypes.c_char_p

    def run(name, flawed=False, values=VALUES):
        out = np.zeros_like(values)
        if error := function(name.encode(), flawed, values, out, len(values)):
            raise RuntimeError(error.decode())
        return out

    return run


@pytest.mark.parametrize("name", SAMPLES)
def test_the_flawed_kernel_is_caught_and_the_right_one_then_passes(run, name):
    expected, complaint = SAMPLES[name]
    for _ in range(3):  # in different orders
        with pytest.raises(RuntimeError, match=complaint):
            run(name, flawed=True)
        np.testing.assert_array_equal(run(name), expected)


def test_a_wrong_shuffle_lane_changes_the_result(run):
    expected = in_runs(8, lambda x: np.roll(x, -1, 1))
    np.testing.assert_array_equal(run("rotate_eights"), expected)
    assert (run("rotate_eights", flawed=True) != expected).all()


@pytest.mark.skipif(not shutil.which("addr2line"), reason="needs addr2line")
def test_a_fault_names_its_thread_kernel_and_line(run):
    with pytest.raises(RuntimeError, match=r"thread 127 in block 1 of .*shift.*\nsamples.cu:\d+"):
        run("shift", flawed=True)


def test_invalid_launches_are_refused(run):
    with pytest.raises(RuntimeError, match="invalid grid"):
        run("shift", values=VALUES[:5])
    with pytest.raises(RuntimeError, match="more than 4096 bytes of parameters"):
        run("take_too_much")


def test_the_order_of_atomics_varies(run, rng):
    values = rng.normal(size=1024).astype(np.float32)
    sums = [run("sum_grid", values=values)[0] for _ in range(10)]
    assert len(set(sums)) > 3
    np.testing.assert_allclose(sums, values.sum(), atol=1e-3)


def test_host_threads_may_launch_at_once(run):
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(run, ["reverse_block"] * 200))
    assert (np.array(results) == SAMPLES["reverse_block"][0]).all()


def test_synchronising_is_counted_and_fails_under_capture(run):
    before = emulator.synchronisations()
    with emulator.capturing():
        run("shift")
        assert emulator.synchronisations() == before
        with pytest.raises(RuntimeError, match="while the stream is capturing"):
            run("wait")
    run("wait")
    assert emulator.synchronisations() == before + 2
