"""An AMBER topology with its coordinates."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import Any

from ..terms import ScaledPairs
from . import files
from .convert import Converted
from .extras import require
from .frames import Frame, checked_frame
from .listings import check_count, check_section, shifted_line
from .parameter_types import AtomTypes, name_by_atom_types
from .source import Source
from .trajectory.reader import first_frame, is_trajectory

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
        check_count(coordinates, self.frame, prmtop, self.topology.getNumAtoms())
        # The topology's own box is that of the day it was built, so it cannot stand in.
        if needs_box and self.tables.getIfBox() and self.frame.box is None:
            raise ValueError(
                f"{coordinates}: expected a box on the last line, since {prmtop} is periodic:"
                " the file may be truncated"
            )

    def create_system(self, **arguments: Any) -> Any:
        if "implicitSolvent" in arguments and {"RADII", "SCREEN"} - self.tables._raw_data.keys():
            raise ValueError("implicit solvent needs the prmtop's sections RADII and SCREEN")
        return self.prmtop.createSystem(**arguments)

    def one_four(self) -> ScaledPairs | None:
        rows = self.tables.get14Interactions()
        if not rows:
            return None
        (scee, scnb), _ = Counter(tuple(row[-2:]) for row in rows).most_common(1)[0]
        return ScaledPairs([row[:2] for row in rows], 1 / scee, 1 / scnb)

    def name_parameters(self, converted: Converted) -> None:
        tables, sections = self.tables, self.tables._raw_data
        types = tables.getAtomTypes()
        residues = map(tables.getResidueLabel, range(len(types)))
        charges = [" ".join(each) for each in zip(residues, tables.getAtomNames(), strict=True)]
        bonds = [row[:2] for row in tables.getBondsWithH() + tables.getBondsNoH()]
        pointers = sections["DIHEDRALS_INC_HYDROGEN"] + sections["DIHEDRALS_WITHOUT_HYDROGEN"]
        are_impropers = [int(last) < 0 for last in pointers[3::5]]
        name_by_atom_types(converted, AtomTypes(types, types, charges, bonds, are_impropers))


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
    unused = ("TREE_CHAIN_CLASSIFICATION", "JOIN_ARRAY", "IROTAT")
    last = next(reversed(sections))
    if "LENNARD_JONES_CCOEF" in sections:
        required["LENNARD_JONES_CCOEF"] = required["LENNARD_JONES_ACOEF"]
    for prefix in ("", "CHARMM_"):
        if counts := sections.get(f"{prefix}CMAP_COUNT"):
            required[f"{prefix}CMAP_INDEX"] = 6 * int(counts[0])
    required |= {name: atoms for name in ("RADII", "SCREEN") if name in sections}
    for name, size in {**required, **({last: atoms} if last in unused else {})}.items():
        check_section(name, len(sections.get(name, ())), size)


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
            raise shifted_line(path, number, line)
    rows = (int(header[0]) + 1) // 2
    if len(lines) - 2 not in (rows, rows + 1, 2 * rows, 2 * rows + 1):  # velocities, a box
        raise ValueError(
            f"{path}: {header[0]} atoms need {rows} lines of numbers, or {2 * rows} with"
            f" velocities, got {len(lines) - 2}: the file may be truncated"
        )
    return "\n".join(lines) + "\n"
