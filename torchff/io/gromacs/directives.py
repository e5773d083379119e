"""Sorts the lines of a GROMACS topology by molecule and directive."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path

from .preprocessor import Line

_GLOBAL = {
    "defaults",
    "atomtypes",
    "bondtypes",
    "constrainttypes",
    "angletypes",
    "dihedraltypes",
    "pairtypes",
    "cmaptypes",
    "nonbond_params",
    "molecules",
}
# GROMACS itself no longer reads the last two.
_WITHOUT_ENERGY = {"system", "implicit_genborn_params", "implicit_surface_params"}
_OLD_NAMES = {"dummies2": "virtual_sites2", "dummies3": "virtual_sites3"}
_OF_MOLECULES = {
    *("atoms", "bonds", "pairs", "angles", "dihedrals", "cmap", "exclusions"),
    *("constraints", "settles", "virtual_sites2", "virtual_sites3"),
}
# These matter only if the system holds the molecule.
_UNSUPPORTED = {
    *("pairs_nb", "polarization", "water_polarization", "thole_polarization"),
    *("position_restraints", "distance_restraints", "dihedral_restraints"),
    *("orientation_restraints", "angle_restraints", "angle_restraints_z"),
    *("virtual_sites1", "virtual_sites4", "virtual_sitesn", "dummies1", "dummies4", "dummiesn"),
}


@dataclass
class Molecule:
    name: str
    excluded_bonds: int  # nrexcl
    lines: dict[str, list[Line]] = field(default_factory=lambda: defaultdict(list))


class Directives:
    def __init__(self, path: Path, lines: Iterable[Line]) -> None:
        self.lines: dict[str, list[Line]] = defaultdict(list)
        self._molecules: dict[str, Molecule] = {}
        directive, molecule = None, None
        for line in lines:
            if line.text.startswith("["):
                directive = _directive(line)
                molecule = None if directive == "moleculetype" else molecule
            elif directive is None or directive in _WITHOUT_ENERGY or line.text.startswith("*"):
                continue  # such as the banner of a force field
            elif directive in _GLOBAL:
                self.lines[directive].append(line)
            elif directive == "moleculetype":
                molecule = self._add_molecule(line)
            elif molecule is None:
                raise line.error(f"[ {directive} ] must follow a [ moleculetype ]")
            else:
                molecule.lines[directive].append(line)
        for required in ("molecules", "defaults"):
            if not self.lines[required]:
                raise ValueError(
                    f"{path}: there is no [ {required} ], so the topology may be truncated, or only"
                    " a part of one"
                )
        counted = (self._count(line) for line in self.lines["molecules"])
        self.contents = [(molecule, count) for molecule, count in counted if count]

    def _add_molecule(self, line: Line) -> Molecule:
        name = fields(line, 2)[0]
        if name in self._molecules:
            raise line.error(f"the molecule {name} is defined twice")
        self._molecules[name] = Molecule(name, integer(line, fields(line, 2)[1]))
        return self._molecules[name]

    def _count(self, line: Line) -> tuple[Molecule, int]:
        name, count, *rest = fields(line, 2)
        if rest:
            raise line.error(f"expected a molecule and its count, got {line.text!r}")
        alike = [each for key, each in self._molecules.items() if key.lower() == name.lower()]
        if name not in self._molecules and len(alike) != 1:
            raise line.error(f"no [ moleculetype ] defines {name}")
        molecule = self._molecules.get(name, alike[0])
        if integer(line, count):
            if not molecule.lines["atoms"]:
                raise line.error(f"the molecule {name} has no atoms: its file may be truncated")
            for directive in sorted(_UNSUPPORTED & molecule.lines.keys()):
                raise molecule.lines[directive][0].error(f"torchff does not read [ {directive} ]")
        return molecule, int(count)


def _directive(line: Line) -> str:
    name, bracket, _ = line.text[1:].partition("]")
    name = name.strip().lower().replace("-", "_")
    name = _OLD_NAMES.get(name, name)
    if name == "intermolecular_interactions":
        raise line.error(f"torchff does not read [ {name} ]")
    known = (_GLOBAL, _WITHOUT_ENERGY, _OF_MOLECULES, _UNSUPPORTED, {"moleculetype"})
    if not bracket or not any(name in names for names in known):
        raise line.error(f"{line.text} is not a directive that torchff knows")
    return name


def fields(line: Line, fewest: int) -> list[str]:
    if len(words := line.text.split()) < fewest:
        raise line.error(f"expected at least {fewest} fields, got {line.text!r}")
    return words


def integer(line: Line, word: str) -> int:
    if not word.isdecimal():
        raise line.error(f"expected a whole number, got {word!r}")
    return int(word)


def reals(line: Line, words: Iterable[str]) -> list[float]:
    values = []
    for word in words:
        try:
            values.append(float(word))
        except ValueError:
            raise line.error(f"{word!r} is neither a number nor a defined macro") from None
        if not math.isfinite(values[-1]):
            raise line.error(f"numbers must be finite, got {word}")
    return values
