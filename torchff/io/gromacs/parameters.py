"""Finds the parameters of each interaction by GROMACS's rules.

OpenMM's rules differ in silence, as in which wildcard wins, so it gets every value written out.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from .directives import Directives, fields, integer, reals
from .preprocessor import Line

# For each directive: its table of types, its atoms, and the parameters of each function. More
# numbers than these are the second state of a free-energy calculation.
FORMS: dict[str, tuple[str, int, dict[int, int]]] = {
    "bonds": ("bondtypes", 2, {1: 2, 2: 2}),
    "constraints": ("constrainttypes", 2, {1: 1, 2: 1}),
    "pairs": ("pairtypes", 2, {1: 2}),
    "angles": ("angletypes", 3, {1: 2, 2: 2, 5: 4}),
    "dihedrals": ("dihedraltypes", 4, {1: 3, 2: 2, 3: 6, 4: 3, 5: 4, 9: 3}),
    "cmap": ("cmaptypes", 5, {1: 2}),
    "settles": ("", 1, {1: 2}),
    "virtual_sites2": ("", 3, {1: 1}),
    "virtual_sites3": ("", 4, {1: 2, 3: 2, 4: 3}),
}
_HARMONIC_IMPROPER, _MULTIPLE = 2, 9
_C6_AND_C12, _ARITHMETIC = 1, 2  # combination rules

Key = tuple[str, int, tuple[str, ...]]  # a table, a function and atom types


class AtomType(NamedTuple):
    name: str
    bonded: str  # its name in the tables of bonded types
    atomic_number: str  # or nothing
    values: list[float]  # mass, charge, and two of Lennard-Jones
    particle: str
    line: Line


class ForceField:
    def __init__(self, directives: Directives) -> None:
        line, *others = directives.lines["defaults"]
        if others:
            raise others[0].error("[ defaults ] must have one line in the whole topology")
        function, rule, *rest = fields(line, 2)
        if (
            function != "1"
            or rule not in ("1", "2", "3")
            or reals(line, rest[3:]) not in ([], [12])
        ):
            raise line.error("torchff reads only 12-6 Lennard-Jones, with combination rule 1 to 3")
        self.rule = int(rule)
        self.generates_pairs = bool(rest) and rest[0].lower().startswith("y")
        self.lennard_jones_scale, self.coulomb_scale = [*reals(line, rest[1:3]), 1.0, 1.0][:2]

        types = map(_atom_type, directives.lines["atomtypes"])
        self.atom_types = {each.name: each for each in types}
        self.entries: dict[Key, list[list[float]]] = {}
        widths = {table: width for table, width, _ in FORMS.values() if table}
        for table, width in {**widths, "nonbond_params": 2}.items():
            self._read_table(table, width, directives.lines[table])
        self._matches: dict[Key, list[list[float]] | None] = {}

    def _read_table(self, table: str, width: int, lines: list[Line]) -> None:
        previous = None
        for line in lines:
            words = fields(line, 3)
            if table == "dihedraltypes" and len(words[2]) == 1 and words[2].isdecimal():
                a, b, *rest = words
                are_outer = int(rest[0]) == _HARMONIC_IMPROPER
                words = [*((a, "X", "X", b) if are_outer else ("X", a, b, "X")), *rest]
            if len(words) < width + 2:
                raise line.error(f"an entry of [ {table} ] has too few fields: {line.text!r}")
            function = integer(line, words[width])
            key = _key(table, function, words[:width])
            values = reals(line, words[width + 1 :])
            if function == _MULTIPLE and key == previous and table == "dihedraltypes":
                self.entries[key] += [values] * (values not in self.entries[key])
            else:
                self.entries[key] = [values]
            previous = key

    def find(self, table: str, function: int, types: Sequence[str]) -> list[list[float]] | None:
        """The values of each term, from the first entry with the fewest wildcards."""
        key = _key(table, function, types)
        if key in self.entries or table != "dihedraltypes":
            return self.entries.get(key)
        if key not in self._matches:
            matching = [
                other
                for other in self.entries
                if other[:2] == key[:2] and (_fits(other[2], types) or _fits(other[2], types[::-1]))
            ]
            best = min(matching, key=lambda other: other[2].count("X"), default=None)
            self._matches[key] = best and self.entries[best]
        return self._matches[key]

    def find_map(self, types: Sequence[str], residues: Sequence[str]) -> list[list[float]] | None:
        """An entry may name the residue after each type, as in "XC-ALA" or "N-*"."""
        spellings = [(t, f"{t}-*", f"{t}-{r}") for t, r in zip(types, residues, strict=True)]
        for (table, _, names), values in self.entries.items():
            if table == "cmaptypes" and all(map(tuple.__contains__, spellings, names)):
                return values
        return None

    def generated_pair(self, first: str, second: str) -> list[float]:
        """Lennard-Jones between 1-4 atoms of these types, where no entry gives it."""
        (v1, w1), (v2, w2) = (self.atom_types[name].values[2:] for name in (first, second))
        mixed = [
            (v1 + v2) / 2 if self.rule == _ARITHMETIC else math.sqrt(v1 * v2),
            math.sqrt(w1 * w2),
        ]
        v, w = (self.find("nonbond_params", 1, (first, second)) or [mixed])[0][:2]
        scale = self.lennard_jones_scale
        return [v * scale if self.rule == _C6_AND_C12 else v, w * scale]


def _key(table: str, function: int, types: Sequence[str]) -> Key:
    if table == "dihedraltypes" and function == _MULTIPLE:
        function = 1  # the same formula, with one table
    forward = tuple(types)
    return table, function, forward if table == "cmaptypes" else min(forward, forward[::-1])


def _fits(pattern: Sequence[str], types: Sequence[str]) -> bool:
    return all(wanted in ("X", name) for wanted, name in zip(pattern, types, strict=True))


def _atom_type(line: Line) -> AtomType:
    """The bonded type and the atomic number are both optional."""
    name, *optional, mass, charge, particle, v, w = fields(line, 6)
    if len(optional) > 2 or len(particle) != 1 or not particle.isalpha():
        raise line.error(f"expected a Lennard-Jones atom type, got {line.text!r}")
    number = optional.pop() if optional and optional[-1].lstrip("-").isdecimal() else ""
    bonded = optional[0] if optional else name
    number = number if number.isdecimal() else ""
    return AtomType(name, bonded, number, reals(line, (mass, charge, v, w)), particle.upper(), line)
