"""OpenMM's AmoebaMultipoleForce."""

from __future__ import annotations

from typing import Any

import numpy as np

from ...terms import PME, CovalentScales, PolarizableMultipoles, Term
from ..tables import default_box, plain
from .base import Conversion, Converter
from .nonbonded import explicit_pme

# The permanent and polarization scales of atoms that are one to four bonds apart. They are fixed in
# OpenMM, whatever the parameter file says.
_BY_BONDS = ((0.0, 0.0), (0.0, 0.0), (0.4, 1.0), (0.8, 1.0))
_THREE_BONDS_IN_ONE_GROUP = 0.5


def _multipoles(force: Any, conversion: Conversion) -> Term:
    atoms = conversion.particle_count(force, "getNumMultipoles")
    rows = [list(map(_number, force.getMultipoleParameters(i))) for i in range(atoms)]
    columns = [np.array([row[k] for row in rows]) for k in range(10)]
    charges, dipoles, quadrupoles, *frames, thole, damping, polarizabilities = columns
    volumes, periodic = damping**6, force.getNonbondedMethod() == force.PME
    kinds = {force.Mutual: "mutual", force.Direct: "direct", force.Extrapolated: "extrapolated"}
    return PolarizableMultipoles(
        charges,
        dipoles,
        quadrupoles.reshape(atoms, 3, 3),
        np.stack(frames, 1),
        polarizabilities,
        thole,
        # Where they are the same numbers, training a polarizability changes its damping too.
        volumes=None if np.allclose(volumes, polarizabilities, rtol=1e-12, atol=0) else volumes,
        scales=_scales(force, atoms),
        polarization=kinds[force.getPolarizationType()],
        tolerance=force.getMutualInducedTargetEpsilon(),
        max_iterations=force.getMutualInducedMaxIterations(),
        extrapolation=force.getExtrapolationCoefficients(),
        cutoff=plain(force.getCutoffDistance()) if periodic else None,
        electrostatics=_pme(force, conversion.system) if periodic else None,
        periodic=periodic,
        dtype=conversion.dtype,
    )


def _number(value: Any) -> Any:
    return plain(value) if hasattr(value, "unit") else value


def _scales(force: Any, atoms: int) -> CovalentScales:
    """As in OpenMM, a pair goes by the lists of its lower atom, and a later list overrides."""
    found: dict[tuple[int, int], list[float]] = {}
    for atom in range(atoms):
        maps = force.getCovalentMaps(atom)
        lists = [[other for other in each if other > atom] for each in maps]
        if outside := [other for each in maps for other in each if not 0 <= other < atoms]:
            raise ValueError(
                f"AmoebaMultipoleForce's covalent maps must hold indices from 0 to {atoms - 1},"
                f" got {outside[0]} for atom {atom}"
            )
        group = lists[force.PolarizationCovalent11]
        for kind, (permanent, polarization) in enumerate(_BY_BONDS):
            for other in lists[kind]:
                halved = kind == force.Covalent14 and other in group
                own = _THREE_BONDS_IN_ONE_GROUP if halved else polarization
                found[atom, other] = [permanent, 1.0, own]
        beyond = {other for each in lists[force.PolarizationCovalent12 :] for other in each}
        for other in set(group) - beyond:
            found.setdefault((atom, other), [1.0, 1.0, 1.0])[1] = 0.0
    pairs = sorted(found)
    return CovalentScales(pairs, *np.array([found[pair] for pair in pairs]).reshape(-1, 3).T)


def _pme(force: Any, system: Any) -> PME:
    return explicit_pme(*force.getPMEParameters()) or PME.for_multipoles(
        default_box(system), plain(force.getCutoffDistance()), force.getEwaldErrorTolerance()
    )


CONVERTERS = {"AmoebaMultipoleForce": Converter("multipoles", _multipoles)}
