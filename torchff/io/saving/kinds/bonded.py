"""The kinds of bonded term."""

from __future__ import annotations

import dataclasses
from typing import Any

from .... import terms
from ....terms import Term
from ....terms.cmap import CMAP
from ....terms.torsions import RBTorsion
from ..values import FLAG, NUMBER, optional
from .base import Kind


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


_SEXTIC = ("cubic", "quartic", "pentic", "sextic")
_COSINES = ("atoms", "periodicity")

KINDS = {
    "HarmonicBond": _bonded(terms.HarmonicBond, "b0", "k"),
    "MorseBond": _bonded(terms.MorseBond, "b0", "k", "d"),
    "AmoebaBond": _bonded(terms.AmoebaBond, "b0", "k", anharmonicity=("cubic", "quartic")),
    "HarmonicAngle": _bonded(terms.HarmonicAngle, "theta0", "k"),
    "CosineAngle": _bonded(terms.CosineAngle, "theta0", "k"),
    "AmoebaAngle": _bonded(terms.AmoebaAngle, "theta0", "k", anharmonicity=_SEXTIC),
    "PeriodicTorsion": _bonded(terms.PeriodicTorsion, "k", "phase", indices=_COSINES),
    "HarmonicTorsion": dataclasses.replace(
        _bonded(terms.HarmonicTorsion, "psi0", "k"),
        read=lambda term: {"periodic": term.periodic, "wrap": term.wrap},
        options={"periodic": optional(FLAG), "wrap": FLAG},
        later=("wrap",),
    ),
    "RBTorsion": _bonded(RBTorsion, "coefficients"),
    "CMAP": _bonded(CMAP, "energies", indices=("atoms", "maps")),
    "InPlaneAngle": _bonded(terms.InPlaneAngle, "theta0", "k", anharmonicity=_SEXTIC),
    "OutOfPlaneBend": _bonded(terms.OutOfPlaneBend, "k", anharmonicity=_SEXTIC),
    "PiTorsion": _bonded(terms.PiTorsion, "k"),
    "StretchBend": _bonded(terms.StretchBend, "k1", "k2", "b1", "b2", "theta0"),
    "StretchTorsion": _bonded(
        terms.StretchTorsion, "k1", "k2", "k3", "b1", "b2", "b3", "phase", indices=_COSINES
    ),
    "AngleTorsion": _bonded(
        terms.AngleTorsion, "k1", "k2", "theta1", "theta2", "phase", indices=_COSINES
    ),
    "TorsionTorsion": dataclasses.replace(
        _bonded(terms.TorsionTorsion, "energies", indices=("atoms", "maps")),
        read=lambda term: {"periodic": term.periodic, "limit": term.limit},
        options={"periodic": optional(FLAG), "limit": optional(NUMBER)},
    ),
    "PositionRestraints": Kind(
        terms.PositionRestraints,
        terms.PositionRestraints,
        lambda _: {},
        {},
        indices=("atoms",),
        parameters=("positions", "k"),
    ),
}
