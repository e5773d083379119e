import contextlib

import pytest
import torch
from ops.modes import is_kept, reproducible  # noqa: F401


@pytest.fixture
def threads():
    """`with threads(count):` sets the size of torch's pool, whatever the processor has."""

    @contextlib.contextmanager
    def using(count):
        before = torch.get_num_threads()
        torch.set_num_threads(count)
        try:
            yield
        finally:
            torch.set_num_threads(before)

    return using
