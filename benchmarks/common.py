"""What the benchmarks share: the peer, the clock, and the description of the machine."""

from __future__ import annotations

import argparse
import platform
import resource
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import openmm
import torch
from openmm import app

from torchff.ops.backend import simd_level

Calculator = Callable[[Any], np.ndarray]  # one frame to its forces; the energy is computed too

VILLIN_IN_WATER = Path(openmm.__file__).parent / "app" / "data" / "test.pdb"


def describe_machine() -> str:
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    names = [line.partition(":")[2].strip() for line in lines if line.startswith("model name")]
    return (
        f"{names[0] if names else platform.processor()}, {simd_level()},"
        f" {torch.get_num_threads()} threads; torch {torch.__version__},"
        f" OpenMM {openmm.__version__}"
    )


def chosen_protein(description: str | None) -> tuple[str, Any, openmm.System]:
    """The structure that the command line names, with PME at 0.9 nm and rigid bonds to hydrogen."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("pdb", nargs="?", type=Path, default=VILLIN_IN_WATER)
    parser.add_argument("--forcefield", nargs="+", default=["amber99sb.xml", "tip3p.xml"])
    options = parser.parse_args()
    pdb = app.PDBFile(str(options.pdb))
    system = app.ForceField(*options.forcefield).createSystem(
        pdb.topology, nonbondedMethod=app.PME, nonbondedCutoff=0.9, constraints=app.HBonds
    )
    return options.pdb.name, pdb, system


def openmm_context(system: openmm.System) -> openmm.Context:
    """On the CPU platform, with as many threads as torch has."""
    integrator = openmm.LangevinMiddleIntegrator(300.0, 1.0, 0.002)
    threads = {"Threads": str(torch.get_num_threads())}
    return openmm.Context(system, integrator, openmm.Platform.getPlatform("CPU"), threads)


def openmm_calculator(context: openmm.Context) -> Calculator:
    def forces(frame: np.ndarray) -> np.ndarray:
        context.setPositions(frame)
        return context.getState(energy=True, forces=True).getForces(asNumpy=True)._value

    return forces


def torchff_calculator(model: Any, box: torch.Tensor | None) -> Calculator:
    return lambda frame: model.energy_and_forces(frame, box)[1].numpy()


def peak_bytes(reset: bool = False) -> int:
    """The most memory that the process has held. Only Linux can reset that to what it holds now."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    if reset:
        Path("/proc/self/clear_refs").write_text("5")
    return 1024 * int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0])


def resident_bytes() -> int:
    """What the process holds now. Elsewhere than on Linux, the most that it has held."""
    return peak_bytes(reset=True)


def seconds_per_frame(calculator: Callable[[Any], object], frames: Sequence[Any]) -> float:
    start = time.perf_counter()
    for frame in frames:
        calculator(frame)
    return (time.perf_counter() - start) / len(frames)
