import pytest
from ops.modes import is_kept, reproducible  # noqa: F401
from thread_counts import kernel_threads


@pytest.fixture
def threads():
    """`with threads(count):` sets the size of torch's pool, whatever the processor has."""
    return kernel_threads
