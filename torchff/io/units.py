"""The units in which data may be stated, as factors to kJ/mol, nm and e."""

from __future__ import annotations

import re
from typing import NamedTuple

from ..units import ANGSTROM, BAR, BOHR, DEBYE, ELECTRONVOLT, HARTREE, KILOCALORIE

ENERGIES = {
    "kJ/mol": 1.0,
    "kcal/mol": KILOCALORIE,
    "eV": ELECTRONVOLT,
    "meV": ELECTRONVOLT / 1000,
    "hartree": HARTREE,
    "rydberg": HARTREE / 2,
}
LENGTHS = {"nm": 1.0, "angstrom": ANGSTROM, "bohr": BOHR, "pm": 0.001}
_FORCES = {f"{e}/{x}": ENERGIES[e] / LENGTHS[x] for e in ENERGIES for x in LENGTHS}
_STRESSES = {
    **{f"{e}/{x}^3": ENERGIES[e] / LENGTHS[x] ** 3 for e in ENERGIES for x in LENGTHS},
    **{name: BAR * bars for name, bars in [("bar", 1), ("kbar", 1e3), ("atm", 1.01325)]},
    **{name: BAR * bars for name, bars in [("Pa", 1e-5), ("MPa", 10), ("GPa", 1e4)]},
}
_DIPOLES = {"debye": DEBYE, **{f"e*{x}": LENGTHS[x] for x in LENGTHS}}
_SPELLINGS = {
    **dict.fromkeys(["a", "å", "ang", "angstroms", "ångström"], "angstrom"),
    **dict.fromkeys(["ha", "eh", "hartrees"], "hartree"),
    **{"ry": "rydberg", "d": "debye", "nanometer": "nm", "mole": "mol"},
}


class Units(NamedTuple):
    energy: float
    length: float
    force: float
    stress: float
    dipole: float


def stated_units(
    energy: str, length: str, force: str | None, stress: str | None, dipole: str | None
) -> Units:
    """The last three follow from the first two, unless they are given."""
    e = _factor("energy_unit", energy, ENERGIES, ", ".join(ENERGIES))
    x = _factor("length_unit", length, LENGTHS, ", ".join(LENGTHS))
    forces = "an energy over a length, such as eV/angstrom or hartree/bohr"
    stresses = "bar, kbar, atm, Pa, MPa, GPa or such as eV/angstrom^3"
    return Units(
        e,
        x,
        e / x if force is None else _factor("force_unit", force, _FORCES, forces),
        e / x**3 if stress is None else _factor("stress_unit", stress, _STRESSES, stresses),
        x if dipole is None else _factor("dipole_unit", dipole, _DIPOLES, ", ".join(_DIPOLES)),
    )


def _factor(argument: str, unit: object, known: dict[str, float], expected: str) -> float:
    for name, factor in known.items():
        if isinstance(unit, str) and _words(unit) == _words(name):
            return factor
    raise ValueError(f"{argument} must be {expected}; got {unit!r}")


def _words(unit: str) -> list[str]:
    words = re.findall(r"[^\W\d]+|[^\s*·^]", unit.lower().replace("³", "3"))
    return [_SPELLINGS.get(word, word) for word in words]
