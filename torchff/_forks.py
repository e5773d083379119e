"""Lets a forked process use threads.

GNU OpenMP's threads do not survive a fork, and the child waits for them for ever in its first
parallel loop. So they are sent home just before, and each process starts new ones when it has work.
"""

from __future__ import annotations

import ctypes
import functools
import os
from collections.abc import Callable

import torch

_SOFT = 1  # omp_pause_soft, which keeps the thread count


@functools.cache
def _pause() -> Callable[[int], int] | None:
    """That of the OpenMP which torch has loaded, unless it predates version 5."""
    return getattr(ctypes.CDLL(torch._C.__file__), "omp_pause_resource_all", None)


def _before() -> None:
    if pause := _pause():
        pause(_SOFT)


def _in_child() -> None:
    if not _pause():
        torch.set_num_threads(1)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_child=_in_child)
