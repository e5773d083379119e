"""Sorts the exceptions of a NonbondedForce into exclusions, scaled pairs and the rest."""

from __future__ import annotations

import numpy as np

from ...terms import Exceptions, ScaledPairs

# A prmtop file keeps about eight digits, and rounds each pair's coefficients separately.
_TOLERANCE = 1e-6


def split_exceptions(
    particles: np.ndarray,
    rows: np.ndarray,
    declared: ScaledPairs | None,
    offset_atoms: np.ndarray,
    offset_rows: np.ndarray,
) -> tuple[np.ndarray, ScaledPairs, Exceptions, np.ndarray]:
    """`particles` holds charge, σ and ε; `rows` holds two atoms, a charge product, σ and ε.

    `declared` is what the force field says of its 1-4 pairs, if that is known. Values alone cannot
    show a scale factor where the charges are zero, nor tell such a pair from an exclusion.

    In OpenMM an exception follows its own parameter offsets and not those of its atoms, so one that
    meets either kind is no scaled pair. The last result is `offset_rows`, among the new exceptions.
    """
    pairs = rows[:, :2].astype(np.int64)
    charge_products, sigma, epsilon = rows[:, 2:].T
    first, second = particles[pairs[:, 0]], particles[pairs[:, 1]]
    full_products = first[:, 0] * second[:, 0]
    full_epsilon = np.sqrt(np.abs(first[:, 2] * second[:, 2]))
    full_sigma = (first[:, 1] + second[:, 1]) / 2

    has_offset = np.isin(np.arange(len(rows)), offset_rows)
    interacts = (charge_products != 0) | (epsilon != 0) | has_offset
    scaled = interacts if declared is None else np.isin(_keys(pairs), _keys(declared.pairs))
    scaled = scaled & ((epsilon == 0) | _close(sigma, full_sigma))
    scaled &= ~has_offset & ~np.isin(pairs, offset_atoms).any(1)
    scales = []
    for values, full, known in (
        (charge_products, full_products, declared and declared.coulomb),
        (epsilon, full_epsilon, declared and declared.lennard_jones),
    ):
        scale = _commonest_ratio(values[scaled], full[scaled]) if known is None else known
        scaled &= _close(values, scale * full)
        scales.append(scale)

    own = interacts & ~scaled
    return (
        pairs[~interacts & ~scaled],
        ScaledPairs(pairs[scaled], *scales),
        Exceptions(pairs[own], charge_products[own], sigma[own], epsilon[own]),
        (np.cumsum(own) - 1)[offset_rows],
    )


def _keys(pairs: object) -> np.ndarray:
    low, high = np.sort(np.asarray(pairs, dtype=np.int64).reshape(-1, 2), axis=1).T
    return low << 32 | high


def _close(values: np.ndarray, expected: np.ndarray) -> np.ndarray:
    return np.abs(values - expected) <= _TOLERANCE * np.abs(expected)


def _commonest_ratio(values: np.ndarray, full: np.ndarray) -> float:
    """The ratio that most rows share, or zero where none shows one."""
    ratios = np.sort(values[full != 0] / full[full != 0])
    if not len(ratios):
        return 0.0
    ends = np.searchsorted(ratios, ratios + _TOLERANCE * np.abs(ratios), side="right")
    start = np.argmax(ends - np.arange(len(ratios)))
    return float(np.median(ratios[start : ends[start]]))
