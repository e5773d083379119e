"""Langevin steps of 2 fs beside OpenMM's CPU platform and GROMACS, in NVT and in NPT."""

from __future__ import annotations

import tempfile
from pathlib import Path

from common import OPENMM, TIMESTEP, best_times, describe_machine, instruction_sets, nonbonded_force
from gromacs import gromacs_steps
from processes import Racer
from protein import chosen_protein, openmm_steps, torchff_steps
from section import Figures, Options, Row, duration, rounded, times

STEPS, ROUNDS = 200, 3
OPENMM_STEPS = 50  # which hold as many of the barostat's trials for each step
PEERS = ("OpenMM", "GROMACS")


def row(name: str, ensemble: str, level: str, best: dict[tuple[str, str], float]) -> Row:
    ours = best[ensemble, level]
    cells = {"System": name, "Ensemble": ensemble, "Instructions": level}
    cells |= {"torchff": duration(ours), "ns/day": rounded(86.4 * TIMESTEP / ours)}
    for peer in PEERS:
        if theirs := best.get((ensemble, peer)):
            cells |= {peer: duration(theirs), f"Speed over {peer}": times(theirs / ours)}
    return cells


def measure(options: Options) -> Figures:
    name, _, system, coords = protein = chosen_protein(options)
    steps, few = options.count(STEPS, quick=10), options.count(OPENMM_STEPS, quick=2)
    racers: dict[tuple[str, str], Racer] = {}
    versions = [OPENMM]
    with instruction_sets("avx2") as levels, tempfile.TemporaryDirectory() as folder:
        racers["NVT", "OpenMM"], context = openmm_steps(system, coords, few)
        if options.gmx:
            alpha, *mesh = nonbonded_force(system).getPMEParametersInContext(context)
            racers["NVT", "GROMACS"], version = gromacs_steps(
                options.gmx, Path(folder), protein, alpha, mesh, steps
            )
            versions.append(version)
        for level, enter in levels.items():
            racers["NVT", level], _ = enter(torchff_steps, system, coords, steps)
        racers["NPT", next(iter(levels))], _ = torchff_steps(system, coords, steps, npt=True)
        racers["NPT", "OpenMM"], _ = openmm_steps(system, coords, few, npt=True)
        best = best_times(racers, options.count(ROUNDS))
    table = [row(name, ensemble, who, best) for ensemble, who in best if who not in PEERS]
    return Figures([table], describe_machine(*versions))
