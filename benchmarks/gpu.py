"""Times forces and dynamics for PME water in float32 on a CUDA card. It needs no OpenMM.

Calls run over frames 2 fs apart, so the upkeep of the neighbor list counts, except "at rest".
"""

from __future__ import annotations

import argparse
import math
import re
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.profiler import ProfilerActivity, profile

import torchff
from torchff import MolecularSystem, ops, reference

Calculator = Callable[[Tensor, Any], tuple[Tensor, Tensor]]  # (coords, box) to energy and forces

DEVICE = "cuda"
TARGET_SIZE, TARGET_MS = (3, 3, 4), 0.30  # under graph replay, on an H100
SIZES = [(1, 1, 1), (2, 2, 2), TARGET_SIZE, (5, 5, 6)]
FRAMES, CPU_FRAMES, ROUNDS, STEPS = 100, 20, 5, 2000
THERMAL_ENERGY = 2.494  # kJ/mol at 300 K
STEP, STEPS_PER_FRAME = 0.0005, 4  # ps; flexible water needs short steps


def simulate(system: MolecularSystem, count: int) -> list[Tensor]:
    """Frames of leapfrog dynamics at about 300 K."""
    model, coords, box, _ = system
    assert model.masses is not None
    masses = model.masses[:, None]
    noise = torch.randn(coords.shape, generator=torch.Generator().manual_seed(0))
    velocities, frames = noise.to(coords) * (THERMAL_ENERGY / masses).sqrt(), []
    for _ in range(count):
        frames.append(coords)
        for _ in range(STEPS_PER_FRAME):
            velocities = velocities + STEP * model.energy_and_forces(coords, box)[1] / masses
            coords = coords + STEP * velocities
    return frames


def captured(system: MolecularSystem) -> Calculator:
    """The model's force call as a CUDA graph. Each replay overwrites the last one's results."""
    assert system.box is not None
    model, own_coords, own_box = system.model, system.coords.clone(), system.box.clone()
    model.energy_and_forces(own_coords, own_box)  # sizes the list and plans the FFTs
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        results = model.energy_and_forces(own_coords, own_box)

    def replay(coords: Tensor, box: Tensor) -> tuple[Tensor, Tensor]:
        own_coords.copy_(coords)
        if box is not system.box:  # this also keeps the model, whose memory the graph uses, alive
            own_box.copy_(box)
        graph.replay()
        return results

    return replay


def compiled_reference(system: MolecularSystem) -> Calculator:
    """Given a head start: its pairs are found beforehand, and its molecules are taken as whole."""
    terms: dict[str, Any] = dict(system.model.requires_grad_(False).terms)
    bond, angle, term = terms["bond"], terms["angle"], terms["nonbonded"]
    pme, charges, constant = term.electrostatics, term.charges, term.coulomb_constant
    neighbors = ops.neighbor_list(system.coords, system.box, term.cutoff, term.exclusions)
    tail = reference.lennard_jones_tail_energy(
        torch.as_tensor(system.box), term.sigma, term.epsilon, term.cutoff
    )

    @torch.compile(dynamic=False)
    def energy(coords: Tensor, box: Tensor) -> Tensor:
        return (
            reference.harmonic_bond_energy(coords, bond.atoms, bond.b0, bond.k)
            + reference.harmonic_angle_energy(coords, angle.atoms, angle.theta0, angle.k)
            + reference.nonbonded_energy(
                coords, neighbors, box, term.sigma, term.epsilon, charges, constant, term.cutoff,
                ewald_alpha=pme.alpha,
            )
            + reference.ewald_exclusion_energy(
                coords, term.exclusions, None, charges, constant, pme.alpha
            )
            + reference.pme_energy(coords, box, charges, pme.mesh, pme.alpha, pme.order, constant)
            + tail
        )  # fmt: skip

    def calculate(coords: Tensor, box: Tensor) -> tuple[Tensor, Tensor]:
        value = energy(leaf := coords.detach().requires_grad_(), box)
        return value.detach(), -torch.autograd.grad(value, leaf)[0]

    return calculate


def relative_error(found: Tensor, expected: Tensor) -> float:
    found, expected = found.cpu().double(), expected.cpu().double()
    return float((found - expected).norm() / expected.norm())


def milliseconds(calculator: Calculator, frames: Sequence[Tensor], box: Tensor | None) -> float:
    """The median round's time for a call. A round goes there and back, so that atoms never jump."""
    there_and_back, times = [*frames, *reversed(frames)], []
    for _ in range(1 + ROUNDS):
        torch.cuda.synchronize()
        start = time.perf_counter()
        for frame in there_and_back:
            calculator(frame, box)
        torch.cuda.synchronize()
        times.append(time.perf_counter() - start)
    ops.check_device()
    return 1e3 * statistics.median(times[1:]) / len(there_and_back)


