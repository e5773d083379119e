"""The kinds of term over all pairs."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Callable
from typing import Any

from .... import terms
from ....terms import Exceptions, Nonbonded, ScaledPairs, Term, arrays
from ....terms.inverse_powers import LennardJones1264
from ....terms.listed_pairs import ListedPairs
from ....terms.nonbonded_offsets import OffsetNonbonded, ParameterOffsets
from ..values import ELECTROSTATICS, FLAG, NUMBER, TEXT, optional
from .base import Kind

PAIR_OPTIONS = {"periodic": optional(FLAG), "cutoff": optional(NUMBER), "skin": NUMBER}


def _read_pair(term: Any) -> dict[str, Any]:
    cutoff = None if term.cutoff == math.inf else term.cutoff
    return {"periodic": term.periodic, "cutoff": cutoff, "skin": term.skin}


def _typed_pair(cls: type[Term], *tables: str) -> Kind:
    return Kind(cls, cls, _read_pair, PAIR_OPTIONS, ("atom_types", "exclusions"), tables)


def pair_reader(*names: str) -> Callable[[Any], dict[str, Any]]:
    return lambda term: _read_pair(term) | {name: getattr(term, name) for name in names}


_SWITCH_AND_TAIL = {"switch_distance": optional(NUMBER), "dispersion_correction": FLAG}
_FIRST_OPTIONS = {
    "electrostatics": optional(ELECTROSTATICS),
    **_SWITCH_AND_TAIL,
    "coulomb_constant": NUMBER,
    "coulomb_scale": NUMBER,
    "lennard_jones_scale": NUMBER,
    "periodic_exceptions": FLAG,
}
_LATER_OPTIONS = {
    "combining_rule": TEXT,
    "dispersion_pme": optional(ELECTROSTATICS),
    "direct_space": FLAG,
}
_EXCEPTION_VALUES = ("exception_charge_products", "exception_sigma", "exception_epsilon")


def _build_nonbonded(cls: type[Nonbonded] = Nonbonded, **given: Any) -> Term:
    scaled = ScaledPairs(*map(given.pop, ("scaled_pairs", "coulomb_scale", "lennard_jones_scale")))
    exceptions = Exceptions(*map(given.pop, ("exception_pairs", *_EXCEPTION_VALUES)))
    return cls(**given, scaled_pairs=scaled, exceptions=exceptions)


def _build_with_offsets(tail_globals: Any, **given: Any) -> Term:
    names = given["globals"].names
    for kind in ("atom", "exception"):
        key = f"{kind}_offset_places"
        places = arrays.indices(key, given.pop(key), None, 2)
        which = arrays.indices(key, places[:, 0], None, limit=len(names))
        del given[f"{kind}_offset_scales"]  # the file's own take the place of these zeros
        given[f"{kind}_offsets"] = ParameterOffsets([names[i] for i in which], places[:, 1])
    term = _build_nonbonded(OffsetNonbonded, **given)
    values = arrays.reals("tail_globals", tail_globals, len(names), dtype=given["dtype"])
    term.register_buffer("tail_globals", values)
    return term


_NONBONDED = Kind(
    Nonbonded,
    _build_nonbonded,
    pair_reader(*_FIRST_OPTIONS, *_LATER_OPTIONS),
    PAIR_OPTIONS | _FIRST_OPTIONS | _LATER_OPTIONS,
    indices=("atom_types", "exclusions", "scaled_pairs", "exception_pairs"),
    parameters=("charges", "sigma", "epsilon", *_EXCEPTION_VALUES),
    optional=("atom_types",),
    later=tuple(_LATER_OPTIONS),
    derived=("has_lennard_jones",),
)

_AMOEBA_OPTIONS = (
    dict.fromkeys(("potential", "sigma_rule", "epsilon_rule"), TEXT) | _SWITCH_AND_TAIL
)

KINDS = {
    "AmoebaVdw": Kind(
        terms.AmoebaVdw,
        terms.AmoebaVdw,
        pair_reader(*_AMOEBA_OPTIONS),
        PAIR_OPTIONS | _AMOEBA_OPTIONS,
        indices=("atom_types", "parents", "type_pairs", "exclusions"),
        parameters=("sigma", "epsilon", "reductions", "pair_sigma", "pair_epsilon", "scale"),
        optional=("scale",),
        derived=("tail_quadrature",),
    ),
    "Buffered147": _typed_pair(terms.Buffered147, "radius", "epsilon"),
    "TangToennies": _typed_pair(terms.TangToennies, "c6", "b"),
    "Slater": _typed_pair(terms.Slater, "A", "B"),
    "LennardJones1264": dataclasses.replace(
        _typed_pair(LennardJones1264, "c12", "c6", "c4"),
        read=pair_reader(*_SWITCH_AND_TAIL),
        options=PAIR_OPTIONS | _SWITCH_AND_TAIL,
    ),
    "ListedPairs": Kind(
        ListedPairs,
        ListedPairs,
        lambda term: {"periodic": term.periodic, "coulomb_constant": term.coulomb_constant},
        {"periodic": optional(FLAG), "coulomb_constant": NUMBER},
        indices=("atoms",),
        parameters=("sigma", "epsilon", "charge_products"),
    ),
    "Nonbonded": _NONBONDED,
    "OffsetNonbonded": dataclasses.replace(
        _NONBONDED,
        cls=OffsetNonbonded,
        build=_build_with_offsets,
        indices=(*_NONBONDED.indices, "atom_offset_places", "exception_offset_places"),
        parameters=(*_NONBONDED.parameters, "atom_offset_scales", "exception_offset_scales"),
        constants=("tail_globals",),
        has_globals=True,
    ),
}
