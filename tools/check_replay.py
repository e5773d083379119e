"""Replays a captured force call as atoms move, and compares it with eager calls and the CPU."""

from __future__ import annotations

import sys

import torch
from gpu import DEVICE, captured, relative_error, simulate

import torchff

REPEATS = 2
FRAMES = 80  # atoms cross the skin several times
TOLERANCES = {torch.float32: 1e-4, torch.float64: 1e-8}


def largest_error(dtype: torch.dtype) -> float:
    system = torchff.water_box(REPEATS, dtype=dtype, device=DEVICE)
    eager = torchff.water_box(REPEATS, dtype=dtype, device=DEVICE).model
    on_cpu = torchff.water_box(REPEATS, dtype=dtype).model
    frames, box = simulate(system, FRAMES), system.box
    assert box is not None
    replay = captured(system)
    errors: list[float] = []
    for index, frame in enumerate(frames):
        growth = 1 + 0.01 * index / FRAMES
        coords, cell = frame * growth, box * growth
        found = replay(coords, cell)
        peers = [eager.energy_and_forces(coords, cell)]
        if index % 16 == 15:
            peers.append(on_cpu.energy_and_forces(coords.cpu(), cell.cpu()))
            # A call to the captured model, far from the replays, must not disturb them.
            system.model.energy_and_forces(frames[0], box)
        for expected in peers:
            errors += map(relative_error, found, expected)
    torchff.ops.check_device()
    return float(torch.tensor(errors).max())  # unlike Python's max, this keeps a NaN


def main() -> int:
    agree = True
    for deterministic in (False, True):
        torch.use_deterministic_algorithms(deterministic)
        for dtype, tolerance in TOLERANCES.items():
            error = largest_error(dtype)
            print(f"{dtype}, deterministic={deterministic}: largest relative error {error:.1e}")
            agree &= error <= tolerance
    print(f"{FRAMES} replays {'agree' if agree else 'DISAGREE'} with eager calls and the CPU")
    return 0 if agree else 1


if __name__ == "__main__":
    sys.exit(main())
