"""AMOEBA's valence terms, assigned by Tinker's rules to the forces that OpenMM defines for them.

OpenMM's own assignment fails on a system that lacks one kind of angle, skips missing entries and
wildcards, takes no constraints, and treats D-amino acids as L.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import combinations, product
from typing import Any

import numpy as np

from ...units import ANGSTROM, KILOCALORIE
from ..extras import require
from ..labels import describe_atom
from .coordinates import Structure
from .keywords import ANGLE_SERIES, OPBEND_SERIES
from .parameters import Entry, Parameters

Row = tuple[int, ...]

_DEGREE = math.pi / 180
_PER_NM = KILOCALORIE / ANGSTROM
_PER_NM2 = _PER_NM / ANGSTROM
_PER_DEGREE2 = KILOCALORIE * _DEGREE**2


def torsions_of(neighbors: list[list[int]]) -> Iterator[Row]:
    for b, c in _bonds_of(neighbors):
        for a, d in product(neighbors[b], neighbors[c]):
            if len({a, b, c, d}) == 4:
                yield a, b, c, d


def _bonds_of(neighbors: list[list[int]]) -> list[tuple[int, int]]:
    return [(a, b) for a, own in enumerate(neighbors) for b in own if a < b]


class Valence:
    def __init__(self, structure: Structure, parameters: Parameters, topology: Any) -> None:
        self.parameters, self.atoms = parameters, list(topology.atoms())
        self.neighbors, self.types = structure.neighbors, structure.types
        self.classes = [parameters.types[each].atom_class for each in self.types]
        self.elements = [parameters.types[each].atomic_number for each in self.types]
        self.builders = require("openmm.app.internal.amoebaforces")
        self.lengths: dict[Row, float] = {}
        self.angles: dict[Row, float] = {}  # in radians, and like the lengths in both directions

    def add_to(self, system: Any, constraints: str | None, rigid_water: bool) -> None:
        self.system = system
        self.rigid = [rigid_water and atom.residue.name == "HOH" for atom in self.atoms]
        self._add_bonds(constraints)
        self._add_angles()
        self._add_out_of_plane_bends()
        self._add_torsions()
        self._add_pi_torsions()
        self._add_torsion_torsions()

    def _force(self, kind: str, *settings: float) -> Any:
        return getattr(self.builders, f"Amoeba{kind}ForceBuilder")(*settings).getForce(self.system)

    def _key(self, atoms: Sequence[int]) -> Row:
        return tuple(self.classes[atom] for atom in atoms)

    def _missing(self, keyword: str, atoms: Sequence[int]) -> ValueError:
        return ValueError(
            f"there is no {keyword} entry for the classes {' '.join(map(str, self._key(atoms)))},"
            f" which {describe_atom(self.atoms[atoms[1]])} needs"
        )

    def _add_bonds(self, constraints: str | None) -> None:
        number, table = self.parameters.number, self.parameters.table("bond")
        series = number("bond-cubic") * 10, number("bond-quartic") * 100
        force = self._force("Bond", *series)
        for a, b in _bonds_of(self.neighbors):
            if not (entry := table.get(self._key((a, b)))):
                raise self._missing("bond", (a, b))
            k, length = entry.values[0], entry.values[1] * ANGSTROM
            self.lengths[a, b] = self.lengths[b, a] = length
            has_hydrogen = 1 in (self.elements[a], self.elements[b])
            if self.rigid[a] or constraints == "all-bonds" or (constraints and has_hydrogen):
                self.system.addConstraint(a, b, length)
            elif k:
                force.addBond(a, b, [length, k * _PER_NM2])

    def _add_angles(self) -> None:
        series = [self.parameters.number(name) for name in ANGLE_SERIES]
        plain_force, planar_force = (
            self._force("Angle", *series),
            self._force("InPlaneAngle", *series),
        )
        stretch_force, spring_force = self._force("StretchBend"), self._force("UreyBradley")
        plain, planar, stretches, springs = map(
            self.parameters.table, ("angle", "anglep", "strbnd", "ureybrad")
        )
        # Files from before the keyword anglep imply it wherever there is an out-of-plane bend.
        bends = self.parameters.entries["opbend"] if self.parameters.predates_anglep else []
        implied = {each.atoms[1] for each in bends}
        for b, own in enumerate(self.neighbors):
            for a, c in combinations(own, 2):
                key, others = self._key((a, b, c)), [atom for atom in own if atom not in (a, c)]
                entry = plain.get(key) or (planar.get(key) if len(others) == 1 else None)
                if not entry or not (ideal := self._ideal_angle(entry, others)):
                    raise self._missing("angle", (a, b, c))
                self.angles[a, b, c] = self.angles[c, b, a] = angle = ideal * _DEGREE
                arms = [self.lengths[a, b], self.lengths[b, c]]
                if self.rigid[b]:
                    span = math.dist(
                        [arms[0], 0], arms[1] * np.array([np.cos(angle), np.sin(angle)])
                    )
                    self.system.addConstraint(a, c, span)
                    continue
                values = [ideal, entry.values[0] * _PER_DEGREE2]
                if len(others) == 1 and (key not in plain or key[1] in implied):
                    planar_force.addBond([a, b, c, *others], values)
                else:
                    plain_force.addAngle(a, b, c, values)
                if (entry := stretches.get(key)) and any(entry.values):
                    ks = entry.values if entry.atoms == key else entry.values[::-1]
                    stretch_force.addBond(
                        [a, b, c], [*arms, angle, *(k * _PER_NM * _DEGREE for k in ks)]
                    )
                if entry := springs.get(key):
                    k, length = entry.values
                    spring_force.addBond(a, c, length * ANGSTROM, 2 * k * _PER_NM2)

    def _ideal_angle(self, entry: Entry, others: list[int]) -> float:
        """An entry may give one for each number of further hydrogens. Zero stands for none."""
        ideals, hydrogens = entry.values[1:], sum(self.elements[atom] == 1 for atom in others)
        if not any(ideals[1:]):
            return ideals[0]
        return ideals[hydrogens] if hydrogens < len(ideals) else 0.0

    def _add_out_of_plane_bends(self) -> None:
        table: dict[Row, float] = {}
        for entry in reversed(self.parameters.entries["opbend"]):
            table[(*entry.atoms[:2], *sorted(entry.atoms[2:]))] = entry.values[0]
        centres = {key[1] for key in table}
        force = self._force("OutOfPlaneBend", *map(self.parameters.number, OPBEND_SERIES))
        for b, own in enumerate(self.neighbors):
            if len(own) != 3 or self.classes[b] not in centres:
                continue
            for a, c, d in (own, own[1:] + own[:1], own[2:] + own[:2]):
                bent, centre, *plane = self._key((d, b, a, c))
                keys = [(bent, centre, *sorted(plane)), (bent, centre, 0, 0), (0, centre, 0, 0)]
                if (k := next((table[key] for key in keys if key in table), None)) is None:
                    raise self._missing("opbend", (d, b, a, c))
                if k:
                    force.addBond([a, b, c, d], [k * _PER_DEGREE2])
        if force.getNumBonds():
            self.parameters.check_choice("opbendtype")

    def _add_torsions(self) -> None:
        force, unit = self._force("Torsion"), self.parameters.number("torsionunit") * KILOCALORIE
        stretch_force, angle_force = self._force("StretchTorsion"), self._force("AngleTorsion")
        table, stretches, bends = map(self.parameters.table, ("torsion", "strtors", "angtors"))
        for row in torsions_of(self.neighbors):
            a, b, c, d = key = self._key(row)
            if not (
                entry := self._torsion(table, [key], [(a, b, c, 0), (0, b, c, d)], [(0, b, c, 0)])
            ):
                raise self._missing("torsion", row)
            phases = [0.0, 0.0, 0.0]
            for k, phase, fold in np.reshape(entry.values, (-1, 3)).tolist():
                if fold not in range(1, 7):
                    raise ValueError(f"a torsion's periodicity must be 1 to 6 ({entry.where})")
                if k:
                    force.addTorsion(*row, int(fold), phase * _DEGREE, k * unit)
                if fold <= 3:
                    phases[int(fold) - 1] = -phase * _DEGREE  # the couplings add their phase
            if (entry := stretches.get(key)) and any(entry.values):
                atoms = row if entry.atoms == key else row[::-1]
                lengths = [self.lengths[atoms[i : i + 2]] for i in range(3)]
                stretch_force.addBond(atoms, [k * _PER_NM for k in entry.values] + lengths + phases)
            if (entry := bends.get(key)) and any(entry.values):
                atoms = row if entry.atoms == key else row[::-1]
                angles = [self.angles[atoms[:3]], self.angles[atoms[1:]]]
                angle_force.addBond(
                    atoms, [k * KILOCALORIE for k in entry.values] + angles + phases
                )

    def _torsion(self, table: dict[Row, Entry], *levels: list[Row]) -> Entry | None:
        """The entry that prevails among those with the fewest wildcards."""
        for keys in levels:
            if found := [table[key] for key in keys if key in table]:
                return (
                    found[0]
                    if len(found) == 1
                    else min(found, key=self.parameters.entries["torsion"].index)
                )
        return None

    def _add_pi_torsions(self) -> None:
        force, table = self._force("PiTorsion"), self.parameters.table("pitors")
        unit = self.parameters.number("pitorsunit") * KILOCALORIE
        for a, b in _bonds_of(self.neighbors):
            first, last = ([x for x in self.neighbors[end] if x not in (a, b)] for end in (a, b))
            if len(first) == len(last) == 2 and (entry := table.get(self._key((a, b)))):
                force.addBond([*first, a, b, *last], [entry.values[0] * unit])

    def _add_torsion_torsions(self) -> None:
        force, table = self._force("TorsionTorsion"), self.parameters.table("tortors")
        centres = {key[2] for key in table}
        grids: dict[Row, int] = {}
        for c, own in enumerate(self.neighbors):
            for b, d in combinations(own if self.classes[c] in centres else (), 2):
                for a, e in product(self.neighbors[b], self.neighbors[d]):
                    row, key = (a, b, c, d, e), self._key((a, b, c, d, e))
                    if len(set(row)) < 5 or not (entry := table.get(key)):
                        continue
                    if entry.atoms not in grids:
                        grids[entry.atoms] = len(grids)
                        force.setTorsionTorsionGrid(grids[entry.atoms], _grid(entry))
                    marker = self._chiral_marker([atom for atom in own if atom not in (b, d)])
                    atoms = row if entry.atoms == key else row[::-1]
                    force.addTorsionTorsion(*atoms, marker, grids[entry.atoms])

    def _chiral_marker(self, others: list[int]) -> int:
        """Of a tetrahedral centre's two other atoms, the one whose side tells its hand."""
        ranks = [(self.elements[atom], self.types[atom]) for atom in others]
        return others[ranks[1] > ranks[0]] if len(others) == 2 and ranks[0] != ranks[1] else -1


def _grid(entry: Entry) -> np.ndarray:
    """Both angles and the energy, with the first angle along the first axis."""
    shape, points = [int(size) for size in entry.values[:2]], np.reshape(entry.values[2:], (-1, 3))
    if [len(set(column)) for column in points.T[:2]] != shape or len(points) != math.prod(shape):
        raise ValueError(f"the points of a tortors entry must fill its grid ({entry.where})")
    points = points[np.lexsort((points[:, 1], points[:, 0]))] * [1, 1, KILOCALORIE]
    return points.reshape(*shape, 3)
