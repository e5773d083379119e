"""OpenMM's standard bonded forces."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...terms import HarmonicAngle, HarmonicBond, PeriodicTorsion, Term
from ...terms.torsions import RBTorsion
from ..tables import table
from .base import Conversion, Converter


def _bond(force: Any, conversion: Conversion) -> Term:
    rows = table(force, "getBondParameters", force.getNumBonds(), 4)
    return HarmonicBond(
        rows[:, :2].astype(np.int64),
        b0=rows[:, 2],
        k=rows[:, 3],
        periodic=force.usesPeriodicBoundaryConditions(),
        dtype=conversion.dtype,
    )


def _angle(force: Any, conversion: Conversion) -> Term:
    rows = table(force, "getAngleParameters", force.getNumAngles(), 5)
    return HarmonicAngle(
        rows[:, :3].astype(np.int64),
        theta0=rows[:, 3],
        k=rows[:, 4],
        periodic=force.usesPeriodicBoundaryConditions(),
        dtype=conversion.dtype,
    )


def _torsion(force: Any, conversion: Conversion) -> Term:
    rows = table(force, "getTorsionParameters", force.getNumTorsions(), 7)
    return PeriodicTorsion(
        rows[:, :4].astype(np.int64),
        periodicity=rows[:, 4].astype(np.int64),
        phase=rows[:, 5],
        k=rows[:, 6],
        periodic=force.usesPeriodicBoundaryConditions(),
        dtype=conversion.dtype,
    )


def _rb_torsion(force: Any, conversion: Conversion) -> Term:
    rows = table(force, "getTorsionParameters", force.getNumTorsions(), 10)
    return RBTorsion(
        rows[:, :4].astype(np.int64),
        rows[:, 4:],
        periodic=force.usesPeriodicBoundaryConditions(),
        dtype=conversion.dtype,
    )


CONVERTERS = {
    "HarmonicBondForce": Converter("bond", _bond),
    "HarmonicAngleForce": Converter("angle", _angle),
    "PeriodicTorsionForce": Converter("torsion", _torsion),
    "RBTorsionForce": Converter("rb_torsion", _rb_torsion),
}
