import contextlib
import os

import emulator
import numpy as np
import pytest
import torch


def pytest_addoption(parser, pluginmanager):
    parser.addoption(
        "--device",
        default="cpu",
        help="the device that tensors are made on, or 'emulated' for CUDA kernels on the CPU",
    )
    parser.addoption(
        "--require-compilers", action="store_true", help="fail, not skip, without a cross compiler"
    )
    # Here, because other conftest.py files import torchff before pytest_configure runs.
    arguments = pluginmanager.get_plugin("pytestconfig").invocation_params.args
    if parser.parse_known_args(arguments).device == "emulated":
        emulator.activate()


def pytest_configure(config):
    config.addinivalue_line("markers", "large: too big for a slow, emulated device")
    config.addinivalue_line(
        "markers", "torchscript: needs torch.jit.script, which torch 2.16 lacks"
    )
    config.addinivalue_line("filterwarnings", "ignore:`torch.jit.*deprecated")
    device = config.getoption("--device")
    if device == "emulated":
        try:
            emulator.verify()
        except ImportError as error:
            raise pytest.UsageError(str(error)) from error
    elif device != "cpu":  # a default device, even the CPU, sends every torch call through Python
        torch.set_default_device(device)


def pytest_runtest_setup(item):
    if item.config.getoption("--device") == "emulated" and item.get_closest_marker("large"):
        pytest.skip("too big for the emulator")
    if item.get_closest_marker("torchscript") and not hasattr(torch.jit, "script"):
        pytest.skip("this torch has no TorchScript")


@pytest.fixture(scope="session")
def backend(pytestconfig):
    """Whose kernels run: "cpu", "cuda" or "emulated"."""
    return pytestconfig.getoption("--device").partition(":")[0]


def raise_late_errors(backend):
    if backend == "emulated":
        emulator.check()
    if backend in ("cuda", "emulated"):
        from torchff.ops import check_device

        check_device()


@pytest.fixture(autouse=True)
def no_late_errors(backend):
    """Otherwise a kernel's error would go unnoticed, or be raised in a later test."""
    yield
    raise_late_errors(backend)


@pytest.fixture(scope="session", autouse=True)
def term_cache(tmp_path_factory):
    """One for all tests and their subprocesses, apart from the user's own."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TORCHFF_CACHE", str(folder := tmp_path_factory.mktemp("term cache")))
        yield folder


@pytest.fixture(scope="module")
def quick_builds():
    """Halves the cost of compiling a term. Other tests compile theirs as a user would."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CXXFLAGS", f"{os.environ.get('CXXFLAGS', '')} -O1")
        patch.setenv("MAX_JOBS", "1")
        yield


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def refuses_value(backend):
    """`with refuses_value(match):` expects an error that depends on a tensor's values.

    CUDA kernels report those late, in another call or in `check_device`. Errors of shape, dtype or
    scalar arguments use `pytest.raises`: every device reports them alike.
    """

    @contextlib.contextmanager
    def refuses(match):
        with pytest.raises(ValueError, match=match) as raised:
            yield raised
            raise_late_errors(backend)

    return refuses
