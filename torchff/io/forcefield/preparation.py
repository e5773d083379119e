"""Adds hydrogens, water and ions to a structure, through OpenMM's Modeller."""

from __future__ import annotations

import math
import random
import string
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..boxes import openmm_vectors
from ..extras import require
from ..frames import Frame
from ..tables import plain

# Lattice vectors for a unit distance between images, in the reduced form that files need.
_CELLS = {
    "cube": np.eye(3),
    "dodecahedron": np.array([[2, 0, 0], [0, 2, 0], [1, 1, math.sqrt(2)]]) / 2,
    "octahedron": np.array([[3, 0, 0], [1, math.sqrt(8), 0], [-1, math.sqrt(2), math.sqrt(6)]]) / 3,
}
BOX_SHAPES = (*_CELLS, "input")
POSITIVE_IONS = ("Na+", "K+", "Li+", "Rb+", "Cs+")
NEGATIVE_IONS = ("Cl-", "Br-", "F-", "I-")


@dataclass(frozen=True)
class Preparation:
    """What to do to a structure, in this order. docs/run.md explains each field."""

    remove: Sequence[str] = ()
    add_hydrogens: bool = False
    ph: float = 7.0
    solvate: bool = False
    padding: float = 1.0  # nm
    box_shape: str = "cube"
    salt: float = 0.0  # mol/L
    positive_ion: str = "Na+"
    negative_ion: str = "Cl-"


def remove_residues(topology: Any, frame: Frame, names: Sequence[str]) -> tuple[Any, Frame]:
    present = {residue.name for residue in topology.residues()}
    if absent := [name for name in names if name not in present]:
        raise ValueError(f"there is no residue {absent[0]} to remove, only {_listed(present)}")
    if not present.difference(names):
        raise ValueError(f"removing {_listed(present)} would leave no atoms")
    modeller = modeller_for(topology, frame)
    modeller.delete([residue for residue in topology.residues() if residue.name in names])
    return modeller.topology, Frame(coords_of(modeller), frame.box)


def add_hydrogens(
    topology: Any, frame: Frame, forcefield: Any | None, ph: float, seed: int
) -> tuple[Any, Frame]:
    """The same seed gives the same atoms in the same places, here and in `solvate`."""
    modeller = modeller_for(topology, frame)
    # The faster platforms sum forces in an order that changes from run to run.
    platform = require("openmm").Platform.getPlatform("Reference")
    with seeded(seed):
        modeller.addHydrogens(forcefield, pH=ph, platform=platform)
    return modeller.topology, Frame(coords_of(modeller), frame.box)


def solvate(
    topology: Any, frame: Frame, forcefield: Any, water: str, preparation: Preparation, seed: int
) -> tuple[Any, Frame]:
    modeller, box = modeller_for(topology, frame), frame.box
    solute, solute_chains = coords_of(modeller), modeller.topology.getNumChains()
    centre = (solute.min(0) + solute.max(0)) / 2
    if preparation.box_shape != "input":
        radius = np.linalg.norm(solute - centre, axis=1).max()
        box = 2 * (radius + preparation.padding) * _CELLS[preparation.box_shape]
    elif box is None:
        raise ValueError("the box shape input fills the structure's own box, and it has none")
    with seeded(seed):
        modeller.addSolvent(
            forcefield,
            model=water,
            boxVectors=openmm_vectors(box),
            positiveIon=preparation.positive_ion,
            negativeIon=preparation.negative_ion,
            ionicStrength=preparation.salt * require("openmm.unit").molar,
        )
    _name_new_chains(modeller.topology, solute_chains)
    # In the middle of the cell, wrapping leaves the chains of a complex together.
    return modeller.topology, Frame(coords_of(modeller) - centre + box.sum(0) / 2, box)


def _name_new_chains(topology: Any, first: int) -> None:
    chains = list(topology.chains())
    taken = {chain.id for chain in chains[:first]}
    free = (letter for letter in string.ascii_uppercase if letter not in taken)
    for chain, letter in zip(chains[first:], free, strict=False):
        chain.id = letter
        for number, residue in enumerate(chain.residues(), 1):
            residue.id = str(number)


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Modeller draws from Python's global generator."""
    state = random.getstate()
    random.seed(seed)
    try:
        yield
    finally:
        random.setstate(state)


def modeller_for(topology: Any, frame: Frame) -> Any:
    positions = openmm_vectors(frame.coords) * require("openmm.unit").nanometer
    return require("openmm.app").Modeller(topology, positions)


def coords_of(modeller: Any) -> np.ndarray:
    return np.array(plain(modeller.positions), dtype=np.float64)


def _listed(names: set[str]) -> str:
    return ", ".join(sorted(names))
