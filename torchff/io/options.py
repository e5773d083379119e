"""The choices that input files leave open, and their meaning in OpenMM."""

from __future__ import annotations

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ..terms.polarizable import POLARIZATIONS
from .boxes import box_vectors
from .extras import require
from .files import FilePath, one_or_more

NONBONDED_METHODS = {
    "pme": "PME",
    "ewald": "Ewald",
    "ljpme": "LJPME",
    "cutoff-periodic": "CutoffPeriodic",
    "cutoff-nonperiodic": "CutoffNonPeriodic",
    "no-cutoff": "NoCutoff",
}
_EWALD_METHODS = ("pme", "ewald", "ljpme")
PERIODIC_METHODS = (*_EWALD_METHODS, "cutoff-periodic")
CONSTRAINTS = {"h-bonds": "HBonds", "all-bonds": "AllBonds"}
IMPLICIT_SOLVENTS = {"hct": "HCT", "obc1": "OBC1", "obc2": "OBC2", "gbn": "GBn", "gbn2": "GBn2"}

DEFAULT_CUTOFF = 1.0
DEFAULT_TOLERANCE = 5e-4
DEFAULT_SOLVENT_DIELECTRIC = 78.5
AMOEBA_CUTOFF, AMOEBA_VDW_CUTOFF, AMOEBA_TOLERANCE = 0.7, 0.9, 1e-4
DEFAULT_POLARIZATION_TOLERANCE = 1e-5

_OF_AMOEBA = ("polarization", "polarization_tolerance", "vdw_cutoff")
_SOLVENT = ("salt", "solute_dielectric", "solvent_dielectric")
_FIXED_BY_A_SYSTEM = (
    *("nonbonded", "cutoff", "switch_distance", "tolerance", "constraints", "rigid_water"),
    *("implicit_solvent", *_SOLVENT, *_OF_AMOEBA),
)
# AMBER's, in 1/nm for a concentration over a dielectric at 298.15 K. It allows for the ions' size.
_DEBYE_FACTOR = 7.3 * 50.33355 / math.sqrt(298.15)


