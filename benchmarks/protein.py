"""The solvated protein that several sections time, and its dynamics in torchff and in OpenMM."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import openmm
import torch
from common import (
    FRICTION,
    TEMPERATURE,
    TIMESTEP,
    VILLIN_IN_WATER,
    box_of,
    openmm_context,
    seconds_per_frame,
    successive_frames,
)
from openmm import app
from processes import Racer
from section import Options

import torchff

CUTOFF, PRESSURE, FRAMES = 0.9, 1.0, 40


class Protein(NamedTuple):
    name: str  # with the number of atoms
    topology: app.Topology
    system: openmm.System
    coords: np.ndarray

    def frames(self, options: Options) -> list[np.ndarray]:
        count = options.count(FRAMES, quick=3)
        return successive_frames(simulation(self.system, self.coords), count)


def create_system(topology: app.Topology, *, rigid: bool = True) -> openmm.System:
    return app.ForceField("amber99sb.xml", "tip3p.xml").createSystem(
        topology, nonbondedMethod=app.PME, nonbondedCutoff=CUTOFF,
        constraints=app.HBonds if rigid else None, rigidWater=rigid,
    )  # fmt: skip


def chosen_protein(options: Options) -> Protein:
    pdb = app.PDBFile(str(options.structure or VILLIN_IN_WATER))
    name = options.label or (options.structure.stem if options.structure else "Villin")
    coords = np.array(pdb.positions._value)
    name += f", {len(coords):,} atoms"
    return Protein(name, pdb.topology, create_system(pdb.topology), coords)


def simulation(system: openmm.System, coords: np.ndarray, npt: bool = False) -> torchff.Simulation:
    return torchff.Simulation(
        torchff.from_openmm(system), torch.tensor(coords, dtype=torch.float32), box_of(system),
        torchff.LangevinMiddle(TEMPERATURE, FRICTION, TIMESTEP), seed=1,
        barostat=torchff.MonteCarloBarostat(PRESSURE) if npt else None,
    )  # fmt: skip


def _stepping(step: Callable[[int], object], steps: int) -> Racer:
    step(1)  # which sets things up
    return lambda: seconds_per_frame(step, [steps]) / steps


def torchff_steps(
    system: openmm.System, coords: np.ndarray, steps: int, npt: bool = False
) -> tuple[Racer, None]:
    return _stepping(simulation(system, coords, npt).step, steps), None


def openmm_steps(
    system: openmm.System, coords: np.ndarray, steps: int, npt: bool = False
) -> tuple[Racer, openmm.Context]:
    if npt:
        system = copy.deepcopy(system)
        system.addForce(openmm.MonteCarloBarostat(PRESSURE, TEMPERATURE))
    context = openmm_context(system)
    context.setPositions(coords)
    context.applyConstraints(1e-6)
    context.setVelocitiesToTemperature(TEMPERATURE, 1)
    return _stepping(lambda count: context.getIntegrator().step(count), steps), context
