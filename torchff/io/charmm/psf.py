"""Checks a psf file, which OpenMM would read in part if it were cut or had no blank lines."""

from __future__ import annotations

import re
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import files
from ..extras import require
from ..listings import check_section

_HEADER = re.compile(r"\s*(\d+(?:\s+\d+)*)\s*!\s*([A-Za-z][A-Za-z0-9 ]*?)\s*(?::.*)?")
_WIDTHS = {"NBOND": 2, "NTHETA": 3, "NPHI": 4, "NIMPHI": 4, "NCRTERM": 8}
_LONE_PAIRS = "NUMLP NUMLPH"
_INDICES_A_LINE = 8  # where OpenMM looks for the hosts of lone pairs
_ATOM_FIELDS = 8


class _Section(NamedTuple):
    counts: list[int]
    lines: list[str]

    def integers(self) -> np.ndarray:
        return np.array(" ".join(self.lines).split(), dtype=np.int64)


class Psf(NamedTuple):
    reader: Any  # an openmm.app.CharmmPsfFile
    names: list[str]  # of the atoms, as written
    bonds: np.ndarray  # with those that OpenMM drops
    exclusions: list[tuple[int, int]]  # the explicit ones, which OpenMM does not read


def read_psf(path: Path) -> Psf:
    first, *lines = files.read_text(path).strip().split("\n")
    flags = first.upper().split()
    if flags[0] != "PSF":
        raise ValueError(f"{path}: expected a psf file, which starts with PSF")
    if "DRUDE" in flags:
        raise ValueError(f"{path}: torchff does not support Drude particles")
    with files.blame(f"{path}: not a valid psf file"):
        sections = _sections(lines)
        _check_sections(sections, "CMAP" in flags)
        names = [line.split()[4] for line in sections["NATOM"].lines]
        bonds = sections["NBOND"].integers().reshape(-1, 2) - 1
        return Psf(_read(sections), names, bonds, _exclusions(sections.get("NNB"), len(names)))


def _sections(lines: list[str]) -> dict[str, _Section]:
    sections: dict[str, _Section] = {}
    current: list[str] = []
    for line in lines:
        if "!" in line and (header := _HEADER.fullmatch(line)):
            if (name := " ".join(header[2].upper().split())) in sections:
                raise ValueError(f"it has the section !{name} twice")
            current = []
            sections[name] = _Section([int(count) for count in header[1].split()], current)
        elif line.strip():
            current.append(line)
    return sections


def _check_sections(sections: dict[str, _Section], has_cmap: bool) -> None:
    # Lone pairs and cross-terms come last, so all that precedes them must be there.
    for name in ("NATOM", "NBOND", "NTHETA", "NPHI", "NIMPHI", *["NCRTERM"] * has_cmap):
        if name not in sections:
            raise ValueError(
                f"there is no section !{name}, so it may be truncated: if it is whole, add the"
                f" line '0 !{name}'"
            )
    atoms = sections["NATOM"]
    check_section("!NATOM", len(atoms.lines), atoms.counts[0])
    for line in atoms.lines:
        if len(words := line.split()) < _ATOM_FIELDS:
            raise ValueError(f"an atom needs {_ATOM_FIELDS} fields, got {line.strip()!r}")
        if not np.isfinite([float(words[6]), float(words[7])]).all():
            raise ValueError(f"an atom's charge and mass must be finite, got {line.strip()!r}")
    for name, width in _WIDTHS.items():
        if name in sections:
            indices = sections[name].integers()
            check_section(f"!{name}", len(indices), width * sections[name].counts[0])
            _check_indices(name, indices, len(atoms.lines))
    if pairs := sections.get(_LONE_PAIRS):
        hosts = _Section([], pairs.lines[pairs.counts[0] :]).integers()
        check_section(f"!{_LONE_PAIRS}", len(hosts), pairs.counts[-1])
        _check_indices(_LONE_PAIRS, hosts, len(atoms.lines))


def _check_indices(name: str, indices: np.ndarray, atoms: int) -> None:
    if len(outside := indices[(indices < 1) | (indices > atoms)]):
        raise ValueError(f"the section !{name} must hold atoms 1 to {atoms}, got {outside[0]}")


def _exclusions(section: _Section | None, atoms: int) -> list[tuple[int, int]]:
    """The partners come first, and then where each atom's partners end."""
    if section is None or not (count := section.counts[0]):
        return []
    values = section.integers()
    check_section("!NNB", len(values), count + atoms)
    owners = np.searchsorted(values[count:], np.arange(count), side="right")
    return list(zip(owners.tolist(), (values[:count] - 1).tolist(), strict=True))


def _read(sections: dict[str, _Section]) -> Any:
    """OpenMM gets only what adds to the energy, laid out as it expects."""
    # It takes a name that starts with D for a Drude particle, and fails without that flag.
    atoms = [line.split() for line in sections["NATOM"].lines]
    renamed = {i: words[4] for i, words in enumerate(atoms) if words[4].upper().startswith("D")}
    for i in renamed:
        atoms[i][4] = "X" + atoms[i][4]
    blocks = {"NATOM": [" ".join(words) for words in atoms]}
    blocks |= {name: sections[name].lines for name in _WIDTHS if name in sections}
    if pairs := sections.get(_LONE_PAIRS):
        hosts = " ".join(pairs.lines[pairs.counts[0] :]).split()
        starts = range(0, len(hosts), _INDICES_A_LINE)
        rows = [" ".join(hosts[i : i + _INDICES_A_LINE]) for i in starts]
        blocks[_LONE_PAIRS] = pairs.lines[: pairs.counts[0]] + rows
    text = ["PSF", ""]
    for name, lines in blocks.items():
        text += [f"{' '.join(map(str, sections[name].counts))} !{name}", *lines, ""]

    limit = sys.getrecursionlimit()  # which the reader raises to the number of atoms
    try:
        with files.on_disk("\n".join(text) + "\n") as copy:
            reader = require("openmm.app").CharmmPsfFile(copy)
    finally:
        sys.setrecursionlimit(limit)
    for i, name in renamed.items():
        reader.atom_list[i].name = name
    return reader
