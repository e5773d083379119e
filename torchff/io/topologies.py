"""Makes, stores, searches and writes OpenMM topologies."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path
from string import digits
from typing import Any

import numpy as np

from ..masses import HEAVIEST_HYDROGEN
from .atomic import atomic_writer
from .extras import require
from .listings import Label
from .source import Frame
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


def standard_box(box: np.ndarray) -> np.ndarray:
    """The same lattice as files and OpenMM need it: turned to a lower triangle, and reduced."""
    cell = np.tril(box @ _turn(box))
    for row, other in ((2, 1), (2, 0), (1, 0)):
        if abs(ratio := cell[row, other] / cell[other, other]) > 0.5:
            cell[row] -= round(ratio) * cell[other]
    return cell


def standard_frame(frame: Frame) -> Frame:
    if frame.box is None:
        return frame
    return Frame(frame.coords @ _turn(frame.box), standard_box(frame.box))


def _turn(box: np.ndarray) -> np.ndarray:
    if np.linalg.det(box) < 0:
        raise ValueError("the box must be right-handed: change the sign of one of its vectors")
    if not np.triu(box, 1).any() and (box.diagonal() > 0).all():
        return np.eye(3)
    turn, triangle = np.linalg.qr(box.T)
    return turn * np.sign(triangle.diagonal())


def openmm_vectors(rows: np.ndarray) -> list[Any]:
    vector = require("openmm").Vec3
    return [vector(*row) for row in rows.tolist()]


def set_box(topology: Any, box: np.ndarray | None) -> None:
    topology.setPeriodicBoxVectors(None if box is None else openmm_vectors(box))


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


def pack(topology: Any) -> tuple[list[str], dict[str, np.ndarray]]:
    """Distinct strings, and integer tables that refer to them. docs/run.md lists the columns."""
    strings: dict[str, int] = {}

    def index(text: str) -> int:
        return strings.setdefault(text, len(strings))

    def table(rows: Iterable[tuple[int, ...]], columns: int) -> np.ndarray:
        return np.array(list(rows), dtype=np.int64).reshape(-1, columns)

    residues = (
        (each.chain.index, index(each.name), index(each.id), index(each.insertionCode))
        for each in topology.residues()
    )
    atoms = (
        (each.residue.index, index(each.name), index(each.element.symbol if each.element else ""))
        for each in topology.atoms()
    )
    tables = {
        "chains": table(((index(each.id),) for each in topology.chains()), 1),
        "residues": table(residues, 4),
        "atoms": table(atoms, 3),
        "bonds": table(((first.index, second.index) for first, second in topology.bonds()), 2),
    }
    return list(strings), tables


def unpack(strings: list[str], tables: Mapping[str, np.ndarray]) -> Any:
    app = require("openmm.app")
    topology = app.Topology()
    chains = [topology.addChain(strings[name]) for (name,) in tables["chains"].tolist()]
    residues = [
        topology.addResidue(strings[name], chains[chain], strings[number], strings[insertion])
        for chain, name, number, insertion in tables["residues"].tolist()
    ]
    atoms = []
    for residue, name, symbol in tables["atoms"].tolist():
        element = app.element.get_by_symbol(strings[symbol]) if strings[symbol] else None
        atoms.append(topology.addAtom(strings[name], element, residues[residue]))
    for first, second in tables["bonds"].tolist():
        topology.addBond(atoms[first], atoms[second])
    return topology


def with_box(topology: Any, box: np.ndarray | None) -> Any:
    """A topology that shares the atoms of this one. OpenMM's writers take the box from it."""
    boxed = copy.copy(topology)
    set_box(boxed, box)
    return boxed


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
