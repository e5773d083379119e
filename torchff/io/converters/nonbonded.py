"""OpenMM's NonbondedForce."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...terms import PME, Nonbonded, ReactionField, Term
from ...terms.electrostatics import Ewald
from ...terms.nonbonded_offsets import OffsetNonbonded, ParameterOffsets
from ..tables import cutoff_of, default_box, plain, switch_distance_of, table
from .base import Conversion, Converter
from .exceptions import split_exceptions


def _nonbonded(force: Any, conversion: Conversion) -> Term:
    atoms = conversion.particle_count(force)
    particles = table(force, "getParticleParameters", atoms, 3)
    rows = table(force, "getExceptionParameters", force.getNumExceptions(), 5)
    _check_indices("exceptions", rows[:, :2], atoms)
    of_atoms = _offsets(force, "Particle", atoms)
    of_exceptions = _offsets(force, "Exception", len(rows))
    exclusions, scaled_pairs, exceptions, offset_rows = split_exceptions(
        particles,
        rows,
        conversion.one_four,
        np.asarray(of_atoms.indices),
        np.asarray(of_exceptions.indices),
    )

    method = force.getNonbondedMethod()
    has_cutoff, on_mesh = method != force.NoCutoff, method == force.LJPME
    # OpenMM ignores the switch and the dispersion correction under LJPME.
    periodic = force.usesPeriodicBoundaryConditions()
    given: dict[str, Any] = {
        "charges": particles[:, 0],
        "sigma": particles[:, 1],
        "epsilon": particles[:, 2],
        "cutoff": cutoff_of(force),
        "electrostatics": _electrostatics(force, conversion.system) if has_cutoff else None,
        "switch_distance": None if on_mesh else switch_distance_of(force),
        "dispersion_correction": periodic and not on_mesh and force.getUseDispersionCorrection(),
        "dispersion_pme": _dispersion_pme(force, conversion.system) if on_mesh else None,
        "direct_space": force.getIncludeDirectSpace(),
        "exclusions": exclusions,
        "scaled_pairs": scaled_pairs,
        "exceptions": exceptions,
        "periodic": periodic,
        "periodic_exceptions": force.getExceptionsUsePeriodicBoundaryConditions(),
        "dtype": conversion.dtype,
    }
    if not (of_atoms.names or of_exceptions.names):
        return Nonbonded(**given)
    return OffsetNonbonded(
        **given,
        globals=conversion.global_parameters(force),
        atom_offsets=of_atoms,
        exception_offsets=of_exceptions._replace(indices=offset_rows),
    )


def _check_indices(name: str, indices: np.ndarray, limit: int) -> None:
    if len(outside := indices[(indices < 0) | (indices >= limit)]):
        raise ValueError(
            f"NonbondedForce's {name} must hold indices from 0 to {limit - 1}, got {outside[0]:.0f}"
        )


def _offsets(force: Any, kind: str, limit: int) -> ParameterOffsets:
    count = getattr(force, f"getNum{kind}ParameterOffsets")()
    rows = list(map(getattr(force, f"get{kind}ParameterOffset"), range(count)))
    values = np.array([row[1:] for row in rows], dtype=np.float64).reshape(count, 4)
    _check_indices(f"{kind.lower()} offsets", values[:, 0], limit)
    return ParameterOffsets([row[0] for row in rows], values[:, 0].astype(np.int64), *values.T[1:])


def _electrostatics(force: Any, system: Any) -> ReactionField | PME | Ewald:
    method, tolerance = force.getNonbondedMethod(), force.getEwaldErrorTolerance()
    cutoff = plain(force.getCutoffDistance())
    if method == force.Ewald:
        return Ewald.from_tolerance(default_box(system), cutoff, tolerance)
    if method not in (force.PME, force.LJPME):
        return ReactionField(force.getReactionFieldDielectric())
    return explicit_pme(*force.getPMEParameters()) or PME.from_tolerance(
        default_box(system), cutoff, system.getNumParticles(), tolerance
    )


def _dispersion_pme(force: Any, system: Any) -> PME:
    return explicit_pme(*force.getLJPMEParameters()) or PME.for_dispersion(
        default_box(system), plain(force.getCutoffDistance()), force.getEwaldErrorTolerance()
    )


def explicit_pme(alpha: Any, x: int, y: int, z: int) -> PME | None:
    alpha = alpha if isinstance(alpha, float) else plain(alpha)  # LJPME's comes without a unit
    return None if alpha == 0 else PME(alpha, (x, y, z), order=5)


def _unsupported_nonbonded(force: Any) -> Iterator[str]:
    has_waves = force.getNonbondedMethod() in (force.Ewald, force.PME, force.LJPME)
    if not (has_waves or force.getIncludeDirectSpace()):
        yield "includeDirectSpace off and no reciprocal space"


CONVERTERS = {"NonbondedForce": Converter("nonbonded", _nonbonded, _unsupported_nonbonded)}
