"""The kind of CMM water."""

from __future__ import annotations

import math
from typing import Any

from ....terms.cmm import UNITS, CMMWater
from ..values import ELECTROSTATICS, INTEGER, NUMBER, optional
from .base import Kind
from .pairs import PAIR_OPTIONS, pair_reader

_OPTIONS = {
    "num_molecules": INTEGER,
    "electrostatics": optional(ELECTROSTATICS),
    "short_cutoff": optional(NUMBER),
    "switch_width": NUMBER,
    "tolerance": NUMBER,
    "max_iterations": INTEGER,
}


def _read(term: Any) -> dict[str, Any]:
    options = pair_reader(*_OPTIONS)(term)
    return options | {"short_cutoff": None} if term.short_cutoff == math.inf else options


def _build(**given: Any) -> CMMWater:
    parameters = {name: given.pop(name) for name in UNITS}
    return CMMWater(**given, parameters=parameters)


KINDS = {
    "CMMWater": Kind(
        CMMWater,
        _build,
        _read,
        PAIR_OPTIONS | _OPTIONS,
        indices=(),
        parameters=tuple(UNITS),
        derived=("exclusions",),
    )
}
