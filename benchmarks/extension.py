"""Compiles a Buckingham term from an empty cache, and times it beside the built-in Tang-Toennies.

Both act among the atoms of a box of water, with the same cutoff and the same list.
"""

from __future__ import annotations

import os
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import torch
from common import best_times, describe_machine, racer
from section import Figures, Options, Table, duration, times

import torchff
import torchff.extend

HEADER = """
template <class N>
TORCHFF_INLINE N energy(N r, N A, N B, N C) {
  return A * exp(-B * r) - C / pow(r, 6);
}
"""
A, B = [[3e5, 2e3], [2e3, 4e2]], [[38.0, 36.0], [36.0, 35.0]]
C6 = [[2.6e-3, 4e-4], [4e-4, 1e-4]]
CUTOFF, CALLS, ROUNDS = 0.9, 3, 10


def compiled(folder: Path) -> tuple[torchff.extend.Extension, Table]:
    os.environ.update(TORCHFF_CACHE=str(folder), CCACHE_DISABLE="1")
    (folder / "buckingham.h").write_text(HEADER)
    loads = []
    for case in ("Compiled from an empty cache", "Found again"):
        start = time.perf_counter()
        extension = torchff.extend.load(
            folder / "buckingham.h", kind="pair", parameters=["A", "B", "C"]
        )
        loads.append({"`load`": case, "Time": duration(time.perf_counter() - start)})
    return extension, loads


def tasks(term: torchff.Term, box: torch.Tensor) -> dict[str, Callable[[torch.Tensor], object]]:
    def train(coords: torch.Tensor) -> None:
        term.energy_and_forces(coords, box, create_graph=True)[1].square().sum().backward()

    return {
        "Energy and forces": lambda coords: term.energy_and_forces(coords, box),
        "Parameters' gradients": lambda coords: term(coords, box).backward(),
        "A step of force matching": train,
    }


def race(extension: torchff.extend.Extension, precision: str, rounds: int) -> Table:
    dtype = getattr(torch, precision)
    model, coords, box, _ = torchff.water_box(dtype=dtype)
    assert box is not None and model.masses is not None
    types = (model.masses < 2).long()
    own = tasks(extension.term(types, A=A, B=B, C=C6, cutoff=CUTOFF, dtype=dtype), box)
    built_in = tasks(torchff.TangToennies(types, C6, B, cutoff=CUTOFF, dtype=dtype), box)
    table = []
    for task in own:
        terms = {"Buckingham": own, "Tang-Toennies": built_in}
        racers = {name: racer(each[task], [coords] * CALLS) for name, each in terms.items()}
        best = best_times(racers, rounds)
        table.append(
            {f"Water, {len(coords):,} atoms": task, "Precision": precision}
            | {name: duration(seconds) for name, seconds in best.items()}
            | {"Ratio": times(best["Buckingham"] / best["Tang-Toennies"])}
        )
    return table


def measure(options: Options) -> Figures:
    with tempfile.TemporaryDirectory() as folder:
        extension, loads = compiled(Path(folder))
        rounds = options.count(ROUNDS)
        table = race(extension, "float32", rounds) + race(extension, "float64", rounds)
    return Figures([table, loads], describe_machine())
