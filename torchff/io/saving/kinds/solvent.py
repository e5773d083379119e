"""The kinds of implicit solvent."""

from __future__ import annotations

from typing import Any

from ....terms import Term
from ....terms.solvent import GeneralizedBorn, Neck, Rescaling
from ..values import FLAG, NUMBER
from .base import Kind
from .pairs import PAIR_OPTIONS, pair_reader

_NUMBERS = (
    "offset", "solute_dielectric", "solvent_dielectric", "kappa", "surface_tension", "probe_radius",
    "coulomb_constant", "shift", "neck_scale", "neck_reach",
)  # fmt: skip
_OPTIONS = {**dict.fromkeys(_NUMBERS, NUMBER), "engulfed": FLAG}
_NECK_ARRAYS = ("atom_types", "d0", "m0")


def _build(neck_scale: float, neck_reach: float, **given: Any) -> Term:
    def together(*names: str) -> Any:
        found = [given.pop(name) for name in names if name in given]
        if 0 < len(found) < len(names):
            raise ValueError(f"{', '.join(names)} must be given together, got {len(found)} of them")
        return found

    rescaling, neck = together(*Rescaling._fields), together(*_NECK_ARRAYS)
    return GeneralizedBorn(
        **given,
        rescaling=Rescaling(*rescaling) if rescaling else None,
        neck=Neck(neck[0], neck[1], neck[2], neck_scale, neck_reach) if neck else None,
    )


KINDS = {
    "GeneralizedBorn": Kind(
        GeneralizedBorn,
        _build,
        pair_reader(*_OPTIONS),
        PAIR_OPTIONS | _OPTIONS,
        indices=("atom_types",),
        parameters=("charges", "radii", "screening", *Rescaling._fields, "d0", "m0"),
        optional=(*Rescaling._fields, *_NECK_ARRAYS),
        derived=("exclusions",),
    )
}
