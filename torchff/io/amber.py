"""An AMBER topology with its coordinates."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ..model import Model
from ..terms import HarmonicAngle, HarmonicBond, Nonbonded, PeriodicTorsion, ScaledPairs
from . import files
from .extras import require
from .parameter_types import either_way, set_types
from .source import Frame, Source, checked_frame
from .trajectory import first_frame, is_trajectory

_FIELD_WIDTH = 12  # of a number in a coordinate file


class AmberSource(Source):
    def __init__(self, prmtop: Path, coordinates: Path, needs_box: bool = True) -> None:
        text = _prmtop_text(prmtop)
        with files.on_disk(text) as copy, files.blame(f"{prmtop}: not a valid prmtop file"):
            self.tables = require("openmm.app.internal.amber_file_parser").PrmtopLoader(copy)
            _check_sections(self.tables._raw_data)
            self.prmtop = require("openmm.app").AmberPrmtopFile(copy)
        self.topology = self.prmtop.topology
        if is_trajectory(coordinates):
            self.frame = first_frame(coordinates, self.topology.getNumAtoms())
            if not self.tables.getIfBox():  # some writers store a box whatever the system
                self.frame = self.frame._replace(box=None)
            elif needs_box and self.frame.box is None:
                raise ValueError(
                    f"{coordinates}, frame 0: expected a box, since {prmtop} is periodic, got none"
                )
            return
        self.frame = _read_coordinates(coordinates)
        if len(self.frame.coords) != self.topology.getNumAtoms():
            raise ValueError(
                f"{coordinates}: expected the {self.topology.getNumAtoms()} atoms of {prmtop},"
                f" got {len(self.frame.coords)}"
            )
        # The topology's own box is that of the day it was built, so it cannot stand in.
        if self.tables.getIfBox() and self.frame.box is None:
            raise ValueError(
                f"{coordinates}: expected a box on the last line, since {prmtop} is periodic:"
                " the file may be truncated"
            )

    def create_system(self, **arguments: Any) -> Any:
        return self.prmtop.createSystem(**arguments)

    def features(self) -> dict[str, str]:
        extensions = " or ".join(self._lennard_jones_extensions())
        return {"CustomNonbondedForce": extensions} if extensions else {}

    def _lennard_jones_extensions(self) -> Iterator[str]:
        if "LENNARD_JONES_CCOEF" in self.tables._raw_data:
            yield "12-6-4 Lennard-Jones terms (the section LENNARD_JONES_CCOEF)"
        try:
            self.tables.getNonbondTerms()
        except require("openmm.app.internal.amber_file_parser").NbfixPresent:
            yield "off-diagonal Lennard-Jones terms (NBFIX)"

    def one_four(self) -> ScaledPairs | None:
        rows = self.tables.get14Interactions()
        if not rows:
            return None
        (scee, scnb), _ = Counter(tuple(row[-2:]) for row in rows).most_common(1)[0]
        return ScaledPairs([row[:2] for row in rows], 1 / scee, 1 / scnb)

    def name_parameters(self, model: Model) -> None:
        types = self.tables.getAtomTypes()
        for term in model.terms.values():
            if isinstance(term, HarmonicBond | HarmonicAngle):
                tag = "Bond" if isinstance(term, HarmonicBond) else "Angle"
                rows = term.atoms.tolist()
                set_types(term, (f"{tag} {either_way(types[i] for i in row)}" for row in rows))
            elif isinstance(term, PeriodicTorsion):
                set_types(term, self._torsion_labels(term))
            elif isinstance(term, Nonbonded):
                set_types(term, (f"Atom {name}" for name in types), ["sigma", "epsilon"])
                # Charges belong to the atoms of a residue, not to their types.
                residues = map(self.tables.getResidueLabel, range(len(types)))
                atoms = zip(residues, self.tables.getAtomNames(), strict=True)
                set_types(term, (f"Residue {group} {name}" for group, name in atoms), ["charges"])

    def _torsion_labels(self, term: PeriodicTorsion) -> list[str]:
        types, sections = self.tables.getAtomTypes(), self.tables._raw_data
        pointers = sections["DIHEDRALS_INC_HYDROGEN"] + sections["DIHEDRALS_WITHOUT_HYDROGEN"]
        rows = zip(term.atoms.tolist(), term.periodicity.tolist(), pointers[3::5], strict=True)
        labels = []
        for atoms, periodicity, last_pointer in rows:
            kind = "Improper" if int(last_pointer) < 0 else "Proper"
            labels.append(f"{kind} {either_way(types[i] for i in atoms)} periodicity={periodicity}")
        return labels


def _prmtop_text(path: Path) -> str:
    text = files.read_text(path).lstrip()
    if not text.startswith(("%VERSION", "%FLAG")):
        raise ValueError(f"{path}: expected a prmtop file, which starts with %VERSION or %FLAG")
    return text


def _check_sections(sections: dict[str, list[str]]) -> None:
    """OpenMM reads whatever a section holds, though the header says how much there should be."""
    header = [int(value) for value in sections.get("POINTERS", ())]
    if len(header) < 30:
        raise ValueError("it is truncated: the section POINTERS is incomplete")
    atoms, types, periodic = header[0], header[1], header[27]
    required = {
        **dict.fromkeys(["ATOM_NAME", "CHARGE", "MASS", "ATOM_TYPE_INDEX"], atoms),
        "NUMBER_EXCLUDED_ATOMS": atoms,
        "NONBONDED_PARM_INDEX": types**2,
        **dict.fromkeys(["RESIDUE_LABEL", "RESIDUE_POINTER"], header[11]),
        **dict.fromkeys(["BOND_FORCE_CONSTANT", "BOND_EQUIL_VALUE"], header[15]),
        **dict.fromkeys(["ANGLE_FORCE_CONSTANT", "ANGLE_EQUIL_VALUE"], header[16]),
        **dict.fromkeys(["DIHEDRAL_FORCE_CONSTANT", "DIHEDRAL_PERIODICITY"], header[17]),
        "DIHEDRAL_PHASE": header[17],
        **dict.fromkeys(["LENNARD_JONES_ACOEF", "LENNARD_JONES_BCOEF"], types * (types + 1) // 2),
        "BONDS_INC_HYDROGEN": 3 * header[2],
        "BONDS_WITHOUT_HYDROGEN": 3 * header[12],
        "ANGLES_INC_HYDROGEN": 4 * header[4],
        "ANGLES_WITHOUT_HYDROGEN": 4 * header[13],
        "DIHEDRALS_INC_HYDROGEN": 5 * header[6],
        "DIHEDRALS_WITHOUT_HYDROGEN": 5 * header[14],
        "EXCLUDED_ATOMS_LIST": header[10],
        "AMBER_ATOM_TYPE": atoms,
        **({"BOX_DIMENSIONS": 4} if periodic else {}),
    }
    # These are not used, but a cut in one loses what follows, such as CMAP or 12-6-4 terms.
    unused = ("TREE_CHAIN_CLASSIFICATION", "JOIN_ARRAY", "IROTAT", "RADII", "SCREEN")
    last = next(reversed(sections))
    for name, size in {**required, **({last: atoms} if last in unused else {})}.items():
        if (found := len(sections.get(name, ()))) != size:
            fault = "it is truncated" if found < size else "it contradicts its header"
            raise ValueError(f"{fault}: the section {name} has {found} values, not {size}")


def _read_coordinates(path: Path) -> Frame:
    parser = require("openmm.app.internal.amber_file_parser")
    raw = files.read_bytes(path)
    is_netcdf = raw.startswith((b"CDF\x01", b"CDF\x02"))
    reader = parser.AmberNetcdfRestart if is_netcdf else parser.AmberAsciiRestart
    content = raw if is_netcdf else _checked_restart(path, files.decode(path, raw))
    with files.on_disk(content) as copy, files.blame(f"{path}: not a valid AMBER coordinate file"):
        restart = reader(copy)
    return checked_frame(path, restart.coordinates, restart.boxVectors)


def _checked_restart(path: Path, text: str) -> str:
    """The numbers are read by column, so a shifted or shortened line would give other numbers."""
    lines = text.rstrip().split("\n")
    header = lines[1].split() if len(lines) > 1 else []
    if not header or not header[0].isdecimal():
        raise ValueError(f"{path}: expected AMBER coordinates, with the atom count on line 2")
    for number, line in enumerate(lines[2:], 3):
        if len(line.rstrip()) not in (3 * _FIELD_WIDTH, 6 * _FIELD_WIDTH):
            raise ValueError(
                f"{path}: line {number} is truncated, or its columns are shifted: {line!r}"
            )
    rows = (int(header[0]) + 1) // 2
    if len(lines) - 2 not in (rows, rows + 1, 2 * rows, 2 * rows + 1):  # velocities, a box
        raise ValueError(
            f"{path}: {header[0]} atoms need {rows} lines of numbers, or {2 * rows} with"
            f" velocities, got {len(lines) - 2}: the file may be truncated"
        )
    return "\n".join(lines) + "\n"
