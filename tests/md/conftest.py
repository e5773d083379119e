import pytest
from md.systems import Mixture


@pytest.fixture
def mixture():
    return Mixture()


@pytest.fixture
def only_cpu(backend):
    """A GPU's sums, and the steps at which it rebuilds a list, vary from run to run."""
    if backend != "cpu":
        pytest.skip("only the CPU promises the same bits")
