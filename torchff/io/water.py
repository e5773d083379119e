"""A box of water that needs no input files and no OpenMM."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence
from importlib import resources

import numpy as np
import torch

from ..model import Model
from ..terms import PME, HarmonicAngle, HarmonicBond, Nonbonded, arrays
from .forcefield.source import ForceFieldSource
from .frames import Frame
from .system import MolecularSystem
from .topologies import water_topology

CUTOFF = 0.9
_TOLERANCE = 5e-4
_BYTES_PER_ATOM = 500  # to build the model and call it

# TIP3P with the flexible bonds and angle that OpenMM gives it. Atoms are in the order O, H, H.
MASSES = (15.99943, 1.007947, 1.007947)
_CHARGES = (-0.834, 0.417, 0.417)
_SIGMA = (0.31507524065751241, 1.0, 1.0)
_EPSILON = (0.635968, 0.0, 0.0)
_BOND = (0.09572, 462750.4)
_ANGLE = (1.82421813418, 836.8)


def water_box(
    repeats: int | Sequence[int] = 2,
    *,
    rigid: bool = False,
    dtype: torch.dtype = torch.float32,
    device: torch.device | str = "cpu",
) -> MolecularSystem:
    """TIP3P water at 300 K, with PME at 0.9 nm and the dispersion correction.

    A cube of 216 molecules (648 atoms, 1.864 nm) is tiled `repeats` times along each axis. If
    `rigid`, constraints replace the bonds and angles.
    """
    dtype = arrays.choose_dtype(dtype)
    coords, box = _tile(_tile_counts(repeats))
    oxygens = np.arange(0, len(coords), 3)

    def in_each_molecule(*rows: tuple[int, ...]) -> np.ndarray:
        return (oxygens[:, None, None] + np.array(rows)).reshape(-1, len(rows[0]))

    masses, charges, sigma, epsilon = (
        np.tile(values, len(oxygens)) for values in (MASSES, _CHARGES, _SIGMA, _EPSILON)
    )
    terms = {
        "bond": HarmonicBond(in_each_molecule((0, 1), (0, 2)), *_BOND, periodic=True, dtype=dtype),
        "angle": HarmonicAngle(in_each_molecule((1, 0, 2)), *_ANGLE, periodic=True, dtype=dtype),
        "nonbonded": Nonbonded(
            charges,
            sigma,
            epsilon,
            cutoff=CUTOFF,
            electrostatics=PME.from_tolerance(box, CUTOFF, len(coords), _TOLERANCE),
            dispersion_correction=True,
            exclusions=in_each_molecule((0, 1), (0, 2), (1, 2)),
            dtype=dtype,
        ),
    }
    model = Model(terms, masses=masses)
    if rigid:
        sides = _BOND[0], _BOND[0], 2 * _BOND[0] * math.sin(_ANGLE[0] / 2)
        model = Model(
            {"nonbonded": terms["nonbonded"]},
            masses=masses,
            constraint_pairs=in_each_molecule((0, 1), (0, 2), (1, 2)),
            constraint_lengths=np.tile(sides, len(oxygens)),
        )
    return MolecularSystem(
        model.to(device),
        torch.tensor(coords, dtype=dtype, device=device),
        torch.tensor(box, dtype=dtype, device=device),
        topology=None,
    )


def water_source(repeats: int = 2) -> ForceFieldSource:
    """The same box with a topology, for OpenMM to add constraints to as it does for a file."""
    frame = Frame(*_tile(_tile_counts(repeats)))
    return ForceFieldSource(water_topology(len(frame.coords) // 3), frame, ["tip3p.xml"])


def _tile_counts(repeats: int | Sequence[int]) -> list[int]:
    counts = np.asarray(repeats)
    if counts.shape not in ((), (3,)) or counts.dtype.kind not in "iu" or counts.min() < 1:
        raise ValueError(f"repeats must be a positive integer or three of them, got {repeats!r}")
    tiles = np.broadcast_to(counts, 3).tolist()
    atoms = 648 * math.prod(tiles)
    if atoms * _BYTES_PER_ATOM > os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"):
        raise ValueError(
            f"repeats must give a box that fits in memory, got {repeats!r}, for {atoms:,} atoms"
        )
    return tiles


def _tile(counts: list[int]) -> tuple[np.ndarray, np.ndarray]:
    text = (resources.files("torchff") / "data" / "water216.txt").read_text(encoding="utf-8")
    rows = np.loadtxt(text.splitlines())
    edges, cell = rows[0], rows[1:]
    shifts = np.indices(counts).reshape(3, math.prod(counts)).T * edges
    return (shifts[:, None] + cell).reshape(-1, 3), np.diag(edges * counts)
