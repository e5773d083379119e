"""A step and a force call on one thread, and on two, four and so on, up to as many as torch has."""

from __future__ import annotations

from functools import partial

import numpy as np
import torch
from common import describe_machine, on_threads, take_turns, torchff_forces
from processes import Racer
from protein import chosen_protein, torchff_steps
from section import Figures, Options, duration, span, times

STEPS, ROUNDS = 60, 9


def serial_fraction(speedup: float, threads: int) -> float:
    """Karp and Flatt's: the share of serial work at which Amdahl's law gives that speedup."""
    return (1 / speedup - 1 / threads) / (1 - 1 / threads)


def thread_counts(most: int) -> list[int]:
    if most < 2:
        raise RuntimeError(f"torch must have at least two threads to compare, got {most}")
    return sorted({most, *(2**power for power in range(most.bit_length()))})


def race_on(threads: int, racer: Racer) -> float:
    with on_threads(threads):
        return racer()


def measure(options: Options) -> Figures:
    counts = thread_counts(torch.get_num_threads())
    name, _, system, coords = protein = chosen_protein(options)
    steps = options.count(STEPS, quick=3)
    works = {
        "A step": torchff_steps(system, coords, steps)[0],
        "A force call": torchff_forces(system, protein.frames(options))[0],
    }
    racers = {(work, n): partial(race_on, n, works[work]) for work in works for n in counts}
    seconds = take_turns(racers, options.count(ROUNDS))
    table = []
    for (work, threads), own in seconds.items():
        row = {name: work, "Threads": str(threads), "Time": duration(float(np.median(own)))}
        if threads > 1:
            low, speedup, high = np.percentile(seconds[work, 1] / own, [25, 50, 75])
            row["Speedup"], row["Quartiles"] = times(speedup), span(map(times, (low, high)))
            row["Serial fraction"] = f"{serial_fraction(speedup, threads):.1%}"
        table.append(row)
    return Figures([table], describe_machine())
