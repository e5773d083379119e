"""Time and memory for each atom of water, at a hundred thousand atoms and at a million.

Each size has a process of its own. Molecules drift from frame to frame, so the time includes
neighbor searches. Memory is the growth of the process's peak, from before the model is built.
"""

from __future__ import annotations

import contextlib
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import openmm
import torch
from common import (
    Calculator,
    best_times,
    describe_machine,
    openmm_calculator,
    openmm_context,
    peak_bytes,
    racer,
    torchff_calculator,
)
from processes import Process, Racer
from section import Figures, Options, rounded, times

import torchff

HUNDRED_THOUSAND, MILLION = (5, 5, 6), (11, 12, 12)  # tiles of 648 atoms each
DRIFT = 0.004  # nm in a frame: about what the fastest atom moves in a 2 fs step
FRAMES, ROUNDS = 24, 2
ATOMS_IN_A_ROUND = 300_000  # a smaller system runs its frames again, so that no round is brief

Tiles = tuple[int, int, int]
Engine = Callable[[torchff.MolecularSystem], Calculator]


class Cost(NamedTuple):
    atoms: int
    microseconds: float  # for each atom, as are the bytes
    bytes: float


def with_torchff(water: torchff.MolecularSystem) -> Calculator:
    assert water.box is not None
    return torchff_calculator(water.model, water.box)


def with_openmm(water: torchff.MolecularSystem) -> Calculator:
    """The same nonbonded force, which is nearly all of the work."""
    assert water.box is not None
    term = water.model.get_submodule("terms.nonbonded")
    system, force = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*water.box.tolist())
    force.setNonbondedMethod(force.PME)
    force.setCutoffDistance(term.cutoff)
    columns = (term.get_parameter(name).tolist() for name in ("charges", "sigma", "epsilon"))
    for parameters in zip(*columns, strict=True):
        system.addParticle(1.0)
        force.addParticle(*parameters)
    for pair in term.get_buffer("exclusions").numpy():
        force.addException(*pair.tolist(), 0.0, 1.0, 0.0)
    system.addForce(force)
    calculator = openmm_calculator(openmm_context(system))
    return lambda frame: calculator(frame.double().numpy())


def drifting(calculator: Calculator, coords: torch.Tensor) -> Calculator:
    """Takes a frame's number in place of the frame, so that no trajectory is held in memory."""
    directions = torch.randn(len(coords) // 3, 3, generator=torch.manual_seed(1))
    step = DRIFT * torch.nn.functional.normalize(directions).repeat_interleave(3, 0)
    return lambda number: calculator(torch.add(coords, step, alpha=number))


def prepare(engine: Engine, tiles: Tiles, options: Options) -> tuple[Racer, tuple[int, int]]:
    """A racer, its atoms and its memory, which is taken after the same work at every size."""
    small = torchff.water_box(1)
    drifting(engine(small), small.coords)(0)  # brings the libraries' own code into memory
    before = peak_bytes()
    water = torchff.water_box(tiles)
    calculator, frames = drifting(engine(water), water.coords), options.count(FRAMES, quick=2)
    for number in (frames, *range(frames)):
        calculator(number)
    atoms = len(water.coords)
    passes = options.count(math.ceil(ATOMS_IN_A_ROUND / atoms))
    return racer(calculator, [*range(frames)] * passes), (atoms, peak_bytes() - before)


def costs(entrants: Sequence[tuple[Engine, Tiles]], options: Options) -> list[Cost]:
    with contextlib.ExitStack() as stack:
        ready = [stack.enter_context(Process()).enter(prepare, *each, options) for each in entrants]
        best = best_times(dict(enumerate(each[0] for each in ready)), options.count(ROUNDS))
    return [
        Cost(atoms, 1e6 * best[place] / atoms, memory / atoms)
        for place, (_, (atoms, memory)) in enumerate(ready)
    ]


def cells(cost: Cost) -> dict[str, str]:
    return {
        "Atoms": f"{cost.atoms:,}",
        "µs an atom": rounded(cost.microseconds),
        "Bytes an atom": f"{cost.bytes:,.0f}",
    }


def measure(options: Options) -> Figures:
    sizes = [(1, 1, 2), (2, 2, 2)] if options.quick else [HUNDRED_THOUSAND, MILLION]
    small, large = costs([(with_torchff, tiles) for tiles in sizes], options)
    growth = {"Time an atom, over the first": times(large.microseconds / small.microseconds)}
    return Figures([[cells(small), cells(large) | growth]], describe_machine())
