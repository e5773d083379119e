"""Reads PDB and mmCIF files, and refuses those that OpenMM would read only in part."""

from __future__ import annotations

import re
from io import StringIO
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from ..units import ANGSTROM
from . import files
from .extras import require
from .frames import Frame, checked_frame, checked_values
from .listings import Label, Listing, numbers, shifted_line
from .tables import plain

_ATOM_RECORDS = ("ATOM  ", "HETATM")
_MEANT_AS_ATOM = re.compile(r"\s*(ATOM|HETATM)[\s\d]", re.IGNORECASE)
_END_OF_COORDINATES = 54  # column
_CELL_COLUMNS = (6, 15, 24, 33, 40, 47, 54)
_UNKNOWN_CELL = re.compile(r"^_cell\.length_a\s+[?.0]+\s", re.MULTILINE)


def read_pdb(path: Path) -> tuple[Any, Frame]:
    """The topology and the first model."""
    app = require("openmm.app")
    lines = _first_model(path, files.read_text(path).split("\n"))
    with files.blame(f"{path}: not a valid PDB file"):
        pdb = app.PDBFile(StringIO("\n".join(lines)))
    listed, kept = _count_atoms(lines), pdb.topology.getNumAtoms()
    if kept < listed:
        raise ValueError(
            f"{path}: only {kept} of {listed} atoms are distinct: give each residue its own"
            " number, and each atom in a residue its own name"
        )
    return pdb.topology, checked_frame(path, pdb.positions, pdb.topology.getPeriodicBoxVectors())


def list_pdb(path: Path) -> Listing:
    """Every atom of the first model, in order. Names may repeat, as segments of CHARMM's do."""
    lines = files.read_text(path).split("\n")
    coords, labels, box = [], [], None
    for number, line in enumerate(_first_model(path, lines), 1):
        if line.startswith(_ATOM_RECORDS):
            coords.append(numbers(path, number, line, 30, 8))
            labels.append(Label(line[12:16].strip(), line[17:21].strip(), line[22:27].strip()))
        elif line.startswith("CRYST1"):
            with files.blame(f"{path}: line {number} is not a valid CRYST1 record"):
                cell = np.array([float(line[a:b]) for a, b in pairwise(_CELL_COLUMNS)])
                if cell[:3].any():
                    make = require("openmm.app.internal.unitcell").computePeriodicBoxVectors
                    box = np.array(plain(make(*cell[:3] * ANGSTROM, *np.radians(cell[3:]))))
    return Listing(checked_values(path, np.array(coords) * ANGSTROM, box), labels)


def list_mmcif(path: Path) -> Listing:
    topology, frame = read_mmcif(path)
    return Listing(frame, [Label(a.name, a.residue.name, a.residue.id) for a in topology.atoms()])


def _first_model(path: Path, lines: list[str]) -> list[str]:
    kept: list[str] = []
    closed_by = None
    has_atoms = False
    for number, line in enumerate(lines, 1):
        record = line[:6].rstrip()
        is_atom = line.startswith(_ATOM_RECORDS)
        if closed_by is None and _MEANT_AS_ATOM.match(line):
            if not is_atom or len(line.rstrip()) < _END_OF_COORDINATES:
                raise shifted_line(path, number, line)
            has_atoms = True
        if closed_by == "END" and is_atom:
            raise ValueError(
                f"{path}: line {number} holds an atom after END: remove that END if this is one"
                " system, or keep one frame"
            )
        if closed_by is None or record == "CONECT":
            kept.append(line)
        if closed_by is None and record in ("END", "ENDMDL"):
            closed_by = record
    if not has_atoms:
        raise ValueError(f"{path}: expected a PDB file, found no ATOM or HETATM records")
    if closed_by is None:
        raise ValueError(
            f"{path}: there is no END record, so the file may be truncated: if it is whole, add"
            " the line END"
        )
    return kept


def _count_atoms(lines: list[str]) -> int:
    """An atom with alternate locations counts once, and only in the first kind of residue."""
    count = 0
    residue_names: dict[str, str] = {}
    alternates = set()
    for line in lines:
        if line.startswith(_ATOM_RECORDS):
            name, location, residue_name, residue = line[12:16], line[16], line[17:20], line[21:27]
            if location == " ":
                count += 1
            elif residue_names.setdefault(residue, residue_name) == residue_name:
                alternates.add((residue, name))
    return count + len(alternates)


def read_mmcif(path: Path) -> tuple[Any, Frame]:
    """The topology and the first model."""
    app = require("openmm.app")
    text = files.read_text(path)
    _check_atom_table(path, text)
    if _UNKNOWN_CELL.search(text):  # OpenMM fails on it
        text = re.sub(r"^_cell\.", "_unknown_cell.", text, flags=re.MULTILINE)
    with files.blame(f"{path}: not a valid mmCIF file"):
        cif = app.PDBxFile(StringIO(text))
    return cif.topology, checked_frame(path, cif.positions, cif.topology.getPeriodicBoxVectors())


def _check_atom_table(path: Path, text: str) -> None:
    items = re.findall(r"^[ \t]*(_\w+)\.", text, re.MULTILINE)
    if "_atom_site" not in items:
        raise ValueError(f"{path}: expected an mmCIF file, found no _atom_site table")
    # The parser drops an unfinished row at the end of the file.
    last_row = text.rstrip().rpartition("\n")[2].split()
    columns = items.count("_atom_site")
    if items[-1] == "_atom_site" and not last_row[0].startswith("#") and len(last_row) < columns:
        raise ValueError(
            f"{path}: the file is truncated: its last row has {len(last_row)} of {columns} values"
        )
