"""The options of `Nonbonded`, and which of them go together."""

from __future__ import annotations

from typing import NamedTuple

from .arrays import Array
from .electrostatics import PME, ReactionField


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
    if not isinstance(electrostatics, ReactionField | PME | None):
        raise ValueError(
            f"electrostatics must be a ReactionField, a PME or None, got {electrostatics!r}"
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
    if periodic is False and (isinstance(electrostatics, PME) or dispersion_correction):
        raise ValueError("periodic must be true for PME or the dispersion correction, got False")
