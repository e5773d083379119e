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
CUTOFF, TOLERANCE = 0.7, 7.5e-4
SETTINGS = {
    "nonbondedMethod": app.PME,
    "nonbondedCutoff": CUTOFF,
    "vdwCutoff": 0.9,
    "ewaldErrorTolerance": TOLERANCE,
    "polarization": "mutual",
    "mutualInducedTargetEpsilon": 1e-5,
    "rigidWater": False,
}
TILES = [(1, 1, 1), (1, 2, 2), (2, 2, 3), (2, 4, 5)]
FRAMES, ROUNDS = 20, 3


def tiled_model(model: torchff.Model, tiles: tuple[int, int, int]) -> torchff.Model:
    """From the small one, since OpenMM takes quadratic time to set up AMOEBA."""
    copies = int(np.prod(tiles))
    terms: dict[str, Any] = dict(torchff.concatenate([model] * copies).model.terms)
    small: Any = model.terms["vdw"]
    by_atom = {
        name: getattr(terms["vdw"], name) for name in ("parents", "reductions", "exclusions")
    }
    names = "sigma", "epsilon", "cutoff", "switch_distance", "dispersion_correction"
    shared = {name: getattr(small, name) for name in names}
    terms["vdw"] = torchff.AmoebaVdw(small.atom_types.repeat(copies), **by_atom, **shared)
    terms["multipoles"].electrostatics = torchff.PME.for_multipoles(
        box_of(tiles), CUTOFF, TOLERANCE
    )
    return torchff.Model(terms)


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


def print_growth(model: torchff.Model, frames: list[torch.Tensor]) -> None:
    print(f"\n{'atoms':>10}{'ms':>9}{'µs/atom':>10}{'kJ/mol/atom':>13}")
    for tiles in TILES:
        corners = torch.tensor(np.array(list(itertools.product(*map(range, tiles)))) * EDGES)
        tiled = [(corners[:, None] + frame).flatten(0, 1).float() for frame in frames[:6]]
        large = tiled_model(model, tiles)
        calculator = torchff_calculator(large, box_of(tiles))
        seconds = min(seconds_per_frame(calculator, tiled) for _ in range(ROUNDS))
        atoms, energy = len(tiled[0]), large.energy_and_forces(tiled[0], box_of(tiles))[0]
        each = f"{1e6 * seconds / atoms:10.2f}{energy / atoms:13.3f}"
        print(f"{atoms:10,}{1e3 * seconds:9.1f}{each}", flush=True)


def print_cmm(frames: list[torch.Tensor]) -> None:
    box = box_of(TILES[0])
    calculator = torchff_calculator(torchff.cmm_water(len(frames[0]) // 3, box), box)
    seconds = min(seconds_per_frame(calculator, frames[:6]) for _ in range(ROUNDS))
    print(f"CMM water, with its cutoff of 0.9 nm, takes {1e3 * seconds:.0f} ms a frame")


def print_conservation(model: torchff.Model, start: torch.Tensor) -> None:
    """Over 5 ps of NVE, after 2 ps with a thermostat."""
    box = box_of(TILES[0])
    warm = torchff.LangevinMiddle(300.0, 10.0, 0.002, inner_steps=4)
    before = torchff.Simulation(model, start, box, warm, seed=1)
    before.step(1000)
    integrator = torchff.VelocityVerlet(0.001, inner_steps=4)
    simulation = torchff.Simulation(model, before.coords, box, integrator)
    simulation.set_velocities(before.velocities)
    energies = []
    for _ in range(500):
        simulation.step(10)
        kinetic = float(simulation.kinetic_energy)
        energies.append([kinetic, kinetic + float(simulation.potential_energy)])
    kinetic_spread, total_spread = np.std(energies, axis=0)
    slope = np.polyfit(0.01 * np.arange(len(energies)), np.array(energies)[:, 1], 1)[0]
    print(
        f"\nIn NVE the total energy varies by {total_spread:.2f} kJ/mol and the kinetic by"
        f" {kinetic_spread:.0f}. The drift is {slope:.2f} kJ/mol/ps"
    )


def main() -> None:
    system = app.ForceField("amoeba2018.xml").createSystem(WATER.topology, **SETTINGS)
    model = torchff.from_openmm(system)
    frames, step = run_dynamics(model)
    print(f"AMOEBA water, {system.getNumParticles():,} atoms\n{describe_machine()}\n")
    race(system, frames)
    print(f"\nA step of 2 fs takes {1e3 * step:.1f} ms: {0.1728 / step:.1f} ns/day")
    print_cmm(frames)
    print_growth(model, frames)
    print_conservation(model, frames[-1])


if __name__ == "__main__":
    main()
