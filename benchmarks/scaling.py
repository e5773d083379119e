"""Time and memory for each atom, from ten thousand to a million atoms of water, beside OpenMM.

Each measurement has a process of its own. Molecules drift from frame to frame, so the time includes
neighbor searches. Memory is the growth of the process's peak, from before the model is built.
"""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import openmm
import torch
from common import (
    Calculator,
    describe_machine,
    openmm_calculator,
    openmm_context,
    peak_bytes,
    seconds_per_frame,
    torchff_calculator,
)

import torchff

TILES = [(2, 2, 4), (3, 4, 4), (5, 5, 6), (8, 8, 8), (11, 12, 12)]  # of 648 atoms each
DRIFT = 0.004  # nm in a frame: about what the fastest atom moves in a 2 fs step
FRAMES = 24
SECONDS = 5.0  # rounds are repeated for this long, and the best is kept

Engine = Callable[[torchff.MolecularSystem], Calculator]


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


def measure(engine: Engine, tiles: tuple[int, int, int]) -> tuple[int, float, float]:
    """Atoms, then microseconds and bytes for each of them."""
    small = torchff.water_box(1)
    drifting(engine(small), small.coords)(0)  # brings the libraries' own code into memory
    before = peak_bytes()
    water = torchff.water_box(tiles)
    calculator = drifting(engine(water), water.coords)
    calculator(FRAMES)
    rounds = [seconds_per_frame(calculator, range(FRAMES))]
    grown = peak_bytes() - before  # after the same work at every size
    while sum(rounds) * FRAMES < SECONDS:
        rounds.append(seconds_per_frame(calculator, range(FRAMES)))
    atoms = len(water.coords)
    return atoms, 1e6 * min(rounds) / atoms, grown / atoms


def main() -> None:
    print(f"TIP3P water, PME, 0.9 nm, float32\n{describe_machine()}\n")
    print(f"{'atoms':>10}{'µs/atom':>10}{'bytes/atom':>12}", end="")
    print(f"{'OpenMM µs/atom':>16}{'bytes/atom':>12}{'speed':>8}")
    ours = []
    for tiles in TILES:
        results = []
        for engine in (with_torchff, with_openmm):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                results.append(pool.submit(measure, engine, tiles).result())
        (atoms, time, memory), (_, peer_time, peer_memory) = results
        ours.append((time, memory))
        print(f"{atoms:10,}{time:10.3f}{memory:12.0f}", end="")
        print(f"{peer_time:16.3f}{peer_memory:12.0f}{peer_time / time:7.1f}x", flush=True)
    time_spread, memory_spread = np.max(ours, axis=0) / np.min(ours, axis=0)
    print(f"\nLargest over smallest: time {time_spread:.2f}, memory {memory_spread:.2f}")


if __name__ == "__main__":
    main()
