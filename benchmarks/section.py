"""What a section of the performance page is given, and what it hands back."""

from __future__ import annotations

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

Row = dict[str, str]  # cells, by the heads of their columns
Table = list[Row]


class Options(NamedTuple):
    structure: Path | None = None  # or else the villin that comes with OpenMM
    label: str | None = None  # of the structure, on the page
    gmx: str | None = None
    quick: bool = False

    def count(self, full: int, *, quick: int = 1) -> int:
        return quick if self.quick else full


class Figures(NamedTuple):
    tables: list[Table]
    machine: str


def rounded(value: float, digits: int = 3) -> str:
    """At least that many significant digits, and never an exponent."""
    if not math.isfinite(value):
        raise ValueError(f"a figure must be finite, got {value}")
    first = int(f"{value:.{digits - 1}e}".partition("e")[2])
    return f"{value:,.{max(0, digits - 1 - first)}f}"


def duration(seconds: float) -> str:
    unit, size = ("s", 1) if seconds >= 1 else ("ms", 1e-3) if seconds >= 1e-3 else ("µs", 1e-6)
    return f"{rounded(seconds / size)} {unit}"


def times(ratio: float) -> str:
    """Near 1, a hundredth matters."""
    return f"{rounded(ratio, 3 if 1 <= ratio < 2 else 2)}x"


def scientific(value: float) -> str:
    digits, power = f"{value:.1e}".split("e")
    return f"{digits}e{int(power)}"


def span(cells: Iterable[str]) -> str:
    """From the first of the cells to the last."""
    first, *rest = cells
    return f"{first} to {rest[-1]}" if rest and rest[-1] != first else first
