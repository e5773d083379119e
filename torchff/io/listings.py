"""Coordinates for a topology that another file gives, with the names that check their order."""

from __future__ import annotations

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from . import files
from .frames import Frame

_HYDROGEN = re.compile(r"\d*H", re.IGNORECASE)


class Label(NamedTuple):
    atom: str
    residue: str
    number: str  # of the residue


class Listing(NamedTuple):
    frame: Frame
    labels: Sequence[Label] = ()  # none if the file has no names


def numbers(path: Path, line_number: int, line: str, start: int, width: int) -> list[float]:
    """Three of them, in fixed columns."""
    fields = [line[start + width * axis : start + width * (axis + 1)] for axis in range(3)]
    try:
        if len(fields[2].rstrip()) == width:
            return [float(field.upper().replace("D", "E")) for field in fields]
    except ValueError:
        pass
    raise shifted_line(path, line_number, line)


def shifted_line(path: Path, number: int, line: str) -> ValueError:
    return ValueError(f"{path}: line {number} is truncated, or its columns are shifted: {line!r}")


def check_section(name: str, found: int, size: int) -> None:
    """`size` is the number of values that the file's header promises."""
    if found != size:
        fault = "it is truncated" if found < size else "it contradicts its header"
        raise ValueError(f"{fault}: the section {name} has {found} values, not {size}")


def check_count(path: Path, frame: Frame, owner: Path, atoms: int) -> None:
    if len(frame.coords) != atoms:
        raise ValueError(f"{path}: expected the {atoms} atoms of {owner}, got {len(frame.coords)}")


def check_order(path: Path, labels: Sequence[Label], owner: Path, names: Sequence[str]) -> None:
    """Programs name atoms in their own ways, but agree on which are hydrogens."""
    found, expected = are_hydrogens([each.atom for each in labels]), are_hydrogens(names)
    if found.any() and expected.any() and (found != expected).any():
        atom = int(np.argmax(found != expected))
        raise out_of_order(path, labels, atom, f"is {names[atom]} in {owner}")


def are_hydrogens(names: Sequence[str]) -> np.ndarray:
    return np.array([bool(_HYDROGEN.match(name)) for name in names], dtype=bool)


def out_of_order(path: Path, labels: Sequence[Label], atom: int, conflict: str) -> ValueError:
    name, residue, number = labels[atom]
    return ValueError(
        f"{path}: atom {atom} ({name} in {residue} {number}) {conflict}: both files must list the"
        " same atoms in the same order"
    )


def read_lines(path: Path) -> list[str]:
    return files.read_text(path).rstrip().split("\n")
