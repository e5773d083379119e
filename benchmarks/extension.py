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
from common import describe_machine, seconds_per_frame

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
CUTOFF, CALLS, ROUNDS = 0.9, 3, 20


def compiled(folder: Path) -> torchff.extend.Extension:
    os.environ.update(TORCHFF_CACHE=str(folder), CCACHE_DISABLE="1")
    (folder / "buckingham.h").write_text(HEADER)
    for case in ("Compiled from an empty cache", "Found again"):
        start = time.perf_counter()
        extension = torchff.extend.load(
            folder / "buckingham.h", kind="pair", parameters=["A", "B", "C"]
        )
        print(f"{case} in {time.perf_counter() - start:.2f} s")
    return extension


def tasks(term: torchff.Term, box: torch.Tensor) -> dict[str, Callable[[torch.Tensor], object]]:
    def train(coords: torch.Tensor) -> None:
        term.energy_and_forces(coords, box, create_graph=True)[1].square().sum().backward()

    return {
        "energy and forces": lambda coords: term.energy_and_forces(coords, box),
        "parameters' gradients": lambda coords: term(coords, box).backward(),
        "a step of force matching": train,
    }


def race(extension: torchff.extend.Extension, dtype: torch.dtype) -> None:
    model, coords, box, _ = torchff.water_box(dtype=dtype)
    assert box is not None and model.masses is not None
    types = (model.masses < 2).long()
    own = tasks(extension.term(types, A=A, B=B, C=C6, cutoff=CUTOFF, dtype=dtype), box)
    built_in = tasks(torchff.TangToennies(types, C6, B, cutoff=CUTOFF, dtype=dtype), box)
    for name in own:
        rounds = [
            [seconds_per_frame(each[name], [coords] * CALLS) for each in (own, built_in)]
            for _ in range(ROUNDS)
        ]
        ours, theirs = (1e3 * min(column) for column in zip(*rounds, strict=True))
        print(
            f"{len(coords)} atoms, {dtype}, {name}: Buckingham {ours:.2f} ms,"
            f" Tang-Toennies {theirs:.2f} ms, ratio {ours / theirs:.2f}"
        )


def main() -> None:
    print(describe_machine())
    with tempfile.TemporaryDirectory() as folder:
        extension = compiled(Path(folder))
        for dtype in (torch.float32, torch.float64):
            race(extension, dtype)


if __name__ == "__main__":
    main()