def measure(size: tuple[int, int, int]) -> dict[str, float]:
    system = torchff.water_box(size, device=DEVICE)
    frames, box = simulate(system, FRAMES), system.box
    row = {"eager": milliseconds(system.model.energy_and_forces, frames, box)}
    replay = captured(system)
    row["graph"] = milliseconds(replay, frames, box)
    row["at rest"] = milliseconds(replay, frames[:1] * FRAMES, box)
    torch.use_deterministic_algorithms(True)
    try:
        row["deterministic"] = milliseconds(captured(system), frames, box)
    finally:
        torch.use_deterministic_algorithms(False)

    on_cpu, exact = torchff.water_box(size), torchff.water_box(size, dtype=torch.float64)
    cpu_frames = [frame.cpu() for frame in frames[:CPU_FRAMES]]
    row["CPU"] = milliseconds(on_cpu.model.energy_and_forces, cpu_frames, on_cpu.box)
    expected = exact.model.energy_and_forces(frames[-1].cpu().double(), exact.box)[1]
    row["error"] = relative_error(replay(frames[-1], box)[1], expected)
    return row


def print_table(sizes: Sequence[tuple[int, int, int]]) -> bool:
    """Says whether all the forces were right."""
    columns, right = ["eager", "graph", "at rest", "deterministic", "CPU"], True
    print("ms a call; 'at rest' and 'deterministic' are graphs; the error is against float64")
    print(f"{'atoms':>7}", *(f"{name:>13}" for name in columns), f"{'force error':>12}")
    for size in sizes:
        row, target = measure(size), f"  H100 target: {TARGET_MS:.2f} ms for the graph"
        times = (f"{row[name]:13.3f}" for name in columns)
        print(f"{648 * math.prod(size):7,}", *times, f"{row['error']:12.1e}", end="")
        print(target if size == TARGET_SIZE else "", flush=True)
        right &= row["error"] < 1e-3
    return right


def print_dynamics(size: tuple[int, int, int]) -> None:
    model, coords, box, _ = torchff.water_box(size, rigid=True, device=DEVICE)
    integrator = torchff.LangevinMiddle(300.0, 1.0, 0.002)
    print(f"\nLangevin steps of 2 fs for {len(coords):,} atoms of rigid water")
    for name, graph, barostat in (
        ("graph", True, None),
        ("graph, barostat", True, torchff.MonteCarloBarostat(1.0)),
        ("eager", False, None),
    ):
        simulation = torchff.Simulation(
            model, coords, box, integrator, 1, barostat=barostat, cuda_graph=graph
        )
        simulation.step(200)
        start = time.perf_counter()
        simulation.step(STEPS)  # it ends by waiting for the device
        ms = 1e3 * (time.perf_counter() - start) / STEPS
        speed, temperature = 86_400 * integrator.timestep / ms, float(simulation.temperature)
        print(f"{name:16}{ms:8.3f} ms{speed:8.0f} ns/day{temperature:8.1f} K", flush=True)


def short_name(kernel: str) -> str:
    return re.sub(r"^void |(\w+|\(anonymous namespace\))::", "", kernel)[:76]


def print_profile(system: MolecularSystem) -> None:
    frames, replay = simulate(system, FRAMES), captured(system)
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        for frame in frames:
            replay(frame, system.box)
        torch.cuda.synchronize()
    rows = [
        (event.self_device_time_total / FRAMES, event.count / FRAMES, short_name(event.key))
        for event in profiler.key_averages()
        if event.device_type == torch.autograd.DeviceType.CUDA
    ]
    print(f"\nOne replay for {len(system.coords):,} atoms\n{'µs':>8}{'launches':>10}  kernel")
    total = sum(row[0] for row in rows), sum(row[1] for row in rows), "all"
    for microseconds, launches, name in [*sorted(rows, reverse=True), total]:
        print(f"{microseconds:8.1f}{launches:10.1f}  {name}", flush=True)


def print_reference(system: MolecularSystem) -> None:
    model, coords, box, _ = system
    calculator = compiled_reference(system)
    error = relative_error(calculator(coords, box)[1], model.energy_and_forces(coords, box)[1])
    print(
        f"\nThe PyTorch reference under torch.compile, {len(coords):,} atoms at rest, no search:"
        f" {milliseconds(calculator, [coords] * 2, box):.2f} ms; forces differ by {error:.1e}"
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one size, and no compiled reference")
    quick = parser.parse_args().quick
    if not torch.cuda.is_available():
        sys.exit(f"torch {torch.__version__} finds no CUDA card")
    print(
        f"{torch.cuda.get_device_name()}; CPU with {ops.simd_level()} and"
        f" {torch.get_num_threads()} threads; torch {torch.__version__}"
    )
    right = print_table([TARGET_SIZE] if quick else SIZES)
    print_dynamics(TARGET_SIZE)
    print_profile(torchff.water_box(TARGET_SIZE, device=DEVICE))
    if not quick:  # last, since compiling takes longer than all the rest
        print_reference(torchff.water_box(TARGET_SIZE, device=DEVICE))
    return 0 if right else 1


if __name__ == "__main__":
    sys.exit(main())
