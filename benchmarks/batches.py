"""Times the energies and forces of 1,000 conformers of alanine dipeptide, in vacuum.

One batch is set beside a Python loop over the frames, and beside the same energy in plain PyTorch,
vectorised over the frames and compiled. Each call gets other conformers than the last.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import openmm
import torch
from common import best_times, describe_machine, racer
from openmm import app
from section import Figures, Options, duration, rounded
from torch import Tensor

import torchff

CONFORMERS, BATCHES, ROUNDS = 1000, 4, 5
TOLERANCE = 1e-4  # of the largest value, in float32

Calculator = Callable[[Tensor], tuple[Tensor, Tensor]]

# Residue, name, three earlier atoms, and the bond (nm), angle and dihedral (degrees) to them. A
# dihedral may be relative to a rotor, which each conformer draws at random.
ATOMS = [
    ("ACE", "CH3", (), 0, 0, 0, None),
    ("ACE", "C", (0,), 0.152, 0, 0, None),
    ("ACE", "O", (1, 0), 0.123, 121, 0, None),
    ("ACE", "HH31", (0, 1, 2), 0.109, 109.5, 0, "acetyl"),
    ("ACE", "HH32", (0, 1, 2), 0.109, 109.5, 120, "acetyl"),
    ("ACE", "HH33", (0, 1, 2), 0.109, 109.5, 240, "acetyl"),
    ("ALA", "N", (1, 0, 2), 0.134, 116, 180, None),
    ("ALA", "H", (6, 1, 0), 0.101, 120, 0, None),
    ("ALA", "CA", (6, 1, 0), 0.145, 122, 180, None),
    ("ALA", "C", (8, 6, 1), 0.152, 111, 0, "phi"),
    ("ALA", "HA", (8, 6, 1), 0.109, 109.5, 120, "phi"),
    ("ALA", "CB", (8, 6, 1), 0.153, 110, -120, "phi"),
    ("ALA", "HB1", (11, 8, 6), 0.109, 109.5, 0, "side"),
    ("ALA", "HB2", (11, 8, 6), 0.109, 109.5, 120, "side"),
    ("ALA", "HB3", (11, 8, 6), 0.109, 109.5, 240, "side"),
    ("ALA", "O", (9, 8, 6), 0.123, 121, 180, "psi"),
    ("NME", "N", (9, 8, 6), 0.134, 116, 0, "psi"),
    ("NME", "H", (16, 9, 8), 0.101, 120, 0, None),
    ("NME", "CH3", (16, 9, 8), 0.145, 122, 180, None),
    ("NME", "HH31", (18, 16, 9), 0.109, 109.5, 0, "methyl"),
    ("NME", "HH32", (18, 16, 9), 0.109, 109.5, 120, "methyl"),
    ("NME", "HH33", (18, 16, 9), 0.109, 109.5, 240, "methyl"),
]
ROTORS = dict.fromkeys(["acetyl", "side", "methyl"], (0, 120)) | {
    "phi": (-160, -60),
    "psi": (-60, 180),
}


def dipeptide_system() -> openmm.System:
    topology = app.Topology()
    chain = topology.addChain()
    residues = {name: topology.addResidue(name, chain) for name in ("ACE", "ALA", "NME")}
    atoms: list[Any] = []
    for residue, name, earlier, *_ in ATOMS:
        atoms.append(topology.addAtom(name, app.Element.getBySymbol(name[0]), residues[residue]))
        for partner in earlier[:1]:
            topology.addBond(atoms[partner], atoms[-1])
    return app.ForceField("amber14-all.xml").createSystem(topology, removeCMMotion=False)


def conformers(rng: np.random.Generator) -> Tensor:
    def unit(vectors: np.ndarray) -> np.ndarray:
        return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)

    turns = {name: rng.uniform(low, high, (CONFORMERS, 1)) for name, (low, high) in ROTORS.items()}
    x = np.zeros((len(ATOMS), CONFORMERS, 3))
    for i, (_, _, earlier, bond, angle, dihedral, rotor) in enumerate(ATOMS):
        theta, psi = math.radians(angle), np.radians(dihedral + (turns[rotor] if rotor else 0))
        if len(earlier) == 1:
            x[i, :, 0] = bond
        elif len(earlier) == 2:
            x[i] = x[1] + bond * np.array([-math.cos(theta), math.sin(theta), 0])
        elif earlier:
            near, middle, far = x[list(earlier)]
            axis = unit(near - middle)
            normal = unit(np.cross(middle - far, axis))
            across = np.cos(psi) * np.cross(normal, axis) + np.sin(psi) * normal
            x[i] = near + bond * (math.sin(theta) * across - math.cos(theta) * axis)
    return torch.tensor((x + rng.normal(0, 0.002, x.shape)).swapaxes(0, 1).copy()).float()


def looped(model: torchff.Model) -> Calculator:
    def calculate(frames: Tensor) -> tuple[Tensor, Tensor]:
        energies, forces = zip(*map(model.energy_and_forces, frames), strict=True)
        return torch.stack(energies), torch.stack(forces)

    return calculate


def pair_table(term: Any) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """Both atoms, C·qi·qj, σ² and 4ε of every pair that interacts, combined once beforehand."""
    assert len(term.exception_pairs) == 0
    scales = 1 - torch.eye(term.num_atoms).expand(2, -1, -1)
    factors = torch.tensor([[term.coulomb_scale], [term.lennard_jones_scale]])
    for pairs, value in ((term.exclusions, torch.tensor(0.0)), (term.scaled_pairs, factors)):
        scales[:, pairs.amin(1), pairs.amax(1)] = value
    i, j = scales[0].triu().nonzero().unbind(1)
    coulomb = term.coulomb_constant * scales[0, i, j] * term.charges[i] * term.charges[j]
    depth = 4 * scales[1, i, j] * (term.epsilon[i] * term.epsilon[j]).sqrt()
    return i, j, coulomb, ((term.sigma[i] + term.sigma[j]) / 2) ** 2, depth


def compiled(model: torchff.Model) -> Calculator:
    """The frames are on the last axis, where the compiler can fill SIMD registers with them."""
    terms: dict[str, Any] = dict(model.terms)
    bond, angle, torsion = terms["bond"], terms["angle"], terms["torsion"]
    first, second, coulomb, sigma_squared, depth = pair_table(terms["nonbonded"])

    def links(x: Tensor, rows: Tensor) -> list[Tensor]:
        return [x[:, rows[:, n + 1]] - x[:, rows[:, n]] for n in range(rows.shape[1] - 1)]

    def dot(u: Tensor, v: Tensor) -> Tensor:
        return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]

    def cross(u: Tensor, v: Tensor) -> Tensor:
        return torch.stack([u[n - 2] * v[n - 1] - u[n - 1] * v[n - 2] for n in range(3)])

    @torch.compile(fullgraph=True)
    def energy(x: Tensor) -> Tensor:
        (u,) = links(x, bond.atoms)
        bonds = 0.5 * bond.k[:, None] * (dot(u, u).sqrt() - bond.b0[:, None]) ** 2
        u, v = links(x, angle.atoms)
        theta = torch.acos(-dot(u, v) * (dot(u, u) * dot(v, v)).rsqrt())
        angles = 0.5 * angle.k[:, None] * (theta - angle.theta0[:, None]) ** 2
        u, v, w = links(x, torsion.atoms)
        near, far = cross(u, v), cross(v, w)
        psi = torch.atan2(dot(v, v).sqrt() * dot(near, w), dot(near, far))
        phases = torsion.periodicity[:, None] * psi - torsion.phase[:, None]
        torsions = torsion.k[:, None] * (1 + phases.cos())
        u = x[:, second] - x[:, first]
        inverse = dot(u, u).rsqrt()
        sixth = (sigma_squared[:, None] * inverse**2) ** 3
        pairs = coulomb[:, None] * inverse + depth[:, None] * sixth * (sixth - 1)
        return bonds.sum(0) + angles.sum(0) + torsions.sum(0) + pairs.sum(0)

    def calculate(frames: Tensor) -> tuple[Tensor, Tensor]:
        x = frames.permute(2, 1, 0).contiguous().requires_grad_()
        energies = energy(x)
        (gradient,) = torch.autograd.grad(energies.sum(), x)
        return energies.detach(), -gradient.permute(2, 1, 0)

    return calculate


def measure(options: Options) -> Figures:
    model = torchff.from_openmm(dipeptide_system()).requires_grad_(False)
    rng = np.random.default_rng(0)
    batches = [conformers(rng) for _ in range(BATCHES)]
    calculators: dict[str, tuple[Calculator, int]] = {
        "One batch": (model.energy_and_forces, 5),
        "A Python loop over the frames": (looped(model), 1),
        "The same energy in PyTorch, under `torch.compile`": (compiled(model), 5),
    }
    expected, *others = (calculate(batches[-1]) for calculate, _ in calculators.values())
    error = max(
        float((found - value).abs().max() / value.abs().max())
        for results in others
        for found, value in zip(results, expected, strict=True)
    )
    if not error < TOLERANCE:
        raise RuntimeError(f"The three disagree, by {error:.0e} of the largest value.")
    racers = {name: racer(each, batches * n) for name, (each, n) in calculators.items()}
    best = best_times(racers, options.count(ROUNDS))
    table = [
        {"": name, "Time": duration(own), "Against the batch": rounded(own / best["One batch"], 2)}
        for name, own in best.items()
    ]
    return Figures([table], describe_machine())
