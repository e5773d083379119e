"""AMOEBA water beside OpenMM's Reference platform, its only one for AMOEBA on a CPU, and up to
100,000 atoms.

Dipoles are mutual, to 1e-5 D, and each frame solves for them afresh. Frames are 2 fs apart, so
neighbor-list upkeep counts.
"""

from __future__ import annotations

import itertools
from typing import Any

import numpy as np
import openmm
import torch
from common import (
    OPENMM,
    TEMPERATURE,
    TIMESTEP,
    VILLIN_IN_WATER,
    best_times,
    describe_machine,
    openmm_context,
    openmm_forces,
    racer,
    relative_error,
    seconds_per_frame,
    successive_frames,
    take_turns,
    torchff_calculator,
    torchff_forces,
)
from openmm import app
from section import Figures, Options, Table, duration, rounded, scientific, span, times

import torchff
from torchff.md import BOLTZMANN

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
        tiled_box(tiles), CUTOFF, TOLERANCE
    )
    return torchff.Model(terms)


def tiled_box(tiles: tuple[int, int, int]) -> torch.Tensor:
    return torch.tensor(np.diag(EDGES * tiles), dtype=torch.float32)


def warmed(model: torchff.Model, friction: float, steps: int) -> torchff.Simulation:
    start = torch.tensor(WATER.getPositions(asNumpy=True)._value, dtype=torch.float32)
    integrator = torchff.LangevinMiddle(TEMPERATURE, friction, TIMESTEP, inner_steps=4)
    simulation = torchff.Simulation(model, start, tiled_box(TILES[0]), integrator, seed=1)
    simulation.step(steps)
    return simulation


def race(system: openmm.System, frames: list[np.ndarray], rounds: int) -> Table:
    context = openmm_context(system, "Reference")
    for force in system.getForces():  # the same mesh for both
        if isinstance(force, openmm.AmoebaMultipoleForce):
            force.setPMEParameters(*force.getPMEParametersInContext(context))
    entrants = {"OpenMM": openmm_forces(context, frames[:2])}
    for name in ("float32", "float64"):
        entrants[name] = torchff_forces(system, frames, getattr(torch, name))
    seconds = take_turns({name: each[0] for name, each in entrants.items()}, rounds)
    table = [{"": name, "Time": duration(own.min())} for name, own in seconds.items()]
    for row in table[1:]:
        speeds = np.sort(seconds["OpenMM"] / seconds[row[""]])
        error = relative_error(entrants[row[""]][1], entrants["OpenMM"][1])
        row["Speed, median of three"] = times(float(np.median(speeds)))
        row["Range"], row["Difference in the forces"] = span(map(times, speeds)), scientific(error)
    return table


def seconds_tiled(
    model: torchff.Model, tiles: tuple[int, int, int], frames: list[np.ndarray], rounds: int
) -> float:
    corners = np.array(list(itertools.product(*map(range, tiles)))) * EDGES
    tiled = [torch.tensor(corners[:, None] + frame).flatten(0, 1).float() for frame in frames[:6]]
    alone = racer(torchff_calculator(model, tiled_box(tiles)), tiled)
    return best_times({tiles: alone}, rounds)[tiles]


def growth(model: torchff.Model, frames: list[np.ndarray], options: Options) -> Table:
    row = {"Atoms, in float32": "µs an atom"}
    for tiles in TILES[: options.count(len(TILES), quick=2)]:
        atoms = len(frames[0]) * int(np.prod(tiles))
        seconds = seconds_tiled(tiled_model(model, tiles), tiles, frames, options.count(ROUNDS))
        row[f"{atoms:,}"] = rounded(1e6 * seconds / atoms)
    return [row]


def conservation(model: torchff.Model, options: Options) -> dict[str, str]:
    """Over 5 ps of NVE, after 2 ps with a thermostat."""
    before = warmed(model, 10.0, options.count(1000))
    integrator = torchff.VelocityVerlet(0.001, inner_steps=4)
    simulation = torchff.Simulation(model, before.coords, tiled_box(TILES[0]), integrator)
    simulation.set_velocities(before.velocities)
    energies = []
    for _ in range(options.count(500, quick=2)):
        simulation.step(10)
        kinetic = float(simulation.kinetic_energy)
        energies.append([kinetic, kinetic + float(simulation.potential_energy)])
    kinetic_spread, total_spread = np.std(energies, axis=0)
    slope = np.polyfit(0.01 * np.arange(len(energies)), np.array(energies)[:, 1], 1)[0]
    drift = 1e3 * slope / (BOLTZMANN * TEMPERATURE * simulation.coords.numel())
    return {
        "NVE: spread of the total energy": f"{rounded(total_spread, 2)} kJ/mol",
        "NVE: spread of the kinetic energy": f"{kinetic_spread:.0f} kJ/mol",
        "NVE: drift": f"{slope:.1f} kJ/mol/ps, or {drift:.2f} kT/ns for each degree of freedom",
    }


def measure(options: Options) -> Figures:
    system = app.ForceField("amoeba2018.xml").createSystem(WATER.topology, **SETTINGS)
    model, rounds = torchff.from_openmm(system), options.count(ROUNDS)
    simulation, count = warmed(model, 1.0, options.count(100)), options.count(FRAMES)
    frames = successive_frames(simulation, count)
    step = seconds_per_frame(simulation.step, [1] * count)
    cmm = torchff.cmm_water(len(frames[0]) // 3, tiled_box(TILES[0]))
    others = {
        "A step of 2 fs": f"{duration(step)}, or {rounded(86.4 * TIMESTEP / step, 2)} ns/day",
        "Energy and forces of CMM water": duration(seconds_tiled(cmm, TILES[0], frames, rounds)),
        **conservation(model, options),
    }
    rest = [{"": name, "In float32": value} for name, value in others.items()]
    tables = [race(system, frames, rounds), growth(model, frames, options), rest]
    return Figures(tables, describe_machine(OPENMM))
