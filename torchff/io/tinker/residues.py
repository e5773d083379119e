"""Makes a topology for a Tinker structure, whose file has no residues."""

from __future__ import annotations

from collections import Counter
from itertools import groupby
from types import SimpleNamespace
from typing import Any

from ..extras import require
from .coordinates import Structure

_Molecule = tuple[tuple[int, tuple[int, ...]], ...]  # each atom's element and neighbors


def make_topology(structure: Structure, elements: list[int]) -> Any:
    """In the file's order. Atoms of one residue that share a name are numbered."""
    app = require("openmm.app")
    topology, chain, polymer = app.Topology(), None, None
    residues = _residues(structure.neighbors, elements)
    for (own_polymer, _, name), run in groupby(range(len(elements)), residues.__getitem__):
        if chain is None or own_polymer != polymer:
            chain, polymer = topology.addChain(), own_polymer
        residue, atoms = topology.addResidue(name, chain), list(run)
        counts, seen = Counter(structure.names[atom] for atom in atoms), Counter[str]()
        for atom in atoms:
            label = structure.names[atom]
            seen[label] += 1
            element = app.Element.getByAtomicNumber(elements[atom]) if elements[atom] else None
            topology.addAtom(label + str(seen[label]) * (counts[label] > 1), element, residue)
    listed = list(topology.atoms())
    for atom, own in enumerate(structure.neighbors):
        for other in own:
            if atom < other:
                topology.addBond(listed[atom], listed[other])
    return topology


def _residues(neighbors: list[list[int]], elements: list[int]) -> dict[int, tuple[int, int, str]]:
    """For each atom: the first atom of its polymer or else -1, that of its residue, and a name."""
    found: dict[int, tuple[int, int, str]] = {}
    known: dict[_Molecule, list[tuple[list[int], str]]] = {}
    for first in range(len(neighbors)):
        if first in found:
            continue
        members, frontier = {first}, {first}
        while frontier := {other for atom in frontier for other in neighbors[atom]} - members:
            members |= frontier
        atoms = sorted(members)
        places = {atom: place for place, atom in enumerate(atoms)}
        molecule = tuple((elements[a], tuple(places[b] for b in neighbors[a])) for a in atoms)
        if molecule not in known:
            known[molecule] = _recognize(molecule)
        polymer = first if len(known[molecule]) > 1 else -1
        for own, name in known[molecule]:
            found |= {atoms[place]: (polymer, atoms[min(own)], name) for place in own}
    return found


def _recognize(molecule: _Molecule) -> list[tuple[list[int], str]]:
    """OpenMM knows water, peptides and nucleic acids, but may drop atoms or count them twice."""
    app, places = require("openmm.app"), list(range(len(molecule)))
    if len(molecule) == 1 and molecule[0][0]:
        return [(places, app.Element.getByAtomicNumber(molecule[0][0]).symbol.upper())]
    atoms = [SimpleNamespace(atomicNumber=number, bonds=list(own)) for number, own in molecule]
    for kind in ("WaterMolecule", "PeptideChain", "NucleicAcidChain"):
        try:
            residues = getattr(app.TinkerFiles, f"_process{kind}")(places, atoms) or []
        except ValueError:  # a base that it does not know
            continue
        if sorted(place for own, _ in residues for place in own) == places:
            return [(own, name.strip() or "UNK") for own, name in residues]
    return [(places, "UNK")]
