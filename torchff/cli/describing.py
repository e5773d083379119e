"""A system's method and box, in the words that the commands print."""

from __future__ import annotations

import math

import numpy as np

from ..io import MolecularSystem
from ..terms import PME, Nonbonded, ReactionField
from ..terms.electrostatics import Ewald
from ..terms.solved import InducedTerm
from ..terms.solvent import GeneralizedBorn

_METHODS: dict[type, str] = {PME: "PME", Ewald: "Ewald", ReactionField: "reaction field"}


def describe_method(system: MolecularSystem) -> str:
    terms = list(system.model.terms.values())
    has_solvent = any(isinstance(term, GeneralizedBorn) for term in terms)
    name, cutoff = "", math.inf
    if term := next((each for each in terms if isinstance(each, Nonbonded)), None):
        name = "LJPME" if term.dispersion_pme else _METHODS.get(type(term.electrostatics), "")
        cutoff = term.cutoff
    elif solved := next((each for each in terms if isinstance(each, InducedTerm)), None):
        name, cutoff = _METHODS.get(type(solved.electrostatics), ""), solved.cutoff
    else:
        cutoff = min((getattr(term, "cutoff", None) or math.inf for term in terms), default=cutoff)
    name = "generalized Born" if has_solvent else name
    reach = "no cutoff" if cutoff == math.inf else f"cutoff {cutoff:g} nm"
    return f"{name}, {reach}" if name else reach


def describe_box(vectors: list[list[float]] | None) -> str:
    if vectors is None:
        return "no box"
    return f"box {' x '.join(f'{edge:.3f}' for edge in np.linalg.norm(vectors, axis=1))} nm"
