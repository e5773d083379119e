"""OpenMM's NonbondedForce."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from ...terms import PME, Nonbonded, ReactionField, Term
from ..tables import default_box, plain, table
from .base import Conversion, Converter
from .exceptions import split_exceptions


def _nonbonded(force: Any, conversion: Conversion) -> Term:
    atoms = conversion.system.getNumParticles()
    if force.getNumParticles() != atoms:
        raise ValueError(
            f"NonbondedForce must hold the system's {atoms} particles,"
            f" got {force.getNumParticles()}"
        )
    particles = table(force, "getParticleParameters", atoms, 3)
    rows = table(force, "getExceptionParameters", force.getNumExceptions(), 5)
    outside = rows[:, :2][(rows[:, :2] < 0) | (rows[:, :2] >= atoms)]
    if len(outside):
        raise ValueError(
            f"NonbondedForce's exceptions must hold indices from 0 to {atoms - 1},"
            f" got {outside[0]:.0f}"
        )
    exclusions, scaled_pairs, exceptions = split_exceptions(particles, rows, conversion.one_four)

    has_cutoff = force.getNonbondedMethod() != force.NoCutoff
    switched = has_cutoff and force.getUseSwitchingFunction()
    periodic = force.usesPeriodicBoundaryConditions()
    return Nonbonded(
        charges=particles[:, 0],
        sigma=particles[:, 1],
        epsilon=particles[:, 2],
        cutoff=plain(force.getCutoffDistance()) if has_cutoff else None,
        electrostatics=_electrostatics(force, conversion.system) if has_cutoff else None,
        switch_distance=plain(force.getSwitchingDistance()) if switched else None,
        dispersion_correction=periodic and force.getUseDispersionCorrection(),
        exclusions=exclusions,
        scaled_pairs=scaled_pairs,
        exceptions=exceptions,
        periodic=periodic,
        periodic_exceptions=force.getExceptionsUsePeriodicBoundaryConditions(),
        dtype=conversion.dtype,
    )


def _electrostatics(force: Any, system: Any) -> ReactionField | PME:
    if force.getNonbondedMethod() != force.PME:
        return ReactionField(force.getReactionFieldDielectric())
    alpha, x, y, z = force.getPMEParameters()
    if plain(alpha) != 0:
        return PME(plain(alpha), (x, y, z), order=5)
    return PME.from_tolerance(
        default_box(system),
        plain(force.getCutoffDistance()),
        system.getNumParticles(),
        force.getEwaldErrorTolerance(),
    )


def _unsupported_nonbonded(force: Any) -> Iterator[str]:
    for method in ("Ewald", "LJPME"):
        if force.getNonbondedMethod() == getattr(force, method):
            yield f"the {method} method"
    if force.getNumParticleParameterOffsets() or force.getNumExceptionParameterOffsets():
        yield "parameter offsets"
    if not force.getIncludeDirectSpace():
        yield "includeDirectSpace off"


CONVERTERS = {"NonbondedForce": Converter("nonbonded", _nonbonded, _unsupported_nonbonded)}
