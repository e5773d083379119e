"""Checks long runs of 216 rigid TIP3P waters in float32, beside OpenMM's CPU platform.

Both take 2 fs steps, with PME at 0.9 nm and the dispersion correction. Each run has a process and
one thread. The exit status is 1 if a check fails.
"""

from __future__ import annotations

import argparse
import math
import multiprocessing
import sys
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import mdtraj
import numpy as np
import openmm
import torch
from common import OPENMM, describe_machine, resident_bytes
from openmm import app

import torchff
from torchff.cli import main as command_line
from torchff.io.topologies import water_topology
from torchff.md import BOLTZMANN

TEMPERATURE, FRICTION, PRESSURE, TIMESTEP = 300.0, 1.0, 1.0, 0.002
SETTLING, BETWEEN_SAMPLES, BLOCKS = 10_000, 100, 10  # the first two in steps
MEMORY_STEPS = 100_000


class Ours:
    def __init__(self, npt: bool) -> None:
        model, coords, box, _ = torchff.water_box(1, rigid=True)
        self.simulation = torchff.Simulation(
            model, coords, box, torchff.LangevinMiddle(TEMPERATURE, FRICTION, TIMESTEP), 1,
            barostat=torchff.MonteCarloBarostat(PRESSURE) if npt else None,
        )  # fmt: skip
        self.step = self.simulation.step

    def isolate(self) -> None:
        self.simulation.integrator = torchff.VelocityVerlet(TIMESTEP)

    def measure(self) -> list[float]:
        """The total energy for each degree of freedom, the temperature and the density."""
        own = self.simulation
        total = (own.potential_energy + own.kinetic_energy) / own.degrees_of_freedom
        return [float(total), float(own.temperature), float(own.density)]