@dataclass(frozen=True)
class Options:
    """As `load` documents them. None stands for the default."""

    nonbonded: str | None = None
    cutoff: float | None = None
    switch_distance: float | None = None
    tolerance: float | None = None
    constraints: str | None = None
    rigid_water: bool | None = None
    implicit_solvent: str | None = None
    salt: float | None = None
    solute_dielectric: float | None = None
    solvent_dielectric: float | None = None
    polarization: str | None = None
    polarization_tolerance: float | None = None
    vdw_cutoff: float | None = None
    box: Any = None
    include_dirs: FilePath | Sequence[FilePath] = ()
    defines: str | Sequence[str] | Mapping[str, object] = ()

    def __post_init__(self) -> None:
        for name, choices in (
            ("nonbonded", NONBONDED_METHODS),
            ("constraints", CONSTRAINTS),
            ("implicit_solvent", IMPLICIT_SOLVENTS),
            ("polarization", POLARIZATIONS),
        ):
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"{name} must be one of {', '.join(choices)}, got {value!r}")
        limits = {
            **dict.fromkeys(["cutoff", "vdw_cutoff", "polarization_tolerance"], math.inf),
            "switch_distance": self.cutoff or DEFAULT_CUTOFF,
            "tolerance": 0.5,
            **dict.fromkeys(_SOLVENT[self.salt == 0 :], math.inf),
        }
        for name, limit in limits.items():
            value = getattr(self, name)
            if value is not None and not (isinstance(value, Real) and 0 < float(value) < limit):
                bound = "" if limit == math.inf else f" below {limit}"
                raise ValueError(f"{name} must be a positive number{bound}, got {value!r}")
        self.box_vectors()
        self.macros()

    def box_vectors(self) -> np.ndarray | None:
        return None if self.box is None else box_vectors(self.box)

    def include_folders(self) -> list[Path]:
        return [Path(each) for each in one_or_more(self.include_dirs)]

    def macros(self) -> dict[str, str]:
        given = [self.defines] if isinstance(self.defines, str) else self.defines
        if isinstance(given, Mapping):
            given = [f"{name}={'' if value is None else value}" for name, value in given.items()]
        macros = {}
        for text in given:
            if not (match := re.fullmatch(r"(?:-D)?(\w+)(?:=(.*))?", str(text))):
                raise ValueError(f"defines must be NAME or NAME=VALUE, on one line, got {text!r}")
            macros[match[1]] = match[2] or ""
        return macros

    def needs_box_from_file(self) -> bool:
        """For a system whose topology says that it is periodic."""
        default = "no-cutoff" if self.implicit_solvent else "pme"
        return self.box is None and (self.nonbonded or default) in PERIODIC_METHODS

    def check_input(self, topology_format: str) -> None:
        """An option that these files would ignore is refused."""
        if topology_format == "System":
            self._refuse(_FIXED_BY_A_SYSTEM, "cannot be given: a serialised System has fixed it")
        if topology_format == "GROMACS top":
            self._refuse(["implicit_solvent"], "does not apply to a GROMACS topology")
        elif self.include_folders() or self.macros():
            name = "defines" if self.macros() else "include_dirs"
            raise ValueError(f"{name} applies only to a GROMACS topology")

    def check_force_field(self, is_amoeba: bool) -> None:
        if not is_amoeba:
            self._refuse(_OF_AMOEBA, "applies only to AMOEBA")
            return
        self._refuse(["switch_distance", "implicit_solvent"], "does not apply to AMOEBA")
        if self.nonbonded not in (None, "pme", "no-cutoff"):
            raise ValueError(f"nonbonded must be pme or no-cutoff for AMOEBA, got {self.nonbonded}")
        if self.polarization not in (None, "mutual"):
            complaint = f"does not apply to {self.polarization} polarization"
            self._refuse(["polarization_tolerance"], complaint)

    def method(self, has_box: bool, has_implicit_solvent: bool) -> str:
        """The nonbonded method. An option that it would ignore is refused."""
        is_implicit = has_implicit_solvent or self.implicit_solvent is not None
        method = self.nonbonded or ("pme" if has_box and not is_implicit else "no-cutoff")
        if method in PERIODIC_METHODS and not has_box:
            raise ValueError(f"the nonbonded method {method} needs a periodic box, got none")
        if is_implicit and method in _EWALD_METHODS:
            raise ValueError(f"implicit solvent does not go with the nonbonded method {method}")
        if not is_implicit:
            self._refuse(_SOLVENT, "needs implicit_solvent")
        ignored = [] if method in _EWALD_METHODS else ["tolerance"]
        ignored += ["cutoff", "switch_distance", "vdw_cutoff"] if method == "no-cutoff" else []
        ignored += ["switch_distance"] if method == "ljpme" else []
        ignored += [] if method in PERIODIC_METHODS else ["box"]
        default = "with implicit solvent" if is_implicit else "where there is no box"
        reason = "" if self.nonbonded else f", the default {default}"
        self._refuse(ignored, f"does not apply to the nonbonded method {method}{reason}")
        return method

    def _refuse(self, names: Sequence[str], complaint: str) -> None:
        for name in names:
            if getattr(self, name) is not None:
                raise ValueError(f"{name} {complaint}")

    def for_openmm(self, method: str) -> dict[str, Any]:
        """Arguments for a reader's `createSystem`."""
        app, nanometer = require("openmm.app"), require("openmm.unit").nanometer
        arguments = {
            "nonbondedMethod": getattr(app, NONBONDED_METHODS[method]),
            "nonbondedCutoff": (self.cutoff or DEFAULT_CUTOFF) * nanometer,
            "constraints": self.constraints and getattr(app, CONSTRAINTS[self.constraints]),
            "rigidWater": bool(self.rigid_water),
        }
        model = self.implicit_solvent
        dielectric = self.solvent_dielectric or DEFAULT_SOLVENT_DIELECTRIC
        optional = {
            "switchDistance": self.switch_distance and self.switch_distance * nanometer,
            "ewaldErrorTolerance": self.tolerance,
            "implicitSolvent": model and getattr(app, IMPLICIT_SOLVENTS[model]),
            "implicitSolventKappa": _DEBYE_FACTOR * math.sqrt((self.salt or 0) / dielectric),
            "soluteDielectric": self.solute_dielectric,
            "solventDielectric": self.solvent_dielectric,
        }
        return arguments | {name: value for name, value in optional.items() if value}

    def for_amoeba(self, method: str) -> dict[str, Any]:
        nanometer = require("openmm.unit").nanometer
        epsilon = self.polarization_tolerance or DEFAULT_POLARIZATION_TOLERANCE
        return self.for_openmm(method) | {
            "nonbondedCutoff": (self.cutoff or AMOEBA_CUTOFF) * nanometer,
            "vdwCutoff": (self.vdw_cutoff or self.cutoff or AMOEBA_VDW_CUTOFF) * nanometer,
            "ewaldErrorTolerance": self.tolerance or AMOEBA_TOLERANCE,
            "polarization": self.polarization or "mutual",
            "mutualInducedTargetEpsilon": epsilon,
        }
