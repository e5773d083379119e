"""OpenMM's GBSAOBCForce. Its other implicit solvents are custom forces, which are matched."""

from __future__ import annotations

from typing import Any

from ...terms import Term
from ...terms.solvent import OBC2, GeneralizedBorn
from ..tables import cutoff_of, plain, table
from .base import Conversion, Converter


def _obc(force: Any, conversion: Conversion) -> Term:
    atoms = conversion.particle_count(force)
    return GeneralizedBorn(
        *table(force, "getParticleParameters", atoms, 3).T,
        rescaling=OBC2,
        solute_dielectric=force.getSoluteDielectric(),
        solvent_dielectric=force.getSolventDielectric(),
        surface_tension=plain(force.getSurfaceAreaEnergy()),
        engulfed=True,
        cutoff=cutoff_of(force),
        periodic=force.usesPeriodicBoundaryConditions(),
        dtype=conversion.dtype,
    )


CONVERTERS = {"GBSAOBCForce": Converter("solvent", _obc)}