class Theirs:
    def __init__(self, npt: bool) -> None:
        model, coords, box, _ = torchff.water_box(1)
        assert box is not None and model.masses is not None
        topology = water_topology(len(coords) // 3)
        topology.setPeriodicBoxVectors([openmm.Vec3(*row) for row in box.tolist()])
        system = app.ForceField("tip3p.xml").createSystem(topology, app.PME, 0.9)
        if npt:
            system.addForce(openmm.MonteCarloBarostat(PRESSURE, TEMPERATURE))
        self.freedom = 3 * len(coords) - system.getNumConstraints() - 3
        self.grams = float(model.masses.sum()) / 6.02214076e23
        self.integrator = openmm.CompoundIntegrator()
        self.integrator.addIntegrator(
            openmm.LangevinMiddleIntegrator(TEMPERATURE, FRICTION, TIMESTEP)
        )
        self.integrator.addIntegrator(openmm.VerletIntegrator(TIMESTEP))
        platform = openmm.Platform.getPlatform("CPU")
        self.context = openmm.Context(system, self.integrator, platform, {"Threads": "1"})
        self.context.setPositions(coords.double().numpy())
        self.context.applyConstraints(1e-8)
        self.context.setVelocitiesToTemperature(TEMPERATURE, 1)
        self.step = self.integrator.step

    def isolate(self) -> None:
        self.integrator.setCurrentIntegrator(1)

    def measure(self) -> list[float]:
        state = self.context.getState(energy=True)
        kinetic, potential = state.getKineticEnergy()._value, state.getPotentialEnergy()._value
        return [
            (kinetic + potential) / self.freedom,
            2 * kinetic / (self.freedom * BOLTZMANN),
            self.grams / (state.getPeriodicBoxVolume()._value * 1e-21),
        ]


def sample(engine: type[Ours] | type[Theirs], npt: bool, picoseconds: float) -> np.ndarray:
    """Rows of `measure`, at constant pressure or else at constant energy."""
    run = engine(npt)
    run.step(SETTLING)
    if not npt:
        run.isolate()
    rows = []
    for _ in range(BLOCKS * math.ceil(picoseconds / (TIMESTEP * BETWEEN_SAMPLES * BLOCKS))):
        run.step(BETWEEN_SAMPLES)
        rows.append(run.measure())
    return np.array(rows)


def memory() -> tuple[int, int]:
    """Bytes before and after, at constant pressure and with the reports that a run makes."""
    run = Ours(npt=True)
    run.step(SETTLING)
    run.measure()
    before = resident_bytes()
    for _ in range(MEMORY_STEPS // 500):
        run.step(500)
        run.measure()
    return before, resident_bytes()


def read_back(kind: str) -> tuple[int, float]:
    """The frames that MDTraj finds, and how far the last is from the final structure."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        options = (
            f"--repeats 1 --ensemble npt --time 2ps --trajectory-interval 0.1ps --format {kind}"
        )
        if command_line(["run", *options.split(), "--quiet", "--output", name]):
            return 0, math.inf
        frames = mdtraj.load(folder / f"trajectory.{kind}", top=folder / "topology.pdb")
        return len(frames), np.abs(frames.xyz[-1] - mdtraj.load(folder / "final.pdb").xyz[0]).max()


def mean_and_error(values: np.ndarray) -> tuple[float, float]:
    blocks = values.reshape(BLOCKS, -1).mean(1)
    return blocks.mean(), blocks.std(ddof=1) / math.sqrt(BLOCKS)


def drift(energies: np.ndarray) -> tuple[float, float]:
    """In kT for each ns, with the error that the slopes of its blocks suggest."""
    scaled = energies / (BOLTZMANN * TEMPERATURE * BETWEEN_SAMPLES * TIMESTEP * 1e-3)

    def slope(values: np.ndarray) -> Any:
        return np.polyfit(np.arange(len(values)), values, 1)[0]

    return slope(scaled), mean_and_error(slope(scaled.reshape(BLOCKS, -1).T))[1]


def report(results: dict[str, Any]) -> bool:
    drifts = [drift(results[f"{who} NVE"][:, 0]) for who in ("torchff", "OpenMM")]
    heats, densities = (
        [mean_and_error(results[f"{who} NPT"][:, column]) for who in ("torchff", "OpenMM")]
        for column in (1, 2)
    )
    before, after = results["memory"]

    def pair(values: list[tuple[float, float]], digits: int) -> str:
        return "torchff {}, OpenMM {}".format(
            *(f"{x:.{digits}f} ± {e:.{digits}f}" for x, e in values)
        )

    checks = [
        (f"drift, kT/ns for each degree of freedom: {pair(drifts, 4)}",
         abs(drifts[0][0]) < max(0.01, abs(drifts[1][0]))),
        (f"temperature, K: {pair(heats, 2)}", abs(heats[0][0] - TEMPERATURE) < 1),
        (f"density, g/cm³: {pair(densities, 4)}",
         abs(densities[0][0] / densities[1][0] - 1) < 0.005),
        (f"memory over {MEMORY_STEPS:,} steps: {before / 1e6:.2f} MB, then {after / 1e6:.2f} MB",
         after - before < 2e6),
    ]  # fmt: skip
    for kind in ("xtc", "dcd"):
        frames, distance = results[kind]
        text = f"MDTraj reads {frames} {kind} frames, the last within {distance:.4f} nm"
        checks.append((text, frames == 21 and distance < 1e-3))
    for text, passed in checks:
        print(f"{'passed' if passed else 'FAILED'}  {text}")
    return all(passed for _, passed in checks)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--length", type=float, default=1.0, help="scales the runs (default: 1)")
    length = parser.parse_args().length
    jobs: dict[str, Callable[[], Any]] = {
        "OpenMM NPT": partial(sample, Theirs, True, 400 * length),
        "torchff NPT": partial(sample, Ours, True, 1000 * length),
        "OpenMM NVE": partial(sample, Theirs, False, 200 * length),
        "torchff NVE": partial(sample, Ours, False, 500 * length),
        "memory": memory,
        "xtc": partial(read_back, "xtc"),
        "dcd": partial(read_back, "dcd"),
    }
    workers = torch.get_num_threads()
    torch.set_num_threads(1)
    print(describe_machine(OPENMM), flush=True)
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(workers, spawn, torch.set_num_threads, (1,)) as pool:
        futures = {name: pool.submit(job) for name, job in jobs.items()}
        return 0 if report({name: future.result() for name, future in futures.items()}) else 1


if __name__ == "__main__":
    sys.exit(main())
