"""Recognises the custom forces whose formulas are those of built-in terms."""

from __future__ import annotations

from typing import Any

from ..base import Conversion, Match
from .bonded import match_bonded
from .compound import match_compound
from .nonbonded import match_nonbonded
from .reading import NoMatch
from .solvent import match_solvent

_MATCHERS = {
    "CustomBondForce": match_bonded,
    "CustomAngleForce": match_bonded,
    "CustomTorsionForce": match_bonded,
    "CustomExternalForce": match_bonded,
    "CustomCompoundBondForce": match_compound,
    "CustomNonbondedForce": match_nonbonded,
    "CustomGBForce": match_solvent,
}


def match(force: Any, conversion: Conversion) -> Match | None:
    """The built-in term with this force's energy, if there is one that can hold its values."""
    matcher = _MATCHERS.get(type(force).__name__)
    try:
        return matcher(force, conversion) if matcher else None
    except (NoMatch, ArithmeticError, ValueError):  # the last from a term that refuses the values
        return None
