"""Where the CUDA kernels promise less than the CPU's. Each conftest.py imports these fixtures."""

import contextlib

import pytest
import torch

from torchff import ops
from torchff.testing._derivatives import deterministic


@pytest.fixture
def reproducible(backend):
    """Equal inputs give equal bits. The CPU kernels must do that without being asked."""
    with contextlib.nullcontext() if backend == "cpu" else deterministic():
        yield


@pytest.fixture
def is_kept(backend):
    """`is_kept(refreshed, previous)`: whether a refresh did without a new search.

    A GPU returns a copy. Its pairs and their order tell, since they follow the atoms as they were
    at the search.
    """

    def is_kept(refreshed, previous):
        if backend == "cpu":
            return refreshed is previous
        return all(map(torch.equal, *map(ops.expand_cluster_list, (refreshed, previous))))

    return is_kept
