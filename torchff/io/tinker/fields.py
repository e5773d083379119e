"""The numbers in Tinker's files, which are in Å, degrees and kcal/mol."""

from __future__ import annotations

import math
import re
from collections.abc import Sequence

import numpy as np

from ...units import ANGSTROM

_INTEGER = re.compile(r"[+-]?[0-9]+")
_REAL = re.compile(r"[+-]?([0-9]+\.?[0-9]*|\.[0-9]+)([ed][+-]?[0-9]{1,2})?", re.IGNORECASE)


def is_integer(word: str) -> bool:
    return bool(_INTEGER.fullmatch(word))


def is_real(word: str) -> bool:
    return bool(_REAL.fullmatch(word))


def real(word: str) -> float:
    """Fortran may write the exponent with a D."""
    return float(word.lower().replace("d", "e"))


def cell_vectors(cell: Sequence[float]) -> np.ndarray:
    """In nm, from three edges and three angles, with a along x and b in the xy plane."""
    alpha, beta, gamma = (0.0 if x == 90 else math.cos(math.radians(x)) for x in cell[3:])
    if min(cell) > 0 and max(cell[3:]) < 180:
        sine = math.sqrt(1 - gamma**2)
        lean = (alpha - beta * gamma) / sine
        if (height := 1 - beta**2 - lean**2) > 0:
            rows = np.array([[1, 0, 0], [gamma, sine, 0], [beta, lean, math.sqrt(height)]])
            return rows * np.array(cell[:3])[:, None] * ANGSTROM
    raise ValueError(f"the box must have a volume, got the edges and angles {list(cell)}")
