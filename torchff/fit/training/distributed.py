"""The processes that share a fit. Alone, a process is a team of one."""

from __future__ import annotations

import atexit
import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from ...io.jobs.stopping import Stopped
from ...ops import ConvergenceError

# What the other processes raise in sympathy. Any other error becomes a RuntimeError there.
_SHARED_ERRORS = (ConvergenceError, ValueError)


class Team:
    """All messages are CPU tensors sent by gloo: a gradient is small, wherever it was computed."""

    def __init__(self, distributed: bool = True) -> None:
        self.rank, self.size, self._group = 0, 1, None
        if distributed and _join():
            self.rank, self.size = dist.get_rank(), dist.get_world_size()
            if dist.get_backend() != "gloo":
                self._group = dist.new_group(backend="gloo")

    @property
    def writes(self) -> bool:
        return self.rank == 0

    def portion(self, pieces: Sequence[int], turn: int) -> Sequence[int]:
        """This process's part. `turn` deals single pieces to each process in turn."""
        place = (turn - self.rank) % self.size
        first, last = (-(-len(pieces) * each // self.size) for each in (place, place + 1))
        return pieces[first:last]

    def sum(self, values: np.ndarray) -> np.ndarray:
        if self.size == 1:
            return values
        total = torch.from_numpy(values.copy())
        dist.all_reduce(total, group=self._group)
        return total.numpy()

    def gather(self, value: Any) -> list[Any]:
        """Every process's value, sent as JSON, since torch's own way is pickle."""
        if self.size == 1:
            return [value]
        text = np.frombuffer(json.dumps(value).encode(), np.uint8)
        lengths = np.zeros(self.size, np.int64)
        lengths[self.rank] = len(text)
        ends = np.cumsum(self.sum(lengths))
        texts = np.zeros(ends[-1], np.uint8)
        texts[ends[self.rank] - len(text) : ends[self.rank]] = text
        return [json.loads(each.tobytes()) for each in np.split(self.sum(texts), ends[:-1])]

    @contextmanager
    def together(self) -> Iterator[None]:
        """A block that fails on all processes if it fails on one. It must send no message."""
        failure = None
        try:
            yield
        except Exception as error:
            failure = error
        if self.sum(np.array([int(failure is not None)]))[0] == 0:
            return
        reports = self.gather(None if failure is None else _describe(failure))
        # All must take the same path from here, so the gravest failure counts.
        rank = min(range(self.size), key=lambda each: _precedence(reports[each]))
        kind, detail = reports[rank]
        if failure is not None and reports[self.rank][0] == kind:
            raise failure
        if kind == Stopped.__name__:
            raise Stopped(detail)
        error_type = next((each for each in _SHARED_ERRORS if each.__name__ == kind), RuntimeError)
        raise error_type(f"process {rank} failed: {detail}")


def _describe(error: Exception) -> list[Any]:
    if isinstance(error, Stopped):
        return [Stopped.__name__, int(error.signal)]
    for kind in _SHARED_ERRORS:
        if isinstance(error, kind):
            return [kind.__name__, str(error)]
    return ["", f"{type(error).__name__}: {error}"]


def _precedence(report: list[Any] | None) -> int:
    return 2 if report is None else int(report[0] == ConvergenceError.__name__)


def _join() -> bool:
    """Whether there are others: in the caller's process group, or one that torchrun describes."""
    if dist.is_available() and dist.is_initialized():
        return True
    if "RANK" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        return False
    if not dist.is_available():
        raise ValueError("WORLD_SIZE asks for several processes, but torch.distributed is missing")
    dist.init_process_group("gloo")
    atexit.register(lambda: dist.is_initialized() and dist.destroy_process_group())
    return True
