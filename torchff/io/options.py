"""The choices that input files leave open, and their meaning in OpenMM."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

from .extras import require

NONBONDED_METHODS = {
    "pme": "PME",
    "cutoff-periodic": "CutoffPeriodic",
    "cutoff-nonperiodic": "CutoffNonPeriodic",
    "no-cutoff": "NoCutoff",
}
PERIODIC_METHODS = ("pme", "cutoff-periodic")
CONSTRAINTS = {"h-bonds": "HBonds", "all-bonds": "AllBonds"}

DEFAULT_CUTOFF = 1.0
DEFAULT_TOLERANCE = 5e-4


@dataclass(frozen=True)
class Options:
    """As `load` documents them. None stands for the default."""

    nonbonded: str | None
    cutoff: float | None
    switch_distance: float | None
    tolerance: float | None
    constraints: str | None
    rigid_water: bool

    def __post_init__(self) -> None:
        for name, choices in (("nonbonded", NONBONDED_METHODS), ("constraints", CONSTRAINTS)):
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
        limits = {
            "cutoff": math.inf,
            "switch_distance": self.cutoff or DEFAULT_CUTOFF,
            "tolerance": 0.5,
        }
        for name, limit in limits.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < limit):
                bound = "" if limit == math.inf else f" below {limit}"
                raise ValueError(f"{name} must be a positive number{bound}, got {value!r}")

    def method(self, has_box: bool) -> str:
        """The nonbonded method. An option that it would ignore is refused."""
        method = self.nonbonded or ("pme" if has_box else "no-cutoff")
        if method in PERIODIC_METHODS and not has_box:
            raise ValueError(f"the nonbonded method {method} needs a periodic box, got none")
        ignored = [] if method == "pme" else ["tolerance"]
        ignored += ["cutoff", "switch_distance"] if method == "no-cutoff" else []
        for name in ignored:
            if getattr(self, name) is not None:
                reason = "" if self.nonbonded else ", the default where there is no box"
                raise ValueError(f"{name} does not apply to the nonbonded method {method}{reason}")
        return method

    def for_openmm(self, method: str) -> dict[str, Any]:
        """Arguments for a reader's `createSystem`."""
        app, nanometer = require("openmm.app"), require("openmm.unit").nanometer
        arguments = {
            "nonbondedMethod": getattr(app, NONBONDED_METHODS[method]),
            "nonbondedCutoff": (self.cutoff or DEFAULT_CUTOFF) * nanometer,
            "constraints": self.constraints and getattr(app, CONSTRAINTS[self.constraints]),
            "rigidWater": bool(self.rigid_water),
        }
        if self.switch_distance is not None:
            arguments["switchDistance"] = self.switch_distance * nanometer
        if self.tolerance is not None:
            arguments["ewaldErrorTolerance"] = self.tolerance
        return arguments
