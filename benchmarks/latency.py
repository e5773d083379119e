"""Times what a user waits for before any large sum: one force call on a small molecule, the
conversion of a system, and the command line's help."""

from __future__ import annotations

import subprocess
import sys
from collections.abc import Callable

import numpy as np
import openmm
import torch
from batches import conformers, dipeptide_system
from common import (
    OPENMM,
    best_times,
    describe_machine,
    openmm_calculator,
    openmm_context,
    racer,
    relative_error,
)
from protein import chosen_protein
from section import Figures, Options, Table, duration

import torchff

FRAMES, FORCE_ROUNDS, OTHER_ROUNDS = 200, 50, 3
TOLERANCE = 1e-4  # of the forces, in float32


def force_calls(options: Options) -> Table:
    """Each call gets another conformer than the last."""
    system = dipeptide_system()
    model = torchff.from_openmm(system, dtype=torch.float32)
    tensors = conformers(np.random.default_rng(0))[:FRAMES].unbind()
    frames = [each.double().numpy() for each in tensors]
    names = "Reference", "CPU"
    peers = {name: openmm_calculator(openmm_context(system, name)) for name in names}

    racers = {"torchff": racer(model.energy_and_forces, tensors)}
    racers |= {name: racer(each, frames) for name, each in peers.items()}
    best = best_times(racers, options.count(FORCE_ROUNDS))
    forces = model.energy_and_forces(tensors[0])[1].numpy()
    if not (error := relative_error(forces, peers["Reference"](frames[0]))) < TOLERANCE:
        raise RuntimeError(f"The forces differ from OpenMM's by {error:.0e}.")

    task = f"Energy and forces of alanine dipeptide, {len(forces)} atoms"
    fastest = min(names, key=best.__getitem__)
    return [
        {"": task, "Time": duration(best["torchff"])},
        {"": f"The same on OpenMM's faster platform, {fastest}", "Time": duration(best[fastest])},
    ]


def show_help(_: object) -> None:
    subprocess.run([sys.executable, "-m", "torchff", "--help"], check=True, capture_output=True)


def measure(options: Options) -> Figures:
    protein = chosen_protein(options)
    tasks: dict[str, Callable[[openmm.System], object]] = {
        f"`from_openmm` on {protein.name}": torchff.from_openmm,
        "`torchff --help`": show_help,
    }
    racers = {name: racer(task, [protein.system]) for name, task in tasks.items()}
    best = best_times(racers, options.count(OTHER_ROUNDS))
    table = force_calls(options) + [{"": name, "Time": duration(x)} for name, x in best.items()]
    return Figures([table], describe_machine(OPENMM))
