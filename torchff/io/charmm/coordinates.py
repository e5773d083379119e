"""CHARMM's coordinate cards and restart files.

OpenMM's readers do not serve: the one for cards never returns from a file that ends in its title,
and the one for restarts takes the leapfrog's last displacements for the positions.
"""

from __future__ import annotations

import re
from pathlib import Path

import numpy as np

from ...units import ANGSTROM
from ..frames import checked_values
from ..listings import Label, Listing, numbers, read_lines

_UNDEFINED = 9999.0  # Å, where CHARMM has no position for an atom
_RESTART_WIDTH = 22
_LONGEST_STEP = 0.5  # Å
# Wide numbers run into each other. The segment that follows shows that the last one is whole.
_NUMBER = r"(?:\s+-?|-)\d*\.\d+"
_ATOM = re.compile(
    rf"\s*\d+(?:\s+\d+)?\s+(\S+)\s+(\S+?)({_NUMBER})({_NUMBER})({_NUMBER})\s+\S+\s+(\S+)"
)
_SNIFFED = 20_000  # characters


def is_card(text: str) -> bool:
    """An AMBER file's title may start with a star too, but it has only one line."""
    lines = text[:_SNIFFED].strip().split("\n")
    has_title = all(line.lstrip().startswith("*") for line in lines[:2])
    return has_title or any(map(_ATOM.match, lines[1:]))


def is_restart(text: str) -> bool:
    return text.lstrip().startswith("REST") and "!NTITLE" in text[:_SNIFFED]


def read_card(path: Path) -> Listing:
    rows = [
        (number, line)
        for number, line in enumerate(read_lines(path), 1)
        if line.strip() and not line.lstrip().startswith("*")
    ]
    count = rows[0][1].split()[0] if rows else ""
    if not count.isdecimal():
        raise ValueError(f"{path}: expected CHARMM coordinates, with an atom count after the title")
    labels, coords = [], []
    for number, line in rows[1:]:
        if not (match := _ATOM.match(line)):
            raise ValueError(f"{path}: line {number} is truncated, or is not an atom: {line!r}")
        residue, name, *position, residue_number = match.groups()
        labels.append(Label(name, residue, residue_number))
        coords.append([float(each) for each in position])
        if coords[-1][0] == _UNDEFINED:
            raise ValueError(f"{path}: line {number}: {name} has no position, which 9999 marks")
    if int(count) not in (0, len(coords)):  # zero stands for as many as there are
        cause = ": the file may be truncated" * (int(count) > len(coords))
        raise ValueError(f"{path}: its header counts {count} atoms, got {len(coords)}{cause}")
    return Listing(checked_values(path, np.array(coords) * ANGSTROM, None), labels)


def read_restart(path: Path) -> Listing:
    lines = read_lines(path)
    heads = {line.strip(): at for at, line in enumerate(lines, 1) if line.lstrip().startswith("!")}

    def find(head: str) -> int | None:
        return next((at for text, at in heads.items() if text.startswith(head)), None)

    def block(head: str, rows: int) -> np.ndarray:
        if (at := find(head)) is None or at + rows > len(lines):
            raise ValueError(
                f"{path}: expected a CHARMM restart file with {rows} lines after {head}:"
                " it may be truncated"
            )
        rest = enumerate(lines[at : at + rows], at + 1)
        return np.array([numbers(path, *each, 0, _RESTART_WIDTH) for each in rest]).reshape(-1, 3)

    at = find("!NATOM")
    words = lines[at].split() if at is not None and at < len(lines) else []
    if not words or not words[0].isdecimal():
        raise ValueError(f"{path}: expected a CHARMM restart file, with the atom count in !NATOM")
    coords, other = (block(head, int(words[0])) for head in ("!XOLD,", "!X,"))
    # One block may hold displacements. For CHARMM's leapfrog it is X, and for apoCHARMM's XOLD.
    if np.abs(coords).max(initial=0) < _LONGEST_STEP < np.abs(other).max(initial=0):
        coords = other
    box = None
    if find("!CRYSTAL") is not None:  # the lower triangle of a symmetric matrix
        box = block("!CRYSTAL", 2).ravel()[[[0, 1, 3], [1, 2, 4], [3, 4, 5]]] * ANGSTROM
    return Listing(checked_values(path, coords * ANGSTROM, box))
