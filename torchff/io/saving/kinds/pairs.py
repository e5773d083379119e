"""The kinds of term over all pairs."""

from __future__ import annotations

import math
from typing import Any

from .... import terms
from ....terms import Exceptions, Nonbonded, ScaledPairs, Term
from ..values import ELECTROSTATICS, FLAG, NUMBER, optional
from .base import Kind

_PAIR_OPTIONS = {"periodic": optional(FLAG), "cutoff": optional(NUMBER), "skin": NUMBER}


def _read_pair(term: Any) -> dict[str, Any]:
    cutoff = None if term.cutoff == math.inf else term.cutoff
    return {"periodic": term.periodic, "cutoff": cutoff, "skin": term.skin}


def _typed_pair(cls: type[Term], *tables: str) -> Kind:
    return Kind(cls, cls, _read_pair, _PAIR_OPTIONS, ("atom_types", "exclusions"), tables)


_NONBONDED_OPTIONS = {
    "electrostatics": optional(ELECTROSTATICS),
    "switch_distance": optional(NUMBER),
    "dispersion_correction": FLAG,
    "coulomb_constant": NUMBER,
    "coulomb_scale": NUMBER,
    "lennard_jones_scale": NUMBER,
    "periodic_exceptions": FLAG,
}
_EXCEPTION_VALUES = ("exception_charge_products", "exception_sigma", "exception_epsilon")


def _read_nonbonded(term: Any) -> dict[str, Any]:
    return _read_pair(term) | {name: getattr(term, name) for name in _NONBONDED_OPTIONS}


def _build_nonbonded(**given: Any) -> Term:
    scaled = ScaledPairs(*map(given.pop, ("scaled_pairs", "coulomb_scale", "lennard_jones_scale")))
    exceptions = Exceptions(*map(given.pop, ("exception_pairs", *_EXCEPTION_VALUES)))
    return Nonbonded(**given, scaled_pairs=scaled, exceptions=exceptions)


KINDS = {
    "Buffered147": _typed_pair(terms.Buffered147, "radius", "epsilon"),
    "TangToennies": _typed_pair(terms.TangToennies, "c6", "b"),
    "Slater": _typed_pair(terms.Slater, "A", "B"),
    "Nonbonded": Kind(
        Nonbonded,
        _build_nonbonded,
        _read_nonbonded,
        _PAIR_OPTIONS | _NONBONDED_OPTIONS,
        indices=("atom_types", "exclusions", "scaled_pairs", "exception_pairs"),
        parameters=("charges", "sigma", "epsilon", *_EXCEPTION_VALUES),
        optional=("atom_types",),
    ),
}
