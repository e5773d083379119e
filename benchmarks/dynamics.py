"""Times Langevin steps of 2 fs beside OpenMM's CPU platform, with and without a barostat.

They take turns, and each keeps its best round.
"""

from __future__ import annotations

import copy
from collections.abc import Callable

import numpy as np
import openmm
import torch
from common import chosen_protein, describe_machine, openmm_context, seconds_per_frame

import torchff

STEPS, ROUNDS = 200, 3
INTEGRATOR = torchff.LangevinMiddle(300.0, 1.0, 0.002)


def racers(system: openmm.System, start: np.ndarray, npt: bool) -> list[Callable[[int], None]]:
    box = torch.tensor([vector._value for vector in system.getDefaultPeriodicBoxVectors()])
    simulation = torchff.Simulation(
        torchff.from_openmm(system), torch.tensor(start, dtype=torch.float32), box, INTEGRATOR, 1,
        barostat=torchff.MonteCarloBarostat(1.0) if npt else None,
    )  # fmt: skip
    simulation.minimize(max_iterations=50)
    system = copy.deepcopy(system)
    if npt:
        system.addForce(openmm.MonteCarloBarostat(1.0, 300.0))
    context = openmm_context(system)
    context.setPositions(simulation.coords.double().numpy())
    context.setVelocities(simulation.velocities.double().numpy())
    return [lambda steps: context.getIntegrator().step(steps), simulation.step]


def main() -> None:
    name, pdb, system = chosen_protein(__doc__)
    start = np.array(pdb.positions._value)
    print(f"{name}: {len(start):,} atoms, PME, 0.9 nm\n{describe_machine()}\n")
    print(f"{'':4}{'OpenMM, ms':>12}{'torchff, ms':>13}{'ns/day':>8}{'speed':>8}")
    for ensemble in ("NVT", "NPT"):
        both = racers(system, start, ensemble == "NPT")
        rounds = [[seconds_per_frame(step, [STEPS]) for step in both] for _ in range(ROUNDS)]
        theirs, ours = 1e3 * np.min(rounds, axis=0) / STEPS
        pace = 86_400 * INTEGRATOR.timestep / ours
        print(f"{ensemble:4}{theirs:12.2f}{ours:13.2f}{pace:8.1f}{theirs / ours:7.1f}x")


if __name__ == "__main__":
    main()
