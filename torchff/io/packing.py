"""An OpenMM topology as the tables that a checkpoint holds."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from .extras import require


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
