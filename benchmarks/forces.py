"""Energy and forces beside OpenMM's CPU platform, in both precisions and each instruction set."""

from __future__ import annotations

import copy

import numpy as np
import openmm
import torch
from common import (
    OPENMM,
    best_times,
    describe_machine,
    instruction_sets,
    nonbonded_force,
    openmm_calculator,
    openmm_context,
    openmm_forces,
    relative_error,
    torchff_forces,
)
from protein import chosen_protein
from section import Figures, Options, duration, scientific, span, times

ROUNDS = 3
PRECISIONS = {"float32": torch.float32, "float64": torch.float64}
PEER = ("OpenMM", "float32")


def converged_forces(system: openmm.System, frame: np.ndarray) -> np.ndarray:
    system = copy.deepcopy(system)
    nonbonded_force(system).setEwaldErrorTolerance(1e-6)
    return openmm_calculator(openmm_context(system, "Reference"))(frame)


def measure(options: Options) -> Figures:
    name, _, system, _ = protein = chosen_protein(options)
    frames = protein.frames(options)
    entrants = {PEER: openmm_forces(openmm_context(system), frames)}
    with instruction_sets("avx2", "sse2") as levels:
        for level, enter in levels.items():
            for precision, dtype in PRECISIONS.items():
                entrants[level, precision] = enter(torchff_forces, system, frames, dtype)
        best = best_times({key: each[0] for key, each in entrants.items()}, options.count(ROUNDS))

    def cell(seconds: float) -> str:
        return f"{duration(seconds)}, {times(best[PEER] / seconds)}"

    speeds = [
        {"System": name, "Instructions": level, "OpenMM": duration(best[PEER])}
        | {precision: cell(best[level, precision]) for precision in PRECISIONS}
        for level in levels
    ]
    exact = converged_forces(system, frames[0])
    theirs, *ours = (relative_error(forces, exact) for _, forces in entrants.values())
    errors = {
        "Force error": name,
        "OpenMM": scientific(theirs),
        "torchff": span(map(scientific, sorted(ours))),
    }
    return Figures([speeds, [errors]], describe_machine(OPENMM))
