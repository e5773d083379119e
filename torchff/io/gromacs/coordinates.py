"""Reads gro files, of any precision. OpenMM's reader accepts only some widths of column."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from .. import files
from ..frames import checked_values
from ..listings import Label, Listing, numbers, read_lines

_FIRST_COLUMN = 20  # of the coordinates
_BOX_ORDER = [[0, 3, 4], [5, 1, 6], [7, 8, 2]]


def read_gro(path: Path) -> Listing:
    """The first frame."""
    lines = read_lines(path)
    count = lines[1].strip() if len(lines) > 1 else ""
    if not count.isdecimal():
        raise ValueError(f"{path}: expected a gro file, with the atom count on line 2")
    atoms = int(count)
    if len(lines) < atoms + 3:
        raise ValueError(
            f"{path}: {atoms} atoms and a box need {atoms + 3} lines, got {len(lines)}:"
            " the file may be truncated"
        )
    rows = lines[2 : 2 + atoms]
    # As in GROMACS, the distance between the first two decimal points is the width.
    point = lines[2].find(".", _FIRST_COLUMN)
    width = lines[2].find(".", point + 1) - point
    coords = [numbers(path, *row, _FIRST_COLUMN, width) for row in enumerate(rows, 3)]
    labels = [Label(row[10:15].strip(), row[5:10].strip(), row[:5].strip()) for row in rows]
    box = _box(path, atoms + 3, lines[atoms + 2])
    return Listing(checked_values(path, np.array(coords), box), labels)


def _box(path: Path, number: int, line: str) -> np.ndarray:
    words = line.split()
    with files.blame(f"{path}: line {number} must hold the box, as 3 or 9 numbers"):
        if len(words) not in (3, 9):
            raise ValueError(f"got {line!r}")
        values = [float(word) for word in words] + [0.0] * (9 - len(words))
    first, last = (len(word.partition(".")[2]) for word in (words[0], words[-1]))
    if last < first and not files.read_bytes(path).rstrip(b"\0").endswith((b"\n", b"\r")):
        raise ValueError(f"{path}: the file is truncated in its box: {line!r}")
    return np.array(values)[_BOX_ORDER]
