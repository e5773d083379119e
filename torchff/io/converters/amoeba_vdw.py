"""OpenMM's AmoebaVdwForce."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from ...terms import AmoebaVdw, Term
from ..tables import plain, table
from .base import Conversion, Converter, commonest_first

_TAPER = 0.9  # the share of the cutoff at which OpenMM's switch starts


def _particles(force: Any) -> np.ndarray:
    """The columns are the parent, σ, ε, the reduction, the alchemical flag, the type, the scale."""
    return table(force, "getParticleParameters", force.getNumParticles(), 7)


def _from_types(force: Any, used: np.ndarray) -> dict[str, Any]:
    """`used` holds the force's type for each of the term's."""
    count = force.getNumParticleTypes()
    if len(bad := used[(used < 0) | (used >= count)]):
        raise ValueError(f"AmoebaVdwForce must use types from 0 to {count - 1}, got {bad[0]}")
    sigma, epsilon = table(force, "getParticleTypeParameters", count, 2)[used].T
    pairs = {}
    for first, second, *values in table(force, "getTypePairParameters", force.getNumTypePairs(), 4):
        for a in np.flatnonzero(used == first):
            for b in np.flatnonzero(used == second):
                pairs[min(a, b), max(a, b)] = values  # as in OpenMM, the last one counts
    pair_sigma, pair_epsilon = np.reshape(list(pairs.values()), (-1, 2)).T
    given = {"type_pairs": list(pairs), "pair_sigma": pair_sigma, "pair_epsilon": pair_epsilon}
    return {"sigma": sigma, "epsilon": epsilon, **given}


def _exclusions(force: Any, atoms: int) -> list[tuple[int, int]]:
    listed = {(i, j) for i in range(atoms) for j in force.getParticleExclusions(i) if i != j}
    # What OpenMM makes of one that only one atom lists depends on the method and the platform.
    if lone := [(i, j) for i, j in listed if (j, i) not in listed]:
        i, j = min(lone)
        raise ValueError(
            f"AmoebaVdwForce must list each exclusion for both particles, got {j} for particle {i}"
            " but not the reverse"
        )
    return [(i, j) for i, j in listed if i < j]


def _amoeba_vdw(force: Any, conversion: Conversion) -> Term:
    atoms = conversion.particle_count(force)
    parents, sigma, epsilon, reductions, _, types, scales = _particles(force).T
    if force.getUseParticleTypes():
        first, atom_types = commonest_first(np.column_stack([types, scales]))
        values = _from_types(force, types[first].astype(np.int64))
    else:
        first, atom_types = commonest_first(np.column_stack([sigma, epsilon, scales]))
        values = {"sigma": sigma[first], "epsilon": epsilon[first]}
    unmoved = reductions == 0  # which is how OpenMM says that the site is at the atom
    periodic = force.getNonbondedMethod() == force.CutoffPeriodic
    cutoff = plain(force.getCutoffDistance())
    is_buffered = force.getPotentialFunction() == force.Buffered147
    return AmoebaVdw(
        atom_types,
        **values,
        parents=np.where(unmoved, np.arange(atoms), parents).astype(np.int64),
        reductions=np.where(unmoved, 1.0, reductions),
        scale=None if (scales == 1).all() else scales[first],
        potential="buffered-14-7" if is_buffered else "lennard-jones",
        sigma_rule=force.getSigmaCombiningRule().lower(),
        epsilon_rule=force.getEpsilonCombiningRule().lower(),
        cutoff=cutoff if periodic else None,
        switch_distance=_TAPER * cutoff if periodic else None,
        dispersion_correction=periodic and force.getUseDispersionCorrection(),
        exclusions=_exclusions(force, atoms),
        periodic=periodic,
        dtype=conversion.dtype,
    )


def _unsupported(force: Any) -> Iterator[str]:
    is_alchemical = force.getAlchemicalMethod() in (force.Decouple, force.Annihilate)
    if is_alchemical and _particles(force)[:, 4].any():
        yield "alchemical particles"


CONVERTERS = {"AmoebaVdwForce": Converter("vdw", _amoeba_vdw, _unsupported)}
