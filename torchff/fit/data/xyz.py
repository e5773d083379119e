"""The frames of an extended XYZ file, as they stand in it.

ASE parses each frame. The file is divided here, since ASE stops in silence at a blank line and
does not say in which frame it failed.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from io import StringIO
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ...io import files
from ...io.extras import require

_LAYOUT_KEYS = {"lattice": "Lattice", "properties": "Properties", "pbc": "pbc"}
# ASE refuses the six numbers of Voigt's form under these names, so they are hidden from it.
_TENSOR_KEY, _HIDDEN = re.compile(r"(?<!\S)(?=(?:stress|virial)\s*=)"), "\0"
_LATTICE_KEY = re.compile(r"(?<!\S)lattice(?=\s*=)", re.IGNORECASE)
_FORTRAN_EXPONENT = re.compile(r"(?<=\.)(\d*)[dD](?=[-+]\d)")
# ASE reads no matrix that is written in rows, as [[1, 0, 0], [0, 1, 0], [0, 0, 1]].
_MATRIX = re.compile(r"(?<==)\s*\[(?:\s*\[[^][]*\]\s*,?)+\s*\]")
_NAMED_NUMBER = re.compile(r"(\w+):\s+([-+]?\d+\.\d*(?:[eE][-+]?\d+)?)(?!\S)")  # as xtb writes
_LAST_ELEMENT = 118


class RawFrame(NamedTuple):
    origin: str  # the file, the frame and its first line
    numbers: np.ndarray
    coords: np.ndarray
    cell: np.ndarray
    pbc: np.ndarray
    values: dict[str, Any]  # of the comment line
    columns: dict[str, np.ndarray]


def read_xyz(path: Path) -> Iterator[RawFrame]:
    extxyz = require("ase.io.extxyz")
    lines, index = enumerate(files.stream_lines(path), 1), 0
    for number, line in lines:
        # Files that were joined keep their byte-order marks, and DOS ends a file with ^Z.
        if not (text := line.strip().strip("\ufeff\x1a")):
            continue
        origin = f"{path}, frame {index} (line {number})"
        if not (text.isdecimal() and 0 < int(text) < 2**31):
            hint = "; does the frame before hold more atoms than it says?" if index else ""
            raise ValueError(
                f"{origin}: expected the number of atoms of an XYZ frame, got {text[:60]!r}{hint}"
            )
        body = [each for _, each in islice(lines, int(text) + 1)]
        with files.blame(origin):
            frame = _parse(extxyz, origin, int(text), body, number + 2)
        yield frame
        index += 1
    if not index:
        raise ValueError(f"{path}: the file is empty")


def _parse(extxyz: Any, origin: str, count: int, body: list[str], first_line: int) -> RawFrame:
    if len(body) <= count:
        raise ValueError(f"the file ends after {max(len(body) - 1, 0)} of its {count} atoms")
    comment, *rows = (_FORTRAN_EXPONENT.sub(r"\1e", line) for line in body)
    values = _comment_values(extxyz, comment)
    layout = {
        name: values.pop(key) for key in list(values) if (name := _LAYOUT_KEYS.get(key.lower()))
    }
    _check_rows(rows, layout.get("Properties"), first_line)
    if "Properties" not in layout and all(row.split()[0].isdecimal() for row in rows):
        layout["Properties"] = "Z:I:1:pos:R:3"
    text = StringIO(f"{count}\n-\n{''.join(rows)}")
    try:
        atoms = next(extxyz.read_xyz(text, 0, properties_parser=lambda _: layout))
    except KeyError as error:
        raise ValueError(f"expected the symbol of an element, got {error}") from None
    if len(atoms) != count or not all(0 < each <= _LAST_ELEMENT for each in atoms.numbers):
        raise ValueError("expected an element for each atom, in a column named species or Z")
    columns = {**atoms.arrays, **(atoms.calc.results if atoms.calc else {})}
    del columns["numbers"], columns["positions"]
    return RawFrame(
        origin, atoms.numbers, atoms.positions, atoms.cell.array, atoms.pbc, values, columns
    )


def _comment_values(extxyz: Any, comment: str) -> dict[str, Any]:
    try:
        return {"comment": float(comment)}
    except ValueError:
        comment = _TENSOR_KEY.sub(_HIDDEN, _LATTICE_KEY.sub("Lattice", comment))
    if "=" not in comment or comment.lstrip().startswith("="):
        return {key: float(number) for key, number in _NAMED_NUMBER.findall(comment)}
    comment = _MATRIX.sub(lambda found: "[" + re.sub(r"[][,]", " ", found[0]) + "]", comment)
    values = extxyz.key_val_str_to_dict(comment)
    return {key.removeprefix(_HIDDEN): value for key, value in values.items()}


def _check_rows(rows: list[str], properties: object, first_line: int) -> None:
    width = 4
    if properties is not None:
        if not re.fullmatch(r"([^:]+:[RISL]:\d+(:|$))+", str(properties)):
            raise ValueError(f"expected Properties like species:S:1:pos:R:3, got {properties!r}")
        fields = str(properties).split(":")
        if not {"pos", "positions"} & set(fields[::3]):
            raise ValueError(f"expected a column named pos in Properties, got {properties!r}")
        width = sum(map(int, fields[2::3]))
    for number, row in enumerate(rows, first_line):
        found = len(row.split())
        if found < width or (found > width and properties is not None):
            raise ValueError(
                f"expected {width} columns in line {number}, got {found}: {row.strip()[:80]!r};"
                " is the frame cut short, or its number of atoms or its Properties wrong?"
            )
    if not rows[-1].endswith("\n"):
        # A number that lost its end is still a number, but shorter than those around it.
        *others, last = (len(row.split()[-1].partition(".")[2]) for row in rows)
        if len(set(others)) == 1 and others[0] >= 6 and last < others[0]:
            raise ValueError(
                f"the file seems to end within the number {rows[-1].split()[-1]!r}:"
                " if that is whole, end the line"
            )
