"""Times energy and forces for each kind of force field beside OpenMM's CPU platform.

The frames are 2 fs apart, so neighbor-list upkeep counts. All take turns, and each keeps its best
round. Given files, it times those instead: each a serialised System, with a serialised State of the
same name and the suffix .state beside it.
"""

from __future__ import annotations

import argparse
from pathlib import Path

import numpy as np
import openmm
import torch
from common import (
    describe_machine,
    openmm_calculator,
    openmm_context,
    seconds_per_frame,
    torchff_calculator,
)
from force_field_cases import CASES, Case

import torchff

FRAMES, ROUNDS, TURNS = 40, 5, 41
OPENMM_SECONDS = 1.0  # for a round. The slowest systems get fewer frames, and so fewer searches.


class Race:
    def __init__(self, case: Case) -> None:
        model = torchff.from_openmm(case.system)
        vectors = [vector._value for vector in case.system.getDefaultPeriodicBoxVectors()]
        box = torch.tensor(vectors) if case.system.usesPeriodicBoundaryConditions() else None
        integrator = torchff.LangevinMiddle(temperature=300.0, friction=1.0, timestep=0.001)
        start = torch.tensor(case.coords, dtype=torch.float32)
        simulation = torchff.Simulation(model, start, box, integrator, seed=1)
        simulation.minimize(max_iterations=50)  # a structure as it was built may have clashes
        frames = []
        for _ in range(FRAMES):
            simulation.step(2)
            frames.append(simulation.coords.float())

        ours = torchff_calculator(model, box)
        theirs = openmm_calculator(openmm_context(case.system))
        arrays = [frame.double().numpy() for frame in frames]
        real = [not case.system.isVirtualSite(atom) for atom in range(len(start))]
        expected = theirs(arrays[0])[real]
        self.error = np.linalg.norm(ours(frames[0])[real] - expected) / np.linalg.norm(expected)
        affordable = max(2, int(OPENMM_SECONDS / seconds_per_frame(theirs, arrays[:1])))
        self.atoms = len(start)
        self.racers: list[tuple] = [(theirs, arrays[:affordable]), (ours, frames)]

    def run(self) -> list[float]:
        return [seconds_per_frame(*racer) for racer in self.racers]


def read_case(path: Path) -> Case:
    state = openmm.XmlSerializer.deserialize(path.with_suffix(".state").read_text())
    system = openmm.XmlSerializer.deserialize(path.read_text())
    return Case(system, state.getPositions(asNumpy=True)._value)


def print_beside_amber(races: dict[str, Race]) -> None:
    """These times are close, so they take many short turns, and each turn gives a ratio."""
    names = ["AMBER ff14SB", "CHARMM36", "CHARMM36, NBFIX"]
    turns = np.array(
        [[seconds_per_frame(*races[n].racers[1]) for n in names] for _ in range(TURNS)]
    )
    for name, ratio in zip(names[1:], np.median(turns[:, 1:] / turns[:, :1], axis=0), strict=True):
        print(f"{name} takes {ratio:.2f} times as long as AMBER")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("systems", nargs="*", type=Path)
    paths = parser.parse_args().systems
    cases = {path.stem: read_case(path) for path in paths} or {k: v() for k, v in CASES.items()}
    races = {name: Race(case) for name, case in cases.items()}
    rounds = [[race.run() for race in races.values()] for _ in range(ROUNDS)]
    best = dict(zip(races, np.min(rounds, axis=0) * 1e3, strict=True))

    print(f"{describe_machine()}; float32\n")
    print(f"{'':22}{'atoms':>8}{'OpenMM, ms':>12}{'torchff, ms':>13}{'speed':>8}{'difference':>12}")
    for name, (theirs, ours) in best.items():
        print(
            f"{name:22}{races[name].atoms:8,}{theirs:12.1f}{ours:13.2f}{theirs / ours:7.1f}x"
            f"{races[name].error:12.1e}"
        )
    if not paths:
        print_beside_amber(races)


if __name__ == "__main__":
    main()
