"""Runs work in a new process: for its own peak of memory, or for another instruction set.

This file must not import torchff, which chooses its instruction set as it is imported.
"""

from __future__ import annotations

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, TypeVar

Result = TypeVar("Result")
Racer = Callable[[], float]  # runs one round, and gives the seconds for one call or step

_kept: list[Racer] = []


def _keep(make: Callable[..., tuple[Racer, Result]], *arguments: Any) -> tuple[int, Result]:
    racer, result = make(*arguments)
    _kept.append(racer)
    return len(_kept) - 1, result


def _race(place: int) -> float:
    return _kept[place]()


class Process(ProcessPoolExecutor):
    def __init__(self, simd: str | None = None) -> None:
        choose = partial(os.putenv, "TORCHFF_SIMD", simd) if simd else None
        super().__init__(1, multiprocessing.get_context("spawn"), choose)

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return self.submit(function, *arguments).result()

    def enter(
        self, make: Callable[..., tuple[Racer, Result]], *arguments: Any
    ) -> tuple[Racer, Result]:
        """Like `make(*arguments)`, but the racer stays there, and takes its turns from here."""
        place, result = self.run(_keep, make, *arguments)
        return partial(self.run, _race, place), result


def in_new_process(function: Callable[..., Result], *arguments: Any) -> Result:
    with Process() as process:
        return process.run(function, *arguments)
