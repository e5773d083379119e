"""The kind of polarizable multipoles."""

from __future__ import annotations

from typing import Any

from ....terms import CovalentScales, PolarizableMultipoles, Term
from ..values import ELECTROSTATICS, INTEGER, NUMBER, TEXT, list_of, optional
from .base import Kind
from .pairs import PAIR_OPTIONS, pair_reader

_OPTIONS = {
    "polarization": TEXT,
    "tolerance": NUMBER,
    "max_iterations": INTEGER,
    "extrapolation": list_of(NUMBER),
    "electrostatics": optional(ELECTROSTATICS),
    "coulomb_constant": NUMBER,
}


def _build(scaled_pairs: Any, permanent_scales: Any, induction_scales: Any, **given: Any) -> Term:
    if induction_scales.ndim != 2 or induction_scales.shape[1] not in (1, 2):
        shape = tuple(induction_scales.shape)
        raise ValueError(f"induction_scales must have shape (X, 1) or (X, 2), got {shape}")
    direct, polarization = induction_scales[:, 0], induction_scales[:, -1]
    scales = CovalentScales(scaled_pairs, permanent_scales, direct, polarization)
    return PolarizableMultipoles(**given, scales=scales)


KINDS = {
    "PolarizableMultipoles": Kind(
        PolarizableMultipoles,
        _build,
        pair_reader(*_OPTIONS),
        PAIR_OPTIONS | _OPTIONS,
        indices=("frames", "scaled_pairs"),
        parameters=("charges", "dipoles", "quadrupoles", "polarizabilities", "thole", "volumes"),
        constants=("permanent_scales", "induction_scales"),
        optional=("volumes",),
        derived=("exclusions",),
    )
}
