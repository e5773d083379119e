"""A small AMOEBA system with many kinds of frame and every scale factor, built in OpenMM."""

import numpy as np
import openmm as mm

BOX = np.array([[1.6, 0, 0], [0.3, 1.7, 0], [-0.4, 0.5, 1.8]])
CHAIN = 7
GROUPS = [[0, 1, 2, 3], [4, 5], [6]]
# Axis type, and z, x and y atoms: a chiral frame, and each other type but the threefold, whose
# forces in OpenMM are not its energy's gradient.
FRAMES = [(0, 1, 2, 3), (1, 0, 2, -1), (2, 3, 1, 0), (0, 2, 4, 5), (4, 3, -1, -1), (5, -1, -1, -1)]
FRAMES += [(0, 5, 4, -1)]


def chain_coords(chains=2, seed=0):
    turns = np.arange(CHAIN)
    helix = np.stack([0.08 * np.cos(1.9 * turns), 0.08 * np.sin(1.9 * turns), 0.07 * turns], 1)
    starts = np.arange(chains)[:, None, None] * [0.38, 0.1, 0.05]
    noise = np.random.default_rng(seed).normal(0, 0.008, (chains * CHAIN, 3))
    return (starts + helix).reshape(-1, 3) + noise


def chain_system(chains=2, polarization="Mutual", periodic=False, charge=0.0):
    rng, force, system = np.random.default_rng(1), mm.AmoebaMultipoleForce(), mm.System()
    charges = rng.normal(0, 0.3, chains * CHAIN)
    charges += (charge - charges.sum()) / len(charges)
    for atom, own_charge in enumerate(charges):
        start, place = atom - atom % CHAIN, atom % CHAIN
        quadrupole = rng.normal(0, 1e-4, (3, 3))
        quadrupole = quadrupole + quadrupole.T - np.eye(3) * 2 * quadrupole.trace() / 3
        dipole = rng.normal(0, 5e-3, 3)
        kind, *axes = FRAMES[place]
        if kind == force.ZOnly:  # OpenMM demands this symmetry
            dipole, quadrupole = dipole * [0, 0, 1], np.diag([1e-4, 1e-4, -2e-4])
        if kind == force.NoAxisType:  # and applies no torque here
            dipole, quadrupole = 0 * dipole, 0 * quadrupole
        axes = [-1 if each < 0 else start + each for each in axes]
        alpha = 0.0 if atom == 1 else rng.uniform(4e-4, 1.2e-3)
        thole = rng.uniform(0.2, 0.45)
        force.addMultipole(
            own_charge, dipole, quadrupole.flatten(), kind, *axes, thole, alpha ** (1 / 6), alpha
        )
        for bonds in range(1, 5):
            near = [start + each for each in (place - bonds, place + bonds) if 0 <= each < CHAIN]
            force.setCovalentMap(atom, bonds - 1, near)
        (group,) = (each for each in GROUPS if place in each)
        force.setCovalentMap(atom, force.PolarizationCovalent11, [start + each for each in group])
        system.addParticle(12.0)
    force.setPolarizationType(getattr(force, polarization))
    force.setMutualInducedTargetEpsilon(1e-10)
    force.setMutualInducedMaxIterations(200)
    if periodic:
        force.setNonbondedMethod(force.PME)
        force.setCutoffDistance(0.7)
        force.setPMEParameters(4.0, 15, 16, 18)
        system.setDefaultPeriodicBoxVectors(*BOX)
    system.addForce(force)
    return system
