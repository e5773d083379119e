"""Small systems with virtual sites."""

import numpy as np
import torch

import torchff
from torchff.site_kinds import AverageSites, LocalFrameSites, OutOfPlaneSites
from torchff.sites import VirtualSites

# Every kind, and chains of sites that run both up and down the indices.
AVERAGES = {0: ([7, 4], [0.3, 0.7]), 4: ([1, 2, 3], [0.5, 0.2, 0.3]), 9: ([8, 10], [1.4, -0.4])}
OUT_OF_PLANE = {7: ([2, 4, 5], [0.3, -0.4, 5.0])}
LOCAL = {
    6: (
        [1, 2, 0, 5],
        [0.4, 0.3, 0.2, 0.1],
        [-1, 0.5, 0.2, 0.3],
        [0, -1, 2, -1],
        [0.05, -0.1, 0.08],
    ),
    11: ([10, 8], [1, 0], [1, -1], [0, 0], [0.06, 0, 0]),  # as a halogen's lone pair has no y axis
}
SITES = sorted([*AVERAGES, *OUT_OF_PLANE, *LOCAL])
ATOMS = [each for each in range(12) if each not in SITES]
BOX = np.array([[1.9, 0, 0], [0.5, 2.0, 0], [-0.4, 0.6, 2.1]])
CHARGES = np.random.default_rng(0).normal(0, 0.3, 12)


def tangle_sites(start=0):
    kinds = {AverageSites: AVERAGES, OutOfPlaneSites: OUT_OF_PLANE, LocalFrameSites: LOCAL}
    return [
        kind([start + atom], start + np.array([parents]), *rest)
        for kind, rows in kinds.items()
        for atom, (parents, *rest) in rows.items()
    ]


def tangle(dtype=torch.float64, copies=1, **options):
    """A model whose terms act on atoms and sites alike."""
    starts = 12 * np.arange(copies)
    bonds = (starts[:, None, None] + [[0, 3], [6, 9], [7, 11]]).reshape(-1, 2)
    terms = {
        "bond": torchff.HarmonicBond(bonds, 0.2, 300.0, dtype=dtype),
        "pairs": torchff.Nonbonded(np.tile(CHARGES, copies), 0.1, 0.0, cutoff=0.9, dtype=dtype),
    }
    sites = VirtualSites([each for start in starts for each in tangle_sites(start)], **options)
    masses = np.tile(12.0 * np.isin(np.arange(12), ATOMS), copies)
    return torchff.Model(terms, masses=masses, virtual_sites=sites)


def tangle_coords(seed=0, dtype=torch.float64):
    """The sites' rows are NaN."""
    coords = np.random.default_rng(seed).uniform(-0.25, 0.25, (12, 3))
    coords[SITES] = np.nan
    return torch.tensor(coords, dtype=dtype)


def tangle_by_hand(coords):
    """The sites from their definitions, for whole molecules."""

    def weighted(parents, weights):
        return sum(weight * at(parent) for parent, weight in zip(parents, weights, strict=True))

    def at(atom):
        if atom in AVERAGES:
            return weighted(*AVERAGES[atom])
        if atom in OUT_OF_PLANE:
            parents, (w12, w13, across) = OUT_OF_PLANE[atom]
            first, second, third = map(at, parents)
            r12, r13 = second - first, third - first
            return first + w12 * r12 + w13 * r13 + across * torch.linalg.cross(r12, r13)
        if atom not in LOCAL:
            return coords[atom]
        parents, *weights, position = LOCAL[atom]
        origin, x, y = (weighted(parents, each) for each in weights)
        x = x / x.norm()
        if not any(weights[2]):
            return origin + position[0] * x
        y = y - x * (x @ y)
        y = y / y.norm()
        return origin + position[0] * x + position[1] * y + position[2] * torch.linalg.cross(x, y)

    return torch.stack([at(atom) for atom in range(12)])


_ANGLE, _BOND = np.radians(104.52), 0.09572
_WATER = _BOND * np.array([[0, 0, 0], [1, 0, 0], [np.cos(_ANGLE), np.sin(_ANGLE), 0], [0, 0, 0]])
SIDES = [_BOND, _BOND, 2 * _BOND * np.sin(_ANGLE / 2)]
TRIANGLE = [[0, 1], [0, 2], [1, 2]]
WEIGHTS = [0.786646558, 0.106676721, 0.106676721]
WATER_MASSES, WATER_CHARGES = [16.0, 1.0, 1.0, 0.0], [0, 0.52422, 0.52422, -1.04844]
WATER_EPSILON, WATER_SIGMA = [0.680946, 0, 0, 0], 0.316435
EDGE, CUTOFF, ALPHA, MESH = 1.3, 0.6, 6.0, (20, 20, 20)


def four_site_water(dtype=torch.float64, periodic=True):
    """Eight rigid TIP4P-Ew molecules: the model, coordinates (NaN for the sites) and box."""
    rng = np.random.default_rng(0)
    centres = 0.32 * np.indices((2, 2, 2)).reshape(3, -1).T - 0.1
    coords = np.concatenate(
        [_WATER @ np.linalg.qr(rng.normal(size=(3, 3)))[0] + c for c in centres]
    )
    coords[3::4] = np.nan
    oxygens = 4 * np.arange(8)
    pme = {"cutoff": CUTOFF, "electrostatics": torchff.PME(ALPHA, MESH)} if periodic else {}
    pairs = torchff.Nonbonded(
        WATER_CHARGES * 8, WATER_SIGMA, WATER_EPSILON * 8, periodic_exceptions=False, dtype=dtype,
        exclusions=(oxygens[:, None, None] + np.transpose(np.triu_indices(4, 1))).reshape(-1, 2),
        **pme,
    )  # fmt: skip
    model = torchff.Model(
        {"nonbonded": pairs},
        masses=WATER_MASSES * 8,
        constraint_pairs=(oxygens[:, None, None] + TRIANGLE).reshape(-1, 2),
        constraint_lengths=SIDES * 8,
        virtual_sites=AverageSites(oxygens + 3, oxygens[:, None] + [0, 1, 2], WEIGHTS),
    )
    box = EDGE * torch.eye(3, dtype=dtype) if periodic else None
    return model, torch.tensor(coords, dtype=dtype), box
