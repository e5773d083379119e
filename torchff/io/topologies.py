"""Makes, stores, searches and writes OpenMM topologies."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from string import digits
from typing import Any

import numpy as np

from ..masses import HEAVIEST_HYDROGEN
from .atomic import atomic_writer
from .boxes import with_box
from .extras import require
from .frames import Frame
from .listings import Label
from .tables import plain

_BACKBONE = {"N", "CA", "C", "O"}
_NUCLEIC_BACKBONE = {"P", "O5'", "C5'", "C4'", "C3'", "O3'"}
SELECTIONS = ("heavy", "backbone", "ca")
_MOST_MASS_MOVED = 9.5  # daltons
_WIDEST_RESIDUE_NUMBER = 4  # in a PDB file


def water_topology(molecules: int) -> Any:
    """With the atoms of each molecule in the order O, H, H."""
    app = require("openmm.app")
    topology = app.Topology()
    chain = topology.addChain("A")
    for _ in range(molecules):
        residue = topology.addResidue("HOH", chain)
        oxygen = topology.addAtom("O", app.element.oxygen, residue)
        for name in ("H1", "H2"):
            topology.addBond(oxygen, topology.addAtom(name, app.element.hydrogen, residue))
    return topology


def listed_topology(labels: Sequence[Label], masses: np.ndarray) -> Any:
    """With no bonds, and with elements from the masses and the first letters of the names."""
    app = require("openmm.app")
    app.PDBFile._loadNameReplacementTables()
    topology, previous = app.Topology(), None
    chain = topology.addChain("A")
    for label, mass in zip(labels, masses.tolist(), strict=True):
        if label[1:] != previous:
            name = app.PDBFile._residueNameReplacements.get(label.residue, label.residue)
            residue, previous = topology.addResidue(name, chain, label.number), label[1:]
        topology.addAtom(label.atom, _element(mass, label.atom.lstrip(digits)[:1]), residue)
    return topology


@cache
def _element(mass: float, initial: str = "") -> Any:
    elements = require("openmm.app").element
    if not mass > 0:
        return None
    # Up to three hydrogens may have taken mass from the atom, or be part of it.
    if initial in ("C", "N", "O", "S"):
        named = elements.get_by_symbol(initial)
        if -_MOST_MASS_MOVED < mass - plain(named.mass) < HEAVIEST_HYDROGEN:
            return named
    return elements.hydrogen if mass < HEAVIEST_HYDROGEN else elements.Element.getByMass(mass)


def molecule_labels(links: np.ndarray, masses: np.ndarray) -> list[Label]:
    """Names for atoms that have none: a residue ends where no link leads to a later atom."""
    if links.size and not 0 <= links.min() <= links.max() < len(masses):
        raise ValueError(f"bonds, constraints and sites must hold atoms 0 to {len(masses) - 1}")
    reach = np.arange(len(masses))
    np.maximum.at(reach, links.min(1), links.max(1))
    ends = np.flatnonzero(np.maximum.accumulate(reach) == np.arange(len(masses))) + 1
    labels = []
    for number, (start, end) in enumerate(pairwise([0, *ends.tolist()]), 1):
        symbols = [
            each.symbol if each else "M" for each in map(_element, masses[start:end].tolist())
        ]
        is_water = sorted(each for each in symbols if each != "M") == ["H", "H", "O"]
        residue = "HOH" if is_water else symbols[0].upper() if len(symbols) == 1 else "MOL"
        seen: Counter[str] = Counter()
        for symbol in symbols:
            seen[symbol] += 1
            labels.append(Label(f"{symbol.upper()}{seen[symbol]}", residue, str(number)))
    return labels


def select_solute(topology: Any, selection: str) -> list[int]:
    """The atoms that one of SELECTIONS names. Water and single ions are never among them."""
    chosen: list[int] = []
    for residue in topology.residues():
        atoms = list(residue.atoms())
        heavy = [atom for atom in atoms if atom.element and atom.element.atomic_number > 1]
        if len(atoms) == 1 or [atom.element.symbol for atom in heavy] == ["O"]:
            continue
        names = {atom.name for atom in heavy}
        if selection != "heavy":
            wanted: set[str] = set()
            if {"N", "CA", "C"} <= names:
                wanted = {"CA"} if selection == "ca" else _BACKBONE
            elif selection == "backbone" and _NUCLEIC_BACKBONE - {"P"} <= names:
                wanted = _NUCLEIC_BACKBONE
            names &= wanted
        chosen += [atom.index for atom in heavy if atom.name in names]
    return chosen


def write_pdb(path: Path, topology: Any, frame: Frame) -> None:
    """Whole or not at all, with the topology's own chain names and residue numbers if they fit."""
    positions = frame.coords * require("openmm.unit").nanometer
    keep_ids = all(map(_keeps_residues_apart, topology.chains()))
    with atomic_writer(path) as stream:
        writer = require("openmm.app").PDBFile
        writer.writeFile(with_box(topology, frame.box), positions, stream, keepIds=keep_ids)


def _keeps_residues_apart(chain: Any) -> bool:
    """OpenMM replaces a number that is too wide by the residue's place, which may be taken."""
    labels = [
        (each.id if len(each.id) <= _WIDEST_RESIDUE_NUMBER else str(place), each.insertionCode)
        for place, each in enumerate(chain.residues(), 1)
    ]
    return len(set(labels)) == len(labels)
