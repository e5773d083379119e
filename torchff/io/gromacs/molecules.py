"""One kind of molecule, with every parameter and exclusion written out."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from .directives import Molecule, fields, integer, reals
from .parameters import FORMS, AtomType, ForceField
from .preprocessor import Line

_CONNECTS = 1  # the function of a constraint that counts as a bond


class Row(NamedTuple):
    atoms: tuple[int, ...]  # from zero
    function: int
    values: list[float]
    line: Line


class ExplicitMolecule:
    def __init__(self, molecule: Molecule, forcefield: ForceField) -> None:
        self.name, self.excluded_bonds = molecule.name, molecule.excluded_bonds
        self.forcefield, self._lines = forcefield, molecule.lines
        self.atoms = [fields(line, 5) for line in self._lines["atoms"]]
        self.types = [self._atom_type(*each) for each in enumerate(self._lines["atoms"], 1)]
        self.rows = {
            directive: [
                row for line in self._lines[directive] for row in self._rows(directive, line)
            ]
            for directive in FORMS
        }
        # The two bonds of a settled water, which has no others.
        settled = [(r.atoms[0], r.atoms[0] + h) for r in self.rows["settles"] for h in (1, 2)]
        connected = [row.atoms for row in self.rows["constraints"] if row.function == _CONNECTS]
        self.constrained_bonds = connected + settled
        self.bonds = [row.atoms for row in self.rows["bonds"]] + self.constrained_bonds
        self.exclusions = self._exclusions()
        self._check_pairs()

    def _atom_type(self, number: int, line: Line) -> AtomType:
        words = line.text.split()
        if integer(line, words[0]) != number:
            raise line.error(f"atoms must be numbered from 1 in order: expected {number}")
        reals(line, words[6:8])
        if (found := self.forcefield.atom_types.get(words[1])) is None:
            raise line.error(f"[ atomtypes ] has no {words[1]}")
        if found.particle not in "AVD" or min(found.values[2:]) < 0:
            raise found.line.error("torchff reads neither shells nor negative Lennard-Jones values")
        return found

    def _indices(self, line: Line, words: list[str]) -> tuple[int, ...]:
        indices = tuple(integer(line, word) - 1 for word in words)
        if not all(0 <= index < len(self.atoms) for index in indices):
            raise line.error(f"{self.name} has the atoms 1 to {len(self.atoms)}, got {line.text!r}")
        return indices

    def _rows(self, directive: str, line: Line) -> Iterator[Row]:
        table, width, sizes = FORMS[directive]
        words = fields(line, width)
        atoms = self._indices(line, words[:width])
        function = integer(line, words[width]) if len(words) > width else 1
        if function not in sizes:
            raise line.error(f"torchff does not read function {function} of [ {directive} ]")
        if directive == "settles":
            self._indices(line, [str(atoms[0] + 3)])
        given = reals(line, words[width + 1 :])
        for values in [given] if given else self._look_up(table, function, atoms, line):
            size = sizes[function]
            if directive == "cmap" and len(values) >= size:
                size += int(values[0] * values[1])
            if len(values) < size:
                raise line.error(f"this interaction needs {size} parameters, got {len(values)}")
            yield Row(atoms, function, values[:size], line)

    def _look_up(
        self, table: str, function: int, atoms: tuple[int, ...], line: Line
    ) -> list[list[float]]:
        is_pair = table == "pairtypes"
        types = [self.types[i].name if is_pair else self.types[i].bonded for i in atoms]
        if table == "cmaptypes":
            found = self.forcefield.find_map(types, [self.atoms[i][3] for i in atoms])
        else:
            found = self.forcefield.find(table, function, types)
        if found:
            return found
        if is_pair and self.forcefield.generates_pairs:
            return [self.forcefield.generated_pair(*types)]
        missing = f", and [ {table} ] has none for {' '.join(types)}" if table else ""
        raise line.error(f"it gives no parameters{missing}")

    def _exclusions(self) -> set[tuple[int, int]]:
        neighbors: list[set[int]] = [set() for _ in self.atoms]
        for first, second in self.bonds:
            neighbors[first].add(second)
            neighbors[second].add(first)
        pairs = set()
        for atom in range(len(self.atoms)):
            near = {atom}
            for _ in range(min(self.excluded_bonds, len(self.atoms))):
                near = near.union(*(neighbors[each] for each in near))
            pairs |= {(atom, other) for other in near if other > atom}
        for line in self._lines["exclusions"]:
            atom, *others = self._indices(line, line.text.split())
            pairs |= {(min(atom, other), max(atom, other)) for other in others if other != atom}
        return pairs

    def _check_pairs(self) -> None:
        """GROMACS adds a pair to whatever else acts between its atoms, and OpenMM replaces that."""
        unused = set(self.exclusions)
        for atoms, _, (v, w), line in self.rows["pairs"]:
            if (pair := (min(atoms), max(atoms))) not in unused:
                raise line.error("torchff does not read a pair that is repeated, or not excluded")
            if min(v, w) < 0 or (self.forcefield.rule == 1 and v and not w):
                raise line.error("torchff does not read a pair without repulsion")
            unused.remove(pair)

    def text(self) -> Iterator[str]:
        yield from ("[ moleculetype ]", f"{self.name} {self.excluded_bonds}", "[ atoms ]")
        yield from (" ".join(words[:8]) for words in self.atoms)
        for directive, rows in self.rows.items():
            yield f"[ {directive} ]"
            for atoms, function, values, _ in rows:
                # The only integers that OpenMM does not read as reals are the sizes of a map.
                numbers = (f"{value:.17g}" for value in values)
                yield " ".join([*(str(atom + 1) for atom in atoms), str(function), *numbers])
        yield "[ exclusions ]"
        yield from (f"{first + 1} {second + 1}" for first, second in sorted(self.exclusions))
