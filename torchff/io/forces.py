"""A converter for each class of OpenMM force that torchff reproduces."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
import torch

from ..terms import (
    PME,
    HarmonicAngle,
    HarmonicBond,
    Nonbonded,
    PeriodicTorsion,
    ReactionField,
    ScaledPairs,
    Term,
)
from .exceptions import split_exceptions
from .tables import default_box, plain, table


class Conversion(NamedTuple):
    """What a converter may need besides its force."""

    system: Any
    dtype: torch.dtype
    one_four: ScaledPairs | None  # as the force field declares them, if that is known


class Converter(NamedTuple):
    name: str  # of the term
    convert: Callable[[Any, Conversion], Term]
    unsupported: Callable[[Any], Iterator[str]] = lambda force: iter(())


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


CONVERTERS = {
    "HarmonicBondForce": Converter("bond", _bond),
    "HarmonicAngleForce": Converter("angle", _angle),
    "PeriodicTorsionForce": Converter("torsion", _torsion),
    "NonbondedForce": Converter("nonbonded", _nonbonded, _unsupported_nonbonded),
}

# These steer OpenMM's dynamics, and add nothing to the energy.
WITHOUT_ENERGY = {
    "AndersenThermostat",
    "CMMotionRemover",
    "MonteCarloAnisotropicBarostat",
    "MonteCarloBarostat",
    "MonteCarloFlexibleBarostat",
    "MonteCarloMembraneBarostat",
    "RPMDMonteCarloBarostat",
}
