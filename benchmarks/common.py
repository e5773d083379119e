"""What the benchmarks share: the peer, the clock, and the description of the machine."""

from __future__ import annotations

import contextlib
import platform
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import openmm
import torch
from processes import Process, Racer

import torchff
from torchff.ops.backend import simd_level, simd_levels

Key = TypeVar("Key")
Calculator = Callable[[Any], np.ndarray]  # one frame to its forces; the energy is computed too
Entrance = Callable[..., tuple[Racer, Any]]  # like `Process.enter`

VILLIN_IN_WATER = Path(openmm.__file__).parent / "app" / "data" / "test.pdb"
OPENMM = f"OpenMM {openmm.__version__}"
TEMPERATURE, FRICTION, TIMESTEP = 300.0, 1.0, 0.002


def processor() -> str:
    if sys.platform == "darwin":
        return subprocess.check_output(["sysctl", "-n", "machdep.cpu.brand_string"], text=True)
    cpuinfo = Path("/proc/cpuinfo")
    lines = cpuinfo.read_text().splitlines() if cpuinfo.exists() else []
    facts = {key.strip(): value.strip() for key, _, value in (x.partition(":") for x in lines)}
    name = facts.get("model name") or platform.processor() or platform.machine()
    if "hypervisor" in facts.get("flags", ""):  # which may hide the generation from the name
        name += f" (virtual, family {facts['cpu family']}, model {facts['model']})"
    return name.replace("(R)", "").replace("(TM)", "")


def instructions(level: str | None = None) -> str:
    level = level or simd_level()
    return {"sse2": "SSE2", "avx2": "AVX2", "avx512": "AVX-512", "neon": "Neon"}.get(level, level)


def describe_machine(*peers: str) -> str:
    threads = torch.get_num_threads()
    return (
        f"{processor().strip()}, {instructions()}, {threads} thread{'s' * (threads > 1)};"
        f" {', '.join([f'torch {torch.__version__}', *peers])}"
    )


@contextlib.contextmanager
def instruction_sets(*narrower: str) -> Iterator[dict[str, Entrance]]:
    """A way to make racers for the set in use, and for each of those that is available below it."""
    below = simd_levels()[: simd_levels().index(simd_level())]
    with contextlib.ExitStack() as stack:
        entrances: dict[str, Entrance] = {instructions(): lambda make, *given: make(*given)}
        for level in (each for each in narrower if each in below):
            process = stack.enter_context(Process(level))
            entrances[process.run(instructions)] = process.enter
        yield entrances


@contextlib.contextmanager
def on_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


def box_of(system: openmm.System, dtype: torch.dtype = torch.float32) -> torch.Tensor | None:
    vectors = [vector._value for vector in system.getDefaultPeriodicBoxVectors()]
    return torch.tensor(vectors, dtype=dtype) if system.usesPeriodicBoundaryConditions() else None


def nonbonded_force(system: openmm.System) -> openmm.NonbondedForce:
    (force,) = (each for each in system.getForces() if isinstance(each, openmm.NonbondedForce))
    return force


def openmm_context(system: openmm.System, platform: str = "CPU") -> openmm.Context:
    """The CPU platform gets as many threads as torch has."""
    integrator = openmm.LangevinMiddleIntegrator(TEMPERATURE, FRICTION, TIMESTEP)
    threads = {"Threads": str(torch.get_num_threads())} if platform == "CPU" else {}
    return openmm.Context(system, integrator, openmm.Platform.getPlatform(platform), threads)


def openmm_calculator(context: openmm.Context) -> Calculator:
    def forces(frame: np.ndarray) -> np.ndarray:
        context.setPositions(frame)
        return context.getState(energy=True, forces=True).getForces(asNumpy=True)._value

    return forces


def torchff_calculator(model: Any, box: torch.Tensor | None) -> Calculator:
    return lambda frame: model.energy_and_forces(frame, box)[1].numpy()


def successive_frames(simulation: torchff.Simulation, count: int) -> list[np.ndarray]:
    """2 fs apart, and rounded to float32 so that all programs get the same input."""
    frames = []
    for _ in range(count):
        simulation.step(round(TIMESTEP / simulation.integrator.timestep))
        frames.append(simulation.coords.float().double().numpy())
    return frames


def openmm_forces(context: openmm.Context, frames: list[np.ndarray]) -> tuple[Racer, np.ndarray]:
    """A racer over the frames, and its forces for the first."""
    calculator = openmm_calculator(context)
    return racer(calculator, frames), calculator(frames[0])


def torchff_forces(
    system: openmm.System,
    frames: list[np.ndarray],
    dtype: torch.dtype = torch.float32,
    model: torchff.Model | None = None,
) -> tuple[Racer, np.ndarray]:
    """The same for a model, which by default is converted from the system."""
    model = torchff.from_openmm(system, dtype=dtype) if model is None else model
    calculator = torchff_calculator(model, box_of(system, dtype))
    tensors = [torch.tensor(frame, dtype=dtype) for frame in frames]
    return racer(calculator, tensors), calculator(tensors[0])


def relative_error(found: np.ndarray, expected: np.ndarray) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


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


def racer(calculator: Callable[[Any], object], frames: Sequence[Any]) -> Racer:
    return partial(seconds_per_frame, calculator, frames)


def take_turns(racers: Mapping[Key, Racer], rounds: int) -> dict[Key, np.ndarray]:
    """The times of each round. A change in the machine's load falls on all racers alike."""
    seconds = np.array([[each() for each in racers.values()] for _ in range(rounds)])
    return dict(zip(racers, seconds.T, strict=True))


def best_times(racers: Mapping[Key, Racer], rounds: int) -> dict[Key, float]:
    return {key: float(own.min()) for key, own in take_turns(racers, rounds).items()}
