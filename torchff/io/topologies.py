"""Makes, stores, searches and writes OpenMM topologies."""

from __future__ import annotations

import copy
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from .atomic import atomic_writer
from .extras import require
from .source import Frame

_BACKBONE = {"N", "CA", "C", "O"}
_NUCLEIC_BACKBONE = {"P", "O5'", "C5'", "C4'", "C3'", "O3'"}
SELECTIONS = ("heavy", "backbone", "ca")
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
