"""The electrostatics layer beside torch-pme, in float32, at one measured force error.

Each program gets the fastest settings whose relative RMS force error, against a converged sum, is
within the target. For torch-pme those come from a search over its calculators, interpolation
orders, meshes and cutoffs, with a half list from vesin. Every case is timed twice: with a new
neighbor list in each call, as in training, and with the list made beforehand.
"""

from __future__ import annotations

import bisect
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
import torch
import torchpme
import vesin
from common import describe_machine, on_threads
from section import Figures, Options, Table, duration, times
from torch import Tensor

from torchff import ops
from torchff.io.water import water_box
from torchff.ml import Electrostatics

Energy = Callable[[Tensor, Tensor], Tensor]  # of coordinates and charges

CUTOFFS = (0.35 * 1.04 ** np.arange(38)).tolist()
SETTINGS = np.geomspace(1e-2, 1e-6, 65).tolist()
TARGET = 1e-4  # of the relative RMS force error
FINALISTS = 2  # of torch-pme's settings for each task, which are timed in full


@dataclass(frozen=True, eq=False)
class System:
    name: str
    coords: Tensor
    box: Tensor
    charges: Tensor


def water(*repeats: int) -> System:
    """torch-pme's meshes are powers of two. With such repeats, its best spacing fits every box."""
    made = water_box(repeats)
    assert made.box is not None
    charges = torch.tensor([-0.834, 0.417, 0.417]).repeat(len(made.coords) // 3)
    return System("Water", made.coords.requires_grad_(), made.box, charges)


def rock_salt() -> System:
    sites = torch.cartesian_prod(*[torch.arange(4.0)] * 3)
    moves = 0.015 * torch.randn(64, 3, generator=torch.Generator().manual_seed(0))
    coords = (0.282 * sites + moves).requires_grad_()
    return System("Rock salt", coords, 4 * 0.282 * torch.eye(3), 1 - sites.sum(1) % 2 * 2)


def gradient(energy: Energy, system: System) -> Tensor:
    return torch.autograd.grad(energy(system.coords, system.charges), system.coords)[0]


def training_step(energy: Energy, system: System) -> Tensor:
    """The gradient of a force loss, for a model whose charges depend on the coordinates."""
    coords, weights = system.coords, torch.tensor([0.01, -0.02, 0.03], requires_grad=True)
    charges = system.charges + (coords @ weights).sin()
    (slope,) = torch.autograd.grad(energy(coords, charges), coords, create_graph=True)
    return torch.autograd.grad(slope.square().sum(), weights)[0]


@cache
def converged(system: System) -> Tensor:
    layer = Electrostatics(1e-9, coulomb_constant=1.0)
    return gradient(lambda x, q: layer(x.double(), system.box.double(), q.double()), system)


def error(energy: Energy, system: System) -> float:
    return float((gradient(energy, system) - converged(system)).norm() / converged(system).norm())


@dataclass(frozen=True)
class Ours:
    accuracy: float

    def energy(self, system: System, new_lists: bool = True) -> Energy:
        layer = Electrostatics(self.accuracy, coulomb_constant=1.0)
        if new_lists:
            return lambda coords, charges: layer(coords, system.box, charges)
        geometry = layer.at(system.coords, system.box)
        return lambda coords, charges: geometry.energy(charges)


@dataclass(frozen=True, eq=False)
class Peer:
    calculator: type
    options: dict[str, float]
    cutoff: float
    smearing: float

    def energy(self, system: System, new_lists: bool = True) -> Energy:
        potential = torchpme.CoulombPotential(smearing=self.smearing)
        calculator = self.calculator(potential, **self.options).to(torch.float32)
        search = vesin.NeighborList(cutoff=self.cutoff, full_list=False)

        def neighbors() -> tuple[Tensor, ...]:
            points, box = system.coords.detach().double().numpy(), system.box.double().numpy()
            pairs, shifts = search.compute(points, box, True, quantities="PS", copy=False)
            pairs = torch.from_numpy(pairs.astype(np.int64))
            return pairs, *pairs.T.contiguous(), torch.from_numpy(shifts).float()

        listed = neighbors if new_lists else cache(neighbors)

        def energy(coords: Tensor, charges: Tensor) -> Tensor:
            pairs, first, second, shifts = listed()
            vectors = coords.index_select(0, second) - coords.index_select(0, first)
            distances = (vectors + shifts @ system.box).norm(dim=1)
            potentials = calculator(charges[:, None], system.box, coords, pairs, distances)
            return (charges * potentials[:, 0]).sum()

        return energy


def first_within(choices: Sequence[float], error_of: Callable[[Any], float], target: float) -> Any:
    """Of choices whose errors fall, the first that meets the target, or None."""
    place = bisect.bisect_left(choices, True, key=lambda each: error_of(each) <= target)
    return choices[place] if place < len(choices) else None


def our_setting(system: System, target: float) -> Ours:
    return Ours(first_within(SETTINGS, lambda a: error(Ours(a).energy(system), system), target))


def peer_settings(system: System, target: float) -> Iterator[Peer]:
    """For each calculator, order and mesh, the shortest cutoff that meets the target."""
    far = ops.cluster_list(system.coords, system.box, 2.2)

    def truncation(cutoff: float, smearing: float) -> float:
        def tail(coords: Tensor, charges: Tensor) -> Tensor:
            direct = partial(ops.screened_charge_energy, coords, far, system.box, charges, 1.0)
            alpha = math.sqrt(0.5) / smearing
            return direct(2.2, alpha) - direct(cutoff, alpha)

        return float(gradient(tail, system).norm() / converged(system).norm())

    @cache
    def smearing(cutoff: float) -> float:
        """The widest that leaves half of the squared error to reciprocal space."""
        widths = (cutoff / np.linspace(3.0, 6.0, 64)).tolist()
        return first_within(widths, partial(truncation, cutoff), math.sqrt(0.5) * target)

    edge, small = float(system.box[0, 0]), len(system.coords) < 200
    kinds = [
        (calculator, {"mesh_spacing": 2.02 * edge / (points - 1), "interpolation_nodes": nodes})
        for calculator, orders in (
            (torchpme.PMECalculator, (4, 5, 6, 7)),
            (torchpme.P3MCalculator, (3, 4, 5)),
        )
        for nodes in orders
        for points in ((8, 16, 32) if small else (16, 32, 64))
    ]
    if small:
        waves = range(4, 16)
        kinds += [(torchpme.EwaldCalculator, {"lr_wavelength": 1.001 * edge / n}) for n in waves]
    for calculator, options in kinds:

        def peer(cutoff: float, kind: Any = (calculator, options)) -> Peer:
            return Peer(kind[0], kind[1], cutoff, smearing(cutoff))

        cutoff = first_within(CUTOFFS, lambda c: error(peer(c).energy(system), system), target)
        if cutoff is not None:
            yield peer(cutoff)


def seconds(work: Callable[[], object], budget: float) -> float:
    """The least of at least two calls, after one to warm up."""
    work()
    found: list[float] = []
    while len(found) < 2 or sum(found) < budget:
        start = time.perf_counter()
        work()
        found.append(time.perf_counter() - start)
    return min(found)


# What is timed, and whether each call makes its own list.
TASKS = {
    (gradient, True): "Forces, with a new list",
    (training_step, True): "Step, with a new list",
    (gradient, False): "Forces, list given",
    (training_step, False): "Step, list given",
}


def compare(base: System, systems: list[System], remark: str = "") -> Table:
    """torch-pme's settings are found on `base`, of which the systems are copies side by side."""

    def timed(program: Ours | Peer, system: System, task: Any, budget: float) -> float:
        return seconds(partial(task[0], program.energy(system, task[1]), system), budget)

    peers = list(peer_settings(base, TARGET))
    if not peers:
        raise RuntimeError(f"torch-pme reaches no error of {TARGET:g} for {base.name} in float32")
    finalists = {}
    for new in True, False:
        ranked = sorted(peers, key=lambda peer: timed(peer, base, (gradient, new), 0.0))
        finalists[new] = ranked[: FINALISTS + 2 * (base in systems)]

    table = []
    for system in systems:
        trials = {
            task: [timed(peer, system, task, 0.03) for peer in finalists[task[1]]] for task in TASKS
        }
        best = {task: finalists[task[1]][int(np.argmin(trials[task]))] for task in TASKS}
        errors = [error(peer.energy(system), system) for peer in set(best.values())]
        # The layer must be at least as accurate as every setting that it is compared with.
        ours = our_setting(system, min(TARGET, *errors))
        row = {"System": f"{system.name}, {len(system.coords):,} atoms{remark}"}
        for task, head in TASKS.items():
            # In turns, so that both meet the same state of the machine.
            turns = [
                [timed(program, system, task, 0.03) for program in (ours, best[task])]
                for _ in range(max(1, min(6, int(0.2 / min(trials[task])))))
            ]
            own, other = np.min(turns, 0)
            row[head] = f"{duration(own)}, {times(min(other, *trials[task]) / own)}"
        table.append(row)
    return table


def measure(options: Options) -> Figures:
    salt = rock_salt()
    table = compare(salt, [salt])
    if not options.quick:
        table += compare(water(1, 1, 1), [water(1, 1, 2), water(2, 2, 2), water(2, 4, 4)])
        with on_threads(1):
            table += compare(salt, [salt], ", on one thread")
    peers = f"torch-pme {torchpme.__version__}", f"vesin {vesin.__version__}"
    return Figures([table], describe_machine(*peers))
