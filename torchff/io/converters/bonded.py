"""OpenMM's standard bonded forces."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...model import Model
from ...terms import (
    AmoebaAngle,
    AmoebaBond,
    HarmonicAngle,
    HarmonicBond,
    InPlaneAngle,
    PeriodicTorsion,
    Term,
    arrays,
)
from ...terms.cmap import CMAP
from ...terms.torsions import RBTorsion
from ..tables import plain, table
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


def _cmap(force: Any, conversion: Conversion) -> Term:
    rows = table(force, "getTorsionParameters", force.getNumTorsions(), 9).astype(np.int64)
    arrays.indices("maps", rows[:, 0], None, limit=force.getNumMaps())
    # OpenMM's first angle varies fastest. A term needs a map, even if it has no rows.
    given = map(force.getMapParameters, range(force.getNumMaps()))
    maps = [np.reshape(plain(flat), (size, size)).T for size, flat in given] or [np.zeros((1, 1))]

    def of_size(size: int) -> Term:
        chosen = [i for i, each in enumerate(maps) if len(each) == size]
        own = rows[np.isin(rows[:, 0], chosen)]
        return CMAP(
            own[:, 1:],
            np.searchsorted(chosen, own[:, 0]),
            [maps[i] for i in chosen],
            periodic=force.usesPeriodicBoundaryConditions(),
            dtype=conversion.dtype,
        )

    terms = {f"size_{size}": of_size(size) for size in sorted(set(map(len, maps)))}
    return Model(terms) if len(terms) > 1 else terms.popitem()[1]


def is_urey_bradley(term: Term, terms: list[Term]) -> bool:
    """Whether it has only harmonic springs across angles, and another term has the bonds."""
    if not isinstance(term, HarmonicBond):
        return False
    is_first = term is next(each for each in terms if isinstance(each, HarmonicBond))
    if is_first and not any(isinstance(each, AmoebaBond) for each in terms):
        return False
    angles = (t.atoms for t in terms if isinstance(t, HarmonicAngle | AmoebaAngle | InPlaneAngle))
    ends = {frozenset(pair) for atoms in angles for pair in atoms[:, [0, 2]].tolist()}
    return ends.issuperset(map(frozenset, term.atoms.tolist()))


CONVERTERS = {
    "HarmonicBondForce": Converter("bond", _bond),
    "HarmonicAngleForce": Converter("angle", _angle),
    "PeriodicTorsionForce": Converter("torsion", _torsion),
    "RBTorsionForce": Converter("rb_torsion", _rb_torsion),
    "CMAPTorsionForce": Converter("cmap", _cmap),
}
