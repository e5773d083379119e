"""Times energy and forces beside OpenMM's CPU platform, on successive frames of a simulation.

Neighbor-list upkeep counts for both. They take turns, and each keeps its best round.
"""

from __future__ import annotations

import copy

import numpy as np
import openmm
import torch
from common import (
    chosen_protein,
    describe_machine,
    openmm_calculator,
    openmm_context,
    seconds_per_frame,
    torchff_calculator,
)

import torchff

FRAMES, ROUNDS = 40, 5


def simulate(context: openmm.Context, start: object) -> list[np.ndarray]:
    """Frames 2 fs apart, rounded to float32 so that both programs get the same input."""
    context.setPositions(start)
    context.applyConstraints(1e-6)
    context.setVelocitiesToTemperature(300.0, 1)
    frames = []
    for _ in range(FRAMES):
        context.getIntegrator().step(1)
        positions = context.getState(positions=True).getPositions(asNumpy=True)._value
        frames.append(positions.astype(np.float32).astype(np.float64))
    return frames


def converged_forces(system: openmm.System, frame: np.ndarray) -> np.ndarray:
    system = copy.deepcopy(system)
    for force in system.getForces():
        if isinstance(force, openmm.NonbondedForce):
            force.setEwaldErrorTolerance(1e-6)
    reference = openmm.Platform.getPlatform("Reference")
    context = openmm.Context(system, openmm.VerletIntegrator(0.001), reference)
    return openmm_calculator(context)(frame)


def main() -> None:
    structure, pdb, system = chosen_protein(__doc__)
    context = openmm_context(system)
    frames = simulate(context, pdb.positions)
    exact = converged_forces(system, frames[-1])
    box = torch.tensor([vector._value for vector in system.getDefaultPeriodicBoxVectors()])

    racers: dict[str, tuple] = {"OpenMM": (openmm_calculator(context), frames)}
    for name, dtype in (("torchff float32", torch.float32), ("torchff float64", torch.float64)):
        calculator = torchff_calculator(torchff.from_openmm(system, dtype=dtype), box.to(dtype))
        racers[name] = calculator, [torch.tensor(frame, dtype=dtype) for frame in frames]
    rounds = [[seconds_per_frame(*racer) for racer in racers.values()] for _ in range(ROUNDS)]
    best = np.min(rounds, axis=0)

    print(f"{structure}: {len(exact):,} atoms, PME, 0.9 nm\n{describe_machine()}\n")
    print(f"{'':16}{'ms':>8}{'speed':>8}{'force error':>13}")
    for (name, (calculator, own_frames)), seconds in zip(racers.items(), best, strict=True):
        error = np.linalg.norm(calculator(own_frames[-1]) - exact) / np.linalg.norm(exact)
        print(f"{name:16}{seconds * 1e3:8.2f}{best[0] / seconds:7.1f}x{error:13.1e}")


if __name__ == "__main__":
    main()
