import numpy as np
import pytest
import torch


def pytest_addoption(parser):
    parser.addoption("--device", default="cpu", help="the device that tensors are made on")


def pytest_configure(config):
    config.addinivalue_line("markers", "large: too big for a slow, emulated device")
    device = config.getoption("--device")
    # A default device, even the CPU, sends every torch call through Python.
    if device != "cpu":
        torch.set_default_device(device)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def refuses_value():
    """`with refuses_value(match):` expects an error that depends on a tensor's values.

    Errors of shape, dtype or scalar arguments use `pytest.raises`: every device reports them alike.
    """

    def refuses(match):
        return pytest.raises(ValueError, match=match)

    return refuses
