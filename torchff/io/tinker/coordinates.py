"""Reads Tinker's coordinates: an xyz file, or an archive of such frames."""

from __future__ import annotations

import re
from collections.abc import Generator, Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...units import ANGSTROM
from .. import files
from ..frames import Frame, checked_values
from ..listings import Listing
from .fields import cell_vectors, is_integer, is_real, real

_SUFFIX = re.compile(r"\.(t?xyz|arc)(_[0-9]+)?")  # Tinker numbers the versions of a file
_Line = tuple[int, list[str]]


class Structure(NamedTuple):
    frame: Frame
    names: list[str]
    types: list[int]
    neighbors: list[list[int]]  # the atoms that each is bonded to, in rising order


def has_tinker_suffix(path: Path) -> bool:
    return bool(_SUFFIX.fullmatch(files.suffix(path)))


def read_structure(path: Path) -> Structure:
    """The first frame."""
    with closing(_frames(path)) as frames:
        frame, rows = next(frames)
    places = {int(words[0]): atom for atom, (_, words) in enumerate(rows)}
    neighbors = []
    for atom, (number, words) in enumerate(rows):
        if places[int(words[0])] != atom:
            raise ValueError(f"{path}: line {number}: a later atom has the number {words[0]} too")
        listed = {int(word) for word in words[6:]} - {0}
        for other in listed - places.keys() | listed & {int(words[0])}:
            raise ValueError(f"{path}: line {number}: there is no other atom {other} to bond to")
        neighbors.append(sorted(places[other] for other in listed))
    for atom, (number, words) in enumerate(rows):
        for other in neighbors[atom]:
            if atom not in neighbors[other]:
                raise ValueError(
                    f"{path}: line {number} bonds atom {words[0]} to atom {rows[other][1][0]},"
                    f" but line {rows[other][0]} does not list that bond: it may be truncated"
                )
    names, types = [words[1] for _, words in rows], [int(words[5]) for _, words in rows]
    return Structure(frame, names, types, neighbors)


def list_structure(path: Path) -> Listing:
    return Listing(read_structure(path).frame)


def read_archive(path: Path, atoms: int) -> Generator[Frame, None, None]:
    with closing(_frames(path)) as frames:
        for index, (frame, _) in enumerate(frames):
            if len(frame.coords) != atoms:
                raise ValueError(
                    f"{path}: expected frames of the system's {atoms} atoms,"
                    f" got {len(frame.coords)} in frame {index}"
                )
            yield frame


def _frames(path: Path) -> Generator[tuple[Frame, list[_Line]], None, None]:
    with closing(files.stream_lines(path)) as text:
        lines = ((number, line.split()) for number, line in enumerate(text, 1) if line.strip())
        if (header := next(lines, None)) is None:
            raise ValueError(f"{path}: the file is empty")
        while header:
            with files.blame(path):
                coords, box, rows = _frame(header, lines)
            if (header := next(lines, None)) and _is_atom(header[1]):
                raise ValueError(
                    f"{path}: line {header[0]} holds an atom beyond the {len(rows)} that were"
                    " announced"
                )
            yield checked_values(path, coords, box), rows


def _frame(
    header: _Line, lines: Iterator[_Line]
) -> tuple[np.ndarray, np.ndarray | None, list[_Line]]:
    start, words = header
    if not is_integer(words[0]) or (count := int(words[0])) < 1:
        raise ValueError(f"line {start} must start with the number of atoms, got {words[0]!r}")
    rows, box = list(islice(lines, 1)), None
    if rows and len(cell := rows[0][1]) == 6 and all(map(is_real, cell)):
        rows, box = [], cell_vectors([real(word) for word in cell])
    rows += islice(lines, count - len(rows))
    for number, words in rows:
        if not _is_atom(words):
            raise ValueError(
                f"line {number} must hold an atom's number, name, x, y, z, type and bonded atoms,"
                f" got {' '.join(words)!r}{_hint(rows)}"
            )
    if len(rows) < count:
        raise ValueError(
            f"line {start} announces {count} atoms, but {len(rows)} follow: the file may be"
            " truncated"
        )
    coords = np.array([[real(word) for word in words[2:5]] for _, words in rows])
    return coords * ANGSTROM, box, rows


def _is_atom(words: list[str]) -> bool:
    whole = [words[0], *words[5:]]
    return len(words) >= 6 and all(map(is_real, words[2:5])) and all(map(is_integer, whole))


def _hint(rows: list[_Line]) -> str:
    is_plain = any(len(words) >= 4 and all(map(is_real, words[1:4])) for _, words in rows[:2])
    return ": an ordinary XYZ file lacks the types and bonds of Tinker's" * is_plain
