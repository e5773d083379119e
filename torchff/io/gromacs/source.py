"""A GROMACS topology with its coordinates."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import combinations_with_replacement
from pathlib import Path
from typing import Any

from ...terms import ScaledPairs
from .. import files
from ..convert import Converted
from ..coordinates import read_coordinates
from ..extras import require
from ..labels import describe_atom
from ..listings import check_order
from ..options import Options
from ..parameter_types import AtomTypes, name_by_atom_types
from ..source import Source
from ..tables import exception_table
from .directives import Directives
from .molecules import ExplicitMolecule
from .parameters import ForceField
from .preprocessor import Preprocessor

_PERIODIC, _PERIODIC_IMPROPER = (1, 4, 9), 4  # functions of dihedrals


def preprocessor(options: Options) -> Preprocessor:
    """GROMACS's water models are settled unless FLEXIBLE is defined."""
    flexible = {} if options.rigid_water else {"FLEXIBLE": ""}
    return Preprocessor(options.include_folders(), flexible | options.macros())


class GromacsSource(Source):
    knows_its_box = False

    def __init__(self, path: Path, coordinates: Path, file_format: str, options: Options) -> None:
        reader = preprocessor(options)
        directives = Directives(path, reader.lines(path))
        if unused := sorted(options.macros().keys() - reader.tested):
            warnings.warn(f"{path}: nothing uses the define {', '.join(unused)}", stacklevel=5)
        self.forcefield = ForceField(directives)
        kinds = {molecule.name: molecule for molecule, _ in directives.contents}
        self.kinds = {name: ExplicitMolecule(each, self.forcefield) for name, each in kinds.items()}
        self.contents = [(self.kinds[each.name], count) for each, count in directives.contents]

        # Before anything is built, since a count may be far too large.
        atoms = sum(len(molecule.atoms) * count for molecule, count in self.contents)
        self.frame, labels = read_coordinates(coordinates, file_format, path, atoms)
        names = [words[4] for molecule, _ in self._copies() for words in molecule.atoms]
        check_order(coordinates, labels, path, names)

        # Escapes keep names such as α-D and β-D apart.
        text = "\n".join([*self._text(), ""]).encode("ascii", errors="backslashreplace")
        with files.on_disk(text) as copy, files.blame(f"{path}: not a valid GROMACS topology"):
            self.top = require("openmm.app").GromacsTopFile(copy, includeDir="")
        self.topology = self.top.topology
        self.atoms = list(self.topology.atoms())
        for first, second in self._everywhere(lambda molecule: molecule.constrained_bonds):
            self.topology.addBond(self.atoms[first], self.atoms[second])

    def _text(self) -> Iterator[str]:
        """One file with only what the system uses."""
        forcefield = self.forcefield
        scales = f"{forcefield.lennard_jones_scale!r} {forcefield.coulomb_scale!r}"
        yield from ("[ defaults ]", f"1 {forcefield.rule} yes {scales}", "[ atomtypes ]")
        used = {each.name: each for molecule in self.kinds.values() for each in molecule.types}
        for name, _, atomic_number, (mass, charge, v, w), _, _ in used.values():
            yield f"{name} {atomic_number} {mass!r} {charge!r} A {v!r} {w!r}"
        yield "[ nonbond_params ]"
        for pair in combinations_with_replacement(used, 2):
            for values in forcefield.find("nonbond_params", 1, pair) or ():
                if len(values) < 2 or min(values) < 0:
                    raise ValueError(
                        f"[ nonbond_params ] must have two values that are not negative for"
                        f" {' '.join(pair)}, got {values}"
                    )
                yield f"{' '.join(pair)} 1 {values[0]!r} {values[1]!r}"
        for molecule in self.kinds.values():
            yield from molecule.text()
        yield "[ molecules ]"
        yield from (f"{molecule.name} {count}" for molecule, count in self.contents)

    def _copies(self) -> Iterator[tuple[ExplicitMolecule, int]]:
        """Each molecule, with the index of its first atom."""
        start = 0
        for molecule, count in self.contents:
            for _ in range(count):
                yield molecule, start
                start += len(molecule.atoms)

    def _everywhere(
        self, rows: Callable[[ExplicitMolecule], Iterable[Sequence[int]]]
    ) -> list[tuple[int, ...]]:
        copies = self._copies()
        return [tuple(start + i for i in row) for each, start in copies for row in rows(each)]

    def create_system(self, **arguments: Any) -> Any:
        system = self.top.createSystem(**arguments)
        rows = exception_table(system)
        # OpenMM sets apart all atoms within three bonds, whatever nrexcl is.
        if len(rows) != sum(len(m.exclusions) * n for m, n in self.contents):
            found = {tuple(sorted(pair)) for pair in rows[:, :2].astype(int).tolist()}
            pair = min(found.difference(self._everywhere(lambda molecule: molecule.exclusions)))
            raise ValueError(
                f"{' and '.join(describe_atom(self.atoms[i]) for i in pair)} are within three"
                " bonds but not excluded: torchff does not read an nrexcl below 3 for them"
            )
        return system

    def one_four(self) -> ScaledPairs | None:
        pairs = self._everywhere(lambda molecule: (row.atoms for row in molecule.rows["pairs"]))
        return ScaledPairs(
            pairs, self.forcefield.coulomb_scale, self.forcefield.lennard_jones_scale
        )

    def name_parameters(self, converted: Converted) -> None:
        # OpenMM leaves out the terms that have no amplitude.
        rows = (row for each, _ in self._copies() for row in each.rows["dihedrals"])
        periodic = [row for row in rows if row.function in _PERIODIC and row.values[1]]
        types = [each for molecule, _ in self._copies() for each in molecule.types]
        known = AtomTypes(
            bonded=[each.bonded for each in types],
            lennard_jones=[each.name for each in types],
            charges=[" ".join(words[3:5]) for each, _ in self._copies() for words in each.atoms],
            bonds=self._everywhere(lambda molecule: molecule.bonds),
            are_impropers=[row.function == _PERIODIC_IMPROPER for row in periodic],
        )
        name_by_atom_types(converted, known)
