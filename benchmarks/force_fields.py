"""Energy and forces for each kind of force field beside OpenMM's CPU platform."""

from __future__ import annotations

import numpy as np
import torch
from common import (
    OPENMM,
    Entrance,
    best_times,
    box_of,
    describe_machine,
    instruction_sets,
    openmm_context,
    openmm_forces,
    relative_error,
    successive_frames,
    take_turns,
    torchff_forces,
)
from force_field_cases import CASES, Case
from processes import Racer
from section import Figures, Options, Row, Table, duration, scientific, times

import torchff

FRAMES, ROUNDS, TURNS = 40, 5, 41
OPENMM_SECONDS = 1.0  # for a round. The slowest systems get fewer frames, and so fewer searches.
AMBER, LIKE_AMBER = "AMBER ff14SB", ["CHARMM36", "With NBFIX"]


class Race:
    def __init__(self, case: Case, levels: dict[str, Entrance], options: Options) -> None:
        system, start = case.system, torch.tensor(case.coords, dtype=torch.float32)
        integrator = torchff.LangevinMiddle(temperature=300.0, friction=1.0, timestep=0.001)
        model = torchff.from_openmm(system)
        simulation = torchff.Simulation(model, start, box_of(system), integrator, seed=1)
        simulation.minimize(max_iterations=50)  # a structure as it was built may have clashes
        frames = successive_frames(simulation, options.count(FRAMES, quick=2))

        context = openmm_context(system)
        trial, expected = openmm_forces(context, frames[:1])
        affordable = max(2, int(OPENMM_SECONDS / trial()))
        self.racers: dict[str, Racer] = {"OpenMM": openmm_forces(context, frames[:affordable])[0]}
        real = [not system.isVirtualSite(atom) for atom in range(len(start))]
        self.atoms, self.error = len(start), 0.0
        for level, enter in levels.items():
            self.racers[level], forces = enter(torchff_forces, system, frames)
            self.error = float(np.max([self.error, relative_error(forces[real], expected[real])]))

    def run(self, rounds: int) -> Row:
        (_, theirs), (_, ours), *narrower = best_times(self.racers, rounds).items()
        return {
            "Atoms": f"{self.atoms:,}",
            "OpenMM": duration(theirs),
            "torchff": duration(ours),
            "Speed": times(theirs / ours),
            **{f"With {level}": times(theirs / seconds) for level, seconds in narrower},
        }


def beside_amber(races: dict[str, Race], level: str, rounds: int) -> Row:
    """These times are close, so they take many short turns, and each turn gives a ratio."""
    turns = take_turns({kind: races[kind].racers[level] for kind in [AMBER, *LIKE_AMBER]}, rounds)
    ratios = {kind: times(float(np.median(turns[kind] / turns[AMBER]))) for kind in LIKE_AMBER}
    return {"Time over AMBER's": level, **ratios}


def measure(options: Options) -> Figures:
    races: dict[str, Race] = {}
    speeds: Table = []
    with instruction_sets("avx2") as levels:
        for kind, system, build in CASES[: options.count(len(CASES), quick=3)]:
            races[kind] = Race(build(), levels, options)
            speeds.append({"Kind": kind, "System": system} | races[kind].run(options.count(ROUNDS)))
        close = [beside_amber(races, level, options.count(TURNS)) for level in levels]
    error = scientific(np.max([race.error for race in races.values()]))
    errors = [{"Forces": "The largest difference from OpenMM's, in any row", "Relative RMS": error}]
    return Figures([speeds, close, errors], describe_machine(OPENMM))
