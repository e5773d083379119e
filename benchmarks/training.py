"""Times a loss on the forces of solvated villin, with its gradient for every parameter.

It is set beside a plain force call, and beside the same loss through the PyTorch reference, which
is given its pairs beforehand. Memory is the growth of the peak over one step, in a new process.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from common import VILLIN_IN_WATER, best_times, describe_machine, peak_bytes, racer, relative_error
from processes import in_new_process
from section import Figures, Options, duration, rounded
from torch import Tensor

import torchff
from torchff import MolecularSystem, ops, reference

CUTOFFS = (0.9, 1.4)  # nm. The second has 3.8 times the pairs.
ROUNDS, CALLS = 7, 10
TOLERANCE = 1e-2  # between the two gradients, in float32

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


def measure(options: Options) -> Figures:
    system = villin(CUTOFFS[0])
    makers = {
        "Force call": (force_call, CALLS),
        "Force loss": (native_step, CALLS),
        "The same through the reference": (reference_step, 1),
    }
    steps = {name: make(system) for name, (make, _) in makers.items()}
    _, found, expected = (step(system.coords).numpy() for step in steps.values())
    if not (error := relative_error(found, expected)) < TOLERANCE:
        raise RuntimeError(f"The kernels' gradient differs from the reference's by {error:.0e}.")
    racers = {name: racer(steps[name], [system.coords] * makers[name][1]) for name in steps}
    best = best_times(racers, options.count(ROUNDS))
    table = []
    for name, (make, _) in makers.items():
        calls = rounded(best[name] / best["Force call"], 2)
        row = {"": name, "Time": duration(best[name]), "In force calls": calls}
        for cutoff in CUTOFFS[: options.count(len(CUTOFFS))] if make is not force_call else []:
            memory = in_new_process(bytes_per_atom, make, cutoff) / 1e3
            row[f"Added memory at {cutoff} nm"] = f"{memory:.1f} kB"
        table.append(row)
    return Figures([table], describe_machine())
