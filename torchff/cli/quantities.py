"""Reads numbers with units, such as 2fs or 300K, as `type` functions for argparse."""

from __future__ import annotations

import math
import re
import unicodedata
from argparse import ArgumentTypeError
from collections.abc import Callable, Mapping
from fractions import Fraction
from typing import NamedTuple, TypeVar

_QUANTITY = re.compile(r"([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?)(.*)", re.ASCII)

# Each unit's size, as text so that 2fs is exactly 0.002ps.
_TIME = {"fs": "0.001", "ps": "1", "ns": "1e3", "us": "1e6"}
_STEPS = {"steps": "1", "step": "1"}
_CLOCK = {"s": "1", "min": "60", "h": "3600"}
_LENGTH = {"nm": "1", "A": "0.1", "angstrom": "0.1", "": "1"}
_TEMPERATURE = {"K": "1", "": "1"}
_PRESSURE = {"bar": "1", "atm": "1.01325", "kPa": "0.01", "MPa": "10", "": "1"}
_RATE = {"/ps": "1", "/ns": "0.001", "ps-1": "1", "": "1"}
_MASS = {"amu": "1", "Da": "1", "": "1"}
_CONCENTRATION = {"M": "1", "mM": "0.001", "mol/L": "1", "": "1"}
_FORCE = {"kJ/mol/nm": "1", "kcal/mol/A": "41.84", "": "1"}
_STIFFNESS = {"kJ/mol/nm2": "1", "kcal/mol/A2": "418.4", "": "1"}
_SPELLINGS = str.maketrans({"μ": "u", "Å": "A", "−": "-", "^": "", " ": ""})
_MOST_STEPS = 2**62


class Duration(NamedTuple):
    value: float
    unit: str  # "ps", "steps", or "s" on the wall clock

    def steps(self, timestep: float) -> int:
        """The nearest whole number."""
        steps = self.value if self.unit == "steps" else self.value / timestep
        if steps > _MOST_STEPS:
            raise ValueError(f"{self} is more steps than can be counted")
        return round(steps)

    def __str__(self) -> str:
        return time_text(self.value) if self.unit == "ps" else f"{self.value:.12g} {self.unit}"


def time_text(picoseconds: float) -> str:
    unit = "ns" if picoseconds >= 1000 else "fs" if 0 < picoseconds < 0.1 else "ps"
    return f"{picoseconds / float(_TIME[unit]):.9g} {unit}"


def _split(text: str, units: Mapping[str, str], example: str) -> tuple[float, str]:
    """The value in the unit of size 1, and the unit that was written."""
    match = _QUANTITY.fullmatch(unicodedata.normalize("NFKC", text).strip().replace("−", "-"))
    written = match[2].translate(_SPELLINGS).lower() if match else None
    unit = next((name for name in units if name.lower() == written), None)
    if match is None or unit is None:
        kind = "a number" if "" in units else "a number with a unit"
        names = f" (units: {', '.join(filter(None, units))})" if any(units) else ""
        raise ArgumentTypeError(f"must be {kind}, such as {example}{names}, got {text!r}")
    if not math.isfinite(float(match[1]) * float(units[unit])):
        raise ArgumentTypeError(f"must be finite, got {text!r}")
    return float(Fraction(match[1]) * Fraction(units[unit])), unit


def _reader(units: Mapping[str, str], example: str) -> Callable[[str], float]:
    return lambda text: _split(text, units, example)[0]


number = _reader({"": "1"}, "7.4")
time = _reader(_TIME, "2fs")
length = _reader(_LENGTH, "1.2nm")
temperature = _reader(_TEMPERATURE, "300K")
pressure = _reader(_PRESSURE, "1bar")
rate = _reader(_RATE, "1/ps")
mass = _reader(_MASS, "3amu")
concentration = _reader(_CONCENTRATION, "0.15M")
force = _reader(_FORCE, "10kJ/mol/nm")
stiffness = _reader(_STIFFNESS, "1000kJ/mol/nm2")


def duration(text: str) -> Duration:
    """Simulated time, or steps."""
    return _duration(text, _TIME | _STEPS, "10ps")


def duration_or_clock(text: str) -> Duration:
    return _duration(text, _TIME | _STEPS | _CLOCK, "100ps or 15min")


def _duration(text: str, units: Mapping[str, str], example: str) -> Duration:
    value, unit = _split(text, units, example)
    if unit in _STEPS and not value.is_integer():
        raise ArgumentTypeError(f"must be a whole number of steps, got {text!r}")
    return Duration(value, "ps" if unit in _TIME else "steps" if unit in _STEPS else "s")


Quantity = TypeVar("Quantity", float, Duration)


def positive(read: Callable[[str], Quantity], or_zero: bool = False) -> Callable[[str], Quantity]:
    def checked(text: str) -> Quantity:
        quantity = read(text)
        value = quantity.value if isinstance(quantity, Duration) else quantity
        if value < 0 or (value == 0 and not or_zero):
            raise ArgumentTypeError(f"must be positive{' or zero' * or_zero}, got {text!r}")
        return quantity

    return checked
