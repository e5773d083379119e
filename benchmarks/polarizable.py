"""AMOEBA water beside OpenMM's Reference platform, its only one for AMOEBA on a CPU, and up to
100,000 atoms.

Dipoles are mutual, to 1e-5 D, and each frame solves for them afresh. Frames are 2 fs apart, so
neighbor-list upkeep counts. All take turns, and each keeps its best round.
"""

from __future__ import annotations

import itertools
import time
from typing import Any

import numpy as np
import openmm
import torch
from common import (
    VILLIN_IN_WATER,
    describe_machine,
    openmm_calculator,
    seconds_per_frame,
    torchff_calculator,
)
from openmm import app

import torchff

WATER = app.PDBFile(str(VILLIN_IN_WATER.with_name("tip3p.pdb")))
EDGES = np.array(WATER.topology.getUnitCellDimensions()._value)
SETTINGS = {
    "nonbondedMethod": app.PME,
    "nonbondedCutoff": 0.7,
    "vdwCutoff": 0.9,
    "ewaldErrorTolerance": 7.5e-4,
    "polarization": "mutual",
    "mutualInducedTargetEpsilon": 1e-5,
    "rigidWater": False,
}
TILES = [(1, 1, 1), (1, 2, 2), (2, 2, 3), (2, 4, 5)]
FRAMES, ROUNDS = 20, 3


def water_system(tiles: tuple[int, int, int]) -> openmm.System:
    modeller = app.Modeller(WATER.topology, WATER.positions)
    for _ in range(np.prod(tiles) - 1):
        modeller.add(WATER.topology, WATER.positions)
    modeller.topology.setPeriodicBoxVectors(np.diag(EDGES * tiles))
    return app.ForceField("amoeba2018.xml").createSystem(modeller.topology, **SETTINGS)


def box_of(tiles: tuple[int, int, int], dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.tensor(np.diag(EDGES * tiles), dtype=dtype)


def run_dynamics(model: torchff.Model) -> tuple[list[torch.Tensor], float]:
    """Frames, and the seconds that a step of 2 fs takes."""
    start = torch.tensor(WATER.getPositions(asNumpy=True)._value, dtype=torch.float32)
    integrator = torchff.LangevinMiddle(300.0, 1.0, 0.002, inner_steps=4)
    simulation = torchff.Simulation(model, start, box_of(TILES[0]), integrator, seed=1)
    simulation.step(100)
    frames, began = [], time.perf_counter()
    for _ in range(FRAMES):
        simulation.step(1)
        frames.append(simulation.coords.float())
    return frames, (time.perf_counter() - began) / FRAMES


def race(system: openmm.System, frames: list[torch.Tensor]) -> None:
    reference = openmm.Platform.getPlatform("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(1e-3), reference)
    for force in system.getForces():  # the same mesh for both
        if isinstance(force, openmm.AmoebaMultipoleForce):
            force.setPMEParameters(*force.getPMEParametersInContext(context))
    racers: dict[str, tuple[Any, list[Any]]] = {
        "OpenMM": (openmm_calculator(context), [x.double().numpy() for x in frames[:2]])
    }
    for name in ("float32", "float64"):
        dtype = getattr(torch, name)
        model = torchff.from_openmm(system, dtype=dtype)
        calculator = torchff_calculator(model, box_of(TILES[0], dtype))
        racers[name] = calculator, [frame.to(dtype) for frame in frames]
    forces = [calculator(given[0]) for calculator, given in racers.values()]
    rounds = [[seconds_per_frame(*racer) for racer in racers.values()] for _ in range(ROUNDS)]
    best = np.min(rounds, axis=0)
    print(f"{'':10}{'ms':>9}{'speed':>8}{'difference':>12}")
    for name, seconds, own in zip(racers, best, forces, strict=True):
        error = np.linalg.norm(own - forces[0]) / np.linalg.norm(forces[0])
        print(f"{name:10}{1e3 * seconds:9.1f}{best[0] / seconds:7.1f}x{error:12.1e}", flush=True)


def print_growth(frames: list[torch.Tensor]) -> None:
    print(f"\n{'atoms':>10}{'ms':>9}{'µs/atom':>10}")
    for tiles in TILES:
        corners = torch.tensor(np.array(list(itertools.product(*map(range, tiles)))) * EDGES)
        tiled = [(corners[:, None] + frame).flatten(0, 1).float() for frame in frames[:6]]
        calculator = torchff_calculator(torchff.from_openmm(water_system(tiles)), box_of(tiles))
        seconds = min(seconds_per_frame(calculator, tiled) for _ in range(ROUNDS))
        atoms = len(tiled[0])
        print(f"{atoms:10,}{1e3 * seconds:9.1f}{1e6 * seconds / atoms:10.2f}", flush=True)


def main() -> None:
    system = water_system(TILES[0])
    frames, step = run_dynamics(torchff.from_openmm(system))
    print(f"AMOEBA water, {system.getNumParticles():,} atoms\n{describe_machine()}\n")
    race(system, frames)
    print(f"\nA step of 2 fs takes {1e3 * step:.1f} ms: {0.1728 / step:.1f} ns/day")
    print_growth(frames)


if __name__ == "__main__":
    main()
