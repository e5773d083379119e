"""The options of `Nonbonded`, and which of them go together."""

from __future__ import annotations

from typing import NamedTuple

from .arrays import Array
from .electrostatics import PME, Ewald, ReactionField

COMBINING_RULES = ("lorentz-berthelot", "geometric")


class ScaledPairs(NamedTuple):
    """Pairs, usually 1-4, that interact through the atoms' own parameters, scaled down."""

    pairs: Array
    coulomb: float = 1 / 1.2
    lennard_jones: float = 0.5


class Exceptions(NamedTuple):
    """Pairs that have parameters of their own."""

    pairs: Array
    charge_products: Array
    sigma: Array
    epsilon: Array


def check_kind(name: str, value: object, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise TypeError(f"{name} must be a torchff.{kind.__name__}, got {type(value).__name__}")


def check_options(
    cutoff: float | None,
    electrostatics: object,
    switch_distance: float | None,
    dispersion_correction: bool,
    periodic: bool | None,
) -> None:
    if not isinstance(electrostatics, ReactionField | PME | Ewald | None):
        raise ValueError(
            f"electrostatics must be a ReactionField, an Ewald, a PME or None,"
            f" got {electrostatics!r}"
        )
    options = {
        "electrostatics": electrostatics is not None,
        "switch_distance": switch_distance is not None,
        "dispersion_correction": dispersion_correction,
    }
    for name, given in options.items():
        if given and cutoff is None:
            raise ValueError(f"cutoff must be a number when {name} is given, got None")
    if switch_distance is not None and cutoff is not None and not 0 < switch_distance < cutoff:
        raise ValueError(
            f"switch_distance must be between 0 and the cutoff, {cutoff}, got {switch_distance}"
        )
    if periodic is False and (isinstance(electrostatics, PME | Ewald) or dispersion_correction):
        raise ValueError(
            "periodic must be true for PME, Ewald or the dispersion correction, got False"
        )


def check_combining_rule(rule: str, has_tables: bool) -> None:
    if rule not in COMBINING_RULES:
        raise ValueError(f"combining_rule must be one of {COMBINING_RULES}, got {rule!r}")
    if has_tables and rule != COMBINING_RULES[0]:
        raise ValueError(f"combining_rule must be left out when atom_types is given, got {rule!r}")


def check_reciprocal_space(
    electrostatics: object, dispersion_pme: object, direct_space: bool, **others: bool
) -> None:
    """`others` says which of the options that rule out `dispersion_pme` are given."""
    check_kind("dispersion_pme", dispersion_pme, PME)
    if (dispersion_pme or not direct_space) and not isinstance(electrostatics, PME | Ewald):
        reason = "dispersion_pme is given" if dispersion_pme else "direct_space is false"
        raise ValueError(
            f"electrostatics must be a PME or an Ewald when {reason}, got {electrostatics!r}"
        )
    for name, given in others.items():
        if given and dispersion_pme:
            raise ValueError(f"{name} must be left out when dispersion_pme is given, got both")
