"""Small systems for dynamics."""

import math

import numpy as np
import torch

import torchff


def rigid_water(dtype=torch.float32):
    return torchff.water_box(1, rigid=True, dtype=dtype, device=torch.get_default_device())[:3]


def _polygon(corners, side):
    angles = np.arange(corners) * math.tau / corners
    radius = side / (2 * math.sin(math.pi / corners))
    return np.stack(
        [radius * np.cos(angles), radius * np.sin(angles), 0.02 * np.cos(3 * angles)], 1
    )


_WATER = [[0, 0, 0], [-0.0757, -0.0586, 0], [0.0757, -0.0586, 0]]
_TRIANGLE = [[0, 1], [0, 2], [1, 2]]
_METHYL = [[0, 0, 0], [0.063, 0.063, 0.063], [-0.063, -0.063, 0.063], [0.063, -0.063, -0.063]]
# Positions, masses and constraints, for every way that the kernels treat atoms.
_MOLECULES = [
    (_WATER, [16, 1, 1], _TRIANGLE),
    (np.roll(_WATER, 1, 0), [2, 16, 2], _TRIANGLE),
    (np.roll(_WATER, 2, 0), [1, 1, 16], _TRIANGLE),
    (_WATER, [16, 1, 2], _TRIANGLE),
    (_METHYL, [12, 1, 1, 1], [[0, 1], [2, 0], [0, 3]]),
    (_polygon(6, 0.11), [12] * 6, [[n, (n + 1) % 6] for n in range(6)]),
    ([[0, 0, 0], [0.1, 0, 0]], [14, 3], [[0, 1]]),
    ([[0, 0, 0], [0, 0.12, 0]], [14, 16], []),
    ([[0, 0, 0]], [23], []),
]


class Mixture:
    """Two of each molecule on a grid, held apart by soft forces. `fixed` atoms have no mass."""

    box = np.array([[1.8, 0, 0], [0.3, 1.8, 0], [-0.2, 0.4, 1.8]])
    cutoff, alpha, mesh = 0.8, 3.5, (20, 20, 20)

    def __init__(self, fixed=()):
        rng = np.random.default_rng(0)
        sites = (np.indices((3, 3, 3)).reshape(3, -1).T + 0.5) / 3 @ self.box
        coords, masses, pairs, self.bonds, self.exclusions = [], [], [], [], []
        for site, (shape, own, links) in zip(sites, 2 * _MOLECULES, strict=False):
            first = len(masses)
            coords += list(np.array(shape) @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + site)
            masses += own
            pairs += [[first + i, first + j] for i, j in links]
            self.bonds += [[first, first + 1]] if len(own) == 2 and not links else []
            self.exclusions += [[j, i] for i in range(first, len(masses)) for j in range(first, i)]
        self.coords, self.masses, self.pairs = map(np.array, (coords, masses, pairs))
        self.masses = np.where(np.isin(np.arange(len(masses)), fixed), 0.0, self.masses)
        self.lengths = self.spans(self.coords).round(6)
        self.charges = rng.normal(0, 0.15, len(masses))
        self.velocities = (
            rng.normal(size=self.coords.shape) * (2.5 / np.array(masses))[:, None] ** 0.5
        )

    def spans(self, coords):
        return np.linalg.norm(
            coords[..., self.pairs[:, 0], :] - coords[..., self.pairs[:, 1], :], axis=-1
        )

    def model(self, dtype=torch.float64):
        atoms = len(self.masses)
        terms = {
            "bond": torchff.HarmonicBond(self.bonds, 0.125, 2e4, periodic=False, dtype=dtype),
            "nonbonded": torchff.Nonbonded(
                self.charges, np.full(atoms, 0.25), np.full(atoms, 0.3), cutoff=self.cutoff,
                electrostatics=torchff.PME(self.alpha, self.mesh), exclusions=self.exclusions,
                skin=0.05, dispersion_correction=True, dtype=dtype,
            ),
        }  # fmt: skip
        return torchff.Model(
            terms, masses=self.masses, constraint_pairs=self.pairs, constraint_lengths=self.lengths
        )

    def simulation(self, integrator, dtype=torch.float64, replicas=None, model=None, **options):
        coords = torch.tensor(self.coords, dtype=dtype)
        if replicas:
            coords = coords.expand(replicas, -1, -1)
        options = {"seed": 1, "constraint_tolerance": 1e-12} | options
        box = torch.tensor(self.box, dtype=dtype)
        return torchff.Simulation(model or self.model(dtype), coords, box, integrator, **options)


def openmm_system(mm, mixture):
    system, bonds, pairs = mm.System(), mm.HarmonicBondForce(), mm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*mixture.box)
    for mass, charge in zip(mixture.masses, mixture.charges, strict=True):
        system.addParticle(mass)
        pairs.addParticle(charge, 0.25, 0.3)
    for (i, j), length in zip(mixture.pairs.tolist(), mixture.lengths, strict=True):
        system.addConstraint(i, j, length)
    for i, j in mixture.bonds:
        bonds.addBond(i, j, 0.125, 2e4)
    for i, j in mixture.exclusions:
        pairs.addException(i, j, 0, 1, 0)
    pairs.setNonbondedMethod(pairs.PME)
    pairs.setCutoffDistance(mixture.cutoff)
    pairs.setPMEParameters(mixture.alpha, *mixture.mesh)
    system.addForce(bonds)
    system.addForce(pairs)
    return system


class Bias(torch.nn.Module):
    centre, calls_left = 0.0, -1

    def forward(self, coords):
        self.calls_left -= 1
        if self.calls_left == 0:
            raise KeyboardInterrupt
        return 10 * (coords[0, 0] - self.centre) ** 2


def assert_same_state(first, second):
    first, second = first.state_dict(), second.state_dict()
    assert first.keys() == second.keys()
    assert [name for name in first if not torch.equal(first[name], second[name])] == []


def array(values):
    return values.detach().cpu().double().numpy()
