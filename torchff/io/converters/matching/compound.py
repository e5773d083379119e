"""CustomCompoundBondForce, as one of AMOEBA's valence terms."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from .... import terms
from ....expressions.algebra import Algebra
from ....expressions.patterns import Expansion
from ....expressions.tree import Call, Name, names, rewrite, walk
from ....terms.bonded import BondedTerm
from ....terms.custom.geometry import MEASURES, POINT_MEASURES
from ..base import Conversion, Match
from .bonded import evaluate_rows, flat, solved_items
from .compound_forms import SOLVERS
from .compound_geometry import labels, positions, recognise
from .reading import Force, require, some

_TERMS: dict[str, tuple[Callable[..., BondedTerm], tuple[str, ...]]] = {
    "in_plane_angle": (terms.InPlaneAngle, ("k",)),
    "out_of_plane_bend": (terms.OutOfPlaneBend, ("k",)),
    "pi_torsion": (terms.PiTorsion, ("k",)),
    "stretch_bend": (terms.StretchBend, ("k1", "k2")),
    "stretch_torsion": (terms.StretchTorsion, ("k1", "k2", "k3")),
    "angle_torsion": (terms.AngleTorsion, ("k1", "k2")),
}
_ANHARMONICITY = ("cubic", "quartic", "pentic", "sextic")


def match_compound(force: Any, conversion: Conversion) -> Match:
    source, measures = Force(force), MEASURES | POINT_MEASURES
    require(((source.atoms >= 0) & (source.atoms < conversion.system.getNumParticles())).all())
    width, periodic = source.atoms.shape[1], force.usesPeriodicBoundaryConditions()
    known = [*labels(width), *positions(width), *source.columns, *source.globals]
    tree = source.parse(force.getEnergyFunction(), known, measures)

    calls = [n for n in walk(tree) if isinstance(n, Call) and n.function in measures]
    # A formula of x1, y1, … takes no nearest images between them, but a periodic term would.
    if periodic and not conversion.is_force_field:
        require(not any(each.function in POINT_MEASURES for each in calls))
    geometry = recognise(calls, width)
    tree = rewrite(tree, lambda n: Name(geometry.names[n]) if n in geometry.names else n)
    require(set(names(tree)) <= {*geometry.names.values(), *source.columns, *source.globals})
    formula = Expansion(Algebra(geometry.names.values()), tree)
    require(formula.whole.names.isdisjoint(source.globals))
    solution = some(SOLVERS[geometry.kind](formula))

    build, scales = _TERMS[solution.form]
    values = evaluate_rows(source, solution)
    require(solved_items(source, solution, values, scales).all())
    rows = flat(values) | {
        "atoms": np.tile(source.atoms[:, geometry.order], (len(solution.rows), 1))
    }
    if "periodicity" in rows:  # a torsion lists every periodicity, and most have no energy
        used = np.any([rows[name] != 0 for name in scales], axis=0)
        rows = {name: each[used] for name, each in rows.items()}
    constants = dict(zip(_ANHARMONICITY, solution.constants, strict=False))
    return Match(
        solution.name, build(**rows, **constants, periodic=periodic, dtype=conversion.dtype)
    )
