"""The kinds of term that a file can hold, and what it holds of each.

The names here are the file format. They stay, even if a class or an attribute is renamed.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from torch import nn

from ... import terms
from ...model import Model
from ...terms import Exceptions, Nonbonded, ScaledPairs, Term
from .values import ELECTROSTATICS, FLAG, NUMBER, Option, optional


@dataclass(frozen=True)
class Kind:
    """`read` gives a term's options. `build` takes the arrays, options and dtype by name."""

    cls: type[Term]
    build: Callable[..., Term]
    read: Callable[[Any], dict[str, Any]]
    options: Mapping[str, Option]
    indices: tuple[str, ...]
    parameters: tuple[str, ...] = ()
    constants: tuple[str, ...] = ()  # real arrays with no gradient
    optional: tuple[str, ...] = ()

    @property
    def arrays(self) -> tuple[str, ...]:
        return *self.indices, *self.parameters, *self.constants


def _bonded(
    cls: type[Term],
    *parameters: str,
    indices: tuple[str, ...] = ("atoms",),
    anharmonicity: tuple[str, ...] = (),
) -> Kind:
    def read(term: Any) -> dict[str, Any]:
        coefficients = zip(anharmonicity, getattr(term, "anharmonicity", ()), strict=True)
        return {"periodic": term.periodic, **dict(coefficients)}

    options = {"periodic": optional(FLAG), **dict.fromkeys(anharmonicity, NUMBER)}
    return Kind(cls, cls, read, options, indices, parameters)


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
    "Model": Kind(
        Model,
        Model,
        lambda _: {},
        {},
        indices=("constraint_pairs",),
        constants=("masses", "constraint_lengths"),
        optional=("masses",),
    ),
    "HarmonicBond": _bonded(terms.HarmonicBond, "b0", "k"),
    "MorseBond": _bonded(terms.MorseBond, "b0", "k", "d"),
    "AmoebaBond": _bonded(terms.AmoebaBond, "b0", "k", anharmonicity=("cubic", "quartic")),
    "HarmonicAngle": _bonded(terms.HarmonicAngle, "theta0", "k"),
    "CosineAngle": _bonded(terms.CosineAngle, "theta0", "k"),
    "AmoebaAngle": _bonded(
        terms.AmoebaAngle, "theta0", "k", anharmonicity=("cubic", "quartic", "pentic", "sextic")
    ),
    "PeriodicTorsion": _bonded(
        terms.PeriodicTorsion, "k", "phase", indices=("atoms", "periodicity")
    ),
    "HarmonicTorsion": _bonded(terms.HarmonicTorsion, "psi0", "k"),
    "PositionRestraints": Kind(
        terms.PositionRestraints,
        terms.PositionRestraints,
        lambda _: {},
        {},
        indices=("atoms",),
        parameters=("positions", "k"),
    ),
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

_KIND_NAMES = {kind.cls: name for name, kind in KINDS.items()}
_DERIVED = ("has_lennard_jones",)  # buffers that a constructor works out again


def kind_name(term: Term) -> str:
    """Refuses a term that its kind does not describe in full."""
    if isinstance(term, terms.ModuleTerm):
        raise ValueError(
            f"the module {term._class_name} is not a built-in term: leave it out, and add it to the"
            " result with `with_terms`"
        )
    if type(term) not in _KIND_NAMES:
        raise ValueError(f"{type(term).__name__} is not a built-in term")
    name = _KIND_NAMES[type(term)]
    _check_members(term, KINDS[name])
    return name


def _check_members(term: Term, kind: Kind) -> None:
    """What was added to a built-in term would otherwise be lost in silence."""
    members = term._parameters.keys() | term._buffers.keys() | term._modules.keys()
    known = {*kind.arrays, *_DERIVED, *(["terms"] if isinstance(term, Model) else [])}
    if extra := sorted(members - known):
        raise ValueError(f"{extra[0]} is no part of a built-in {type(term).__name__}")
    for name in kind.parameters:
        if not isinstance(getattr(term, name, None), nn.Parameter):
            raise ValueError(f"{name} must be an nn.Parameter")


@contextmanager
def within(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"term {name!r}: {error}") from None
