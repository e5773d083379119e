"""Makes real writes stop short and then fail, as they do on a full disk."""

from contextlib import contextmanager

import pytest


@contextmanager
def size_limit(size):
    """No file can grow beyond `size` bytes. Python ignores the signal that goes with the error."""
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
