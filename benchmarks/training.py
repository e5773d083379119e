"""Times a loss on the forces of solvated villin, with its gradient for every parameter.

It is set beside a plain force call, and beside the same loss through the PyTorch reference, which
is given its pairs beforehand. Memory is the growth of the peak over one step, in a new process.
"""

from __future__ import annotations

import math
import multiprocessing
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import torch
from common import VILLIN_IN_WATER, describe_machine, peak_bytes, seconds_per_frame
from torch import Tensor

import torchff
from torchff import MolecularSystem, ops, reference

CUTOFFS = (0.9, 1.4)  # nm. The second has 3.8 times the pairs.
ROUNDS, CALLS = 7, 10

Step = Callable[[Any], Tensor]


def villin(cutoff: float) -> MolecularSystem:
    forcefield = ["amber14-all.xml", "amber14/tip3p.xml"]
    return torchff.load(VILLIN_IN_WATER, forcefield=forcefield, cutoff=cutoff)


def loss_gradient(model: torch.nn.Module, forces: Tensor) -> Tensor:
    parameters = [each for each in model.parameters() if each.numel()]
    gradients = torch.autograd.grad(forces.square().mean(), parameters)
    return torch.nn.utils.parameters_to_vector(gradients)


def force_call(system: MolecularSystem) -> Step:
    return lambda coords: system.model.energy_and_forces(coords, system.box)[1]


def native_step(system: MolecularSystem) -> Step:
    model, _, box, _ = system
    return lambda coords: loss_gradient(model, model.energy_and_forces(coords, box, True)[1])


def reference_step(system: MolecularSystem) -> Step:
    model, start, box, _ = system
    assert box is not None
    terms: dict[str, Any] = dict(model.terms)
    bond, angle, torsion, term = (terms[name] for name in ("bond", "angle", "torsion", "nonbonded"))
    pme, constant = term.electrostatics, term.coulomb_constant
    atoms = term.sigma, term.epsilon, term.charges
    neighbors = ops.neighbor_list(start, box, term.cutoff, term.exclusions)

    def step(coords: Tensor) -> Tensor:
        x = coords.detach().requires_grad_()
        energy = (
            reference.harmonic_bond_energy(x, bond.atoms, bond.b0, bond.k)
            + reference.harmonic_angle_energy(x, angle.atoms, angle.theta0, angle.k)
            + reference.periodic_torsion_energy(
                x, torsion.atoms, torsion.k, torsion.periodicity, torsion.phase
            )
            + reference.nonbonded_energy(
                x, neighbors, box, *atoms, constant, term.cutoff, ewald_alpha=pme.alpha
            )
            + reference.nonbonded_pair_energy(
                x, term.scaled_pairs, None, *atoms, constant * term.coulomb_scale, math.inf, False,
                lj_scale=term.lennard_jones_scale,
            )
            + reference.ewald_exclusion_energy(
                x, term.exclusions, None, term.charges, constant, pme.alpha
            )
            + reference.pme_energy(x, box, term.charges, pme.mesh, pme.alpha, pme.order, constant)
        )  # fmt: skip
        return loss_gradient(model, -torch.autograd.grad(energy, x, create_graph=True)[0])

    return step


def bytes_per_atom(make_step: Callable[[MolecularSystem], Step], cutoff: float) -> float:
    system = villin(cutoff)
    force_call(system)(system.coords)  # the list is no part of training
    step = make_step(system)
    before = peak_bytes(reset=True)
    step(system.coords)
    return (peak_bytes() - before) / len(system.coords)


def main() -> None:
    system = villin(CUTOFFS[0])
    steps = {
        "force call": (force_call(system), CALLS),
        "force loss": (native_step(system), CALLS),
        "reference": (reference_step(system), 1),
    }
    found, expected = (steps[name][0](system.coords) for name in ("force loss", "reference"))
    rounds = [
        [seconds_per_frame(step, [system.coords] * calls) for step, calls in steps.values()]
        for _ in range(ROUNDS)
    ]
    best = [min(column) for column in zip(*rounds, strict=True)]

    print(f"Villin in water, {len(system.coords):,} atoms, PME, float32\n{describe_machine()}\n")
    for name, seconds in zip(steps, best, strict=True):
        print(f"{name:12}{seconds * 1e3:9.1f} ms{seconds / best[0]:8.1f} force calls")
    print(f"\nThe kernels are {best[2] / best[1]:.0f} times as fast as the reference.")
    print(f"Their gradients differ by {(found - expected).norm() / expected.norm():.0e}.\n")
    for cutoff in CUTOFFS:
        memory = []
        for make_step in (native_step, reference_step):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                memory.append(pool.submit(bytes_per_atom, make_step, cutoff).result() / 1e3)
        print(f"At {cutoff} nm: {memory[0]:.1f} kB an atom, and {memory[1]:.0f} for the reference")


if __name__ == "__main__":
    main()
