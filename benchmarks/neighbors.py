"""The neighbor list for graph networks beside vesin's: pairs, shifts, vectors and distances.

vesin gets as many threads as torch has. It is timed in two ways: with its default, which returns
arrays that the caller owns, as torchff does, and with `copy=False`, whose arrays the next call
overwrites. It has no batches, so it gets the faster of a loop over the molecules and one call on
all of them, set far apart.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import torch
import vesin
from common import describe_machine, on_threads
from section import Figures, Options, duration, span, times

from torchff import ml

ATOMS_PER_NM3 = 100  # as in water
FCC = np.array([[0, 0, 0], [0, 1, 1], [1, 0, 1], [1, 1, 0]]) / 2


@dataclass
class Case:
    name: str
    coords: np.ndarray
    box: np.ndarray
    cutoff: float = 0.5
    periodic: tuple[bool, bool, bool] = (True, True, True)
    molecules: int | None = None  # of equal size


def grid(*counts: int) -> np.ndarray:
    return np.indices(counts).reshape(3, -1).T


def cases() -> Iterator[Case]:
    random = np.random.default_rng(0)
    for atoms in (1_000, 10_000, 100_000):
        edge = (atoms / ATOMS_PER_NM3) ** (1 / 3)
        yield Case("Liquid", random.uniform(0, edge, (atoms, 3)), edge * np.eye(3))

    def copper(*counts: int) -> tuple[np.ndarray, np.ndarray]:
        sites = (grid(*counts)[:, None] + FCC).reshape(-1, 3) * 0.3615
        return sites + random.normal(0, 0.005, sites.shape), np.diag(counts) * 0.3615

    yield Case("Crystal", *copper(2, 2, 2), cutoff=1.2)
    yield Case("Slab", *copper(12, 12, 4), cutoff=0.6, periodic=(True, True, False))
    steps = random.normal(size=(1000, 20, 3))
    chains = (0.15 * steps / np.linalg.norm(steps, axis=2, keepdims=True)).cumsum(1)
    apart = chains + 4.0 * grid(10, 10, 10)[:, None]
    yield Case("1,000 molecules", apart.reshape(-1, 3), np.zeros((3, 3)), 0.5, (False,) * 3, 1000)


def torchff_search(case: Case, full: bool) -> Callable[[], ml.Neighbors]:
    coords, box = (torch.tensor(each, dtype=torch.float64) for each in (case.coords, case.box))
    batch = None
    if case.molecules:
        batch = torch.arange(case.molecules).repeat_interleave(len(coords) // case.molecules)
    periodic = torch.tensor(case.periodic)
    return lambda: ml.neighbor_list(
        coords, box, case.cutoff, batch=batch, periodic=periodic, full=full
    )


def vesin_search(case: Case, full: bool, copy: bool, calls: int = 1) -> Callable[[], list]:
    threads = torch.get_num_threads()
    calculator = vesin.NeighborList(cutoff=case.cutoff, full_list=full, n_threads=threads)
    parts, periodic = np.split(case.coords, calls), np.array(case.periodic)
    return lambda: [calculator.compute(part, case.box, periodic, "PSDd", copy) for part in parts]


def in_order(atoms: int, *found: np.ndarray) -> list[np.ndarray]:
    """Sorted keys, vectors and distances, whichever way round each pair was listed."""
    pairs, shifts, vectors, distances = found
    images = shifts @ np.array([1, 64, 64**2])
    forward = (pairs[:, 0] * atoms + pairs[:, 1]) * 64**3 + images
    backward = (pairs[:, 1] * atoms + pairs[:, 0]) * 64**3 - images
    keys = np.maximum(forward, backward)
    signs = np.where(forward > backward, 1, -1)
    order = np.argsort(2 * keys + (signs > 0))
    return [keys[order], (vectors * signs[:, None]).take(order, 0), distances[order]]


def check_same_pairs(case: Case, full: bool) -> None:
    atoms = len(case.coords)
    ours = in_order(atoms, *(each.numpy() for each in torchff_search(case, full)()))
    theirs = in_order(atoms, *vesin_search(case, full, True)()[0])
    assert np.array_equal(ours[0], theirs[0]), f"{case.name}: the pairs differ"
    for own, other in zip(ours[1:], theirs[1:], strict=True):
        assert np.abs(own - other).max() < 1e-12, f"{case.name}: the vectors differ"


def median_seconds(searches: list[Callable[[], object]], turn: float = 0.08) -> list[float]:
    """They take turns, so that a change in the machine's load falls on all alike. The first call
    of a turn does not count, since it finds the caches and the heap as another left them."""
    seconds: list[list[float]] = [[] for _ in searches]
    for search, own in 3 * list(zip(searches, seconds, strict=True)):
        search()
        end = time.perf_counter() + turn
        while (start := time.perf_counter()) < end:
            search()
            own.append(time.perf_counter() - start)
    return [float(np.median(own)) for own in seconds]


def race(case: Case, full: bool) -> tuple[float, float, float]:
    """Seconds for torchff, for vesin, and for vesin without its copy."""
    check_same_pairs(case, full)
    calls = [1, case.molecules] if case.molecules else [1]
    theirs = [vesin_search(case, full, copy, n) for n in calls for copy in (True, False)]
    ours, *others = median_seconds([torchff_search(case, full), *theirs])
    return ours, min(others[::2]), min(others[1::2])


def measure(options: Options) -> Figures:
    chosen = [case for case in cases() if not options.quick or len(case.coords) <= 1000]
    full = []
    for case in chosen:
        ours, owned, lent = race(case, full=True)
        full.append(
            {"System": case.name, "Atoms": f"{len(case.coords):,}", "Cutoff, nm": str(case.cutoff)}
            | {"vesin": duration(owned), "torchff": duration(ours)}
            | {"Speed": times(owned / ours), "Against no copy": times(lent / ours)}
        )
    with on_threads(1):
        seconds = np.array([race(case, full=False) for case in chosen])
    speeds = [span(map(times, sorted(each))) for each in seconds.T[1:] / seconds.T[0]]
    half = {"": "Half lists, on one thread", "Speed": speeds[0], "Against no copy": speeds[1]}
    return Figures([full, [half]], describe_machine(f"vesin {vesin.__version__}"))
