"""Sorts a batch into groups of like systems, and picks the fastest accurate method for each."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ...terms.mesh_sizes import fft_size, least_sizes
from .cells import IDENTITY, Cells
from .errors import ORDERS, allowed_error, splittings

# Nanoseconds on one core, for forces and a share of a training step. Only their ratios matter.
_CLUSTER_PAIR, _GAUSSIAN_PAIR, _MULTIPOLE_PAIR = 4.8, 8.5, 45.0
_CLUSTER_SIZE = 0.9  # how far beyond the cutoff clusters reach, in mean spacings
_STENCIL = np.array([115.0, 155.0, 205.0, 250.0])[:, None]  # for each order
_MESH_POINT, _MESH = 11.0, 10e3
_WAVE, _WAVE_AND_ATOM = 10.0, 0.9

_MOST_WAVES, _MOST_POINTS = 1000, 2**28
# No matter has such proportions: a width in mean spacings, and a cutoff in lattice vectors.
# They are refused only where a system would also have this many pairs.
_ODD_WIDTH, _ODD_REACH, _MANY_PAIRS = 2.0, 1000.0, 1e8


@dataclass(frozen=True)
class Method:
    """How one system is summed. `name` is "direct", "ewald" or "pme".

    `waves` and `mesh` are along the vectors of the reduced cell, with any open axes last.
    """

    name: str
    cutoff: float = math.inf
    alpha: float = 0.0
    waves: tuple[int, ...] | None = None
    mesh: tuple[int, ...] | None = None
    order: int | None = None


class Plan(NamedTuple):
    """For the systems that one call of each operator serves."""

    systems: np.ndarray
    method: Method
    dimensions: int
    padded: np.ndarray  # (G,), the length of the cell along each open axis
    transforms: np.ndarray | None  # those of `Cells`, unless the boxes serve as they are


def _rounded_up(values: np.ndarray, steps: int) -> np.ndarray:
    """To one of `steps` values in each octave, so that a small strain seldom changes a choice.
    The steps avoid round numbers, which finite differences would straddle."""
    return np.exp2((np.ceil(np.log2(values) * steps - 0.37) + 0.37) / steps)


def plans(cells: Cells, accuracy: float, rank: int, width: float) -> list[Plan]:
    """`width` is that of the widest Gaussian, or zero."""
    spacings = _rounded_up(cells.spacings, 8)
    sizes = np.log2(np.maximum(cells.counts, 32)) // 3
    likeness = np.log2(_rounded_up(spacings, 1)).round() * 64 + sizes
    kinds = np.where(cells.dimensions > 0, likeness * 4 + cells.dimensions, 0)
    groups = [np.flatnonzero(kinds == kind) for kind in sorted(set(kinds.tolist()))]
    return [_plan(cells, each, spacings[each].max(), accuracy, rank, width) for each in groups]


def _plan(
    cells: Cells, systems: np.ndarray, spacing: float, accuracy: float, rank: int, width: float
) -> Plan:
    dimensions = int(cells.dimensions[systems[0]])
    vectors, padded = cells.vectors[systems], np.zeros(len(systems))
    if dimensions == 0:
        return Plan(systems, Method("direct"), 0, padded, None)
    smearing = float(_rounded_up(np.array(max(width / spacing, 0.02)), 8)) if width else 0.0
    if dimensions < 3:
        # Copies across the vacuum are felt through waves that decay with it.
        decays = math.log(15 * 8**rank / allowed_error(accuracy, 0, smearing))
        longest = np.linalg.norm(vectors[:, :dimensions], axis=2).max(1)
        gap = longest * decays / math.tau + 2 * smearing * spacing * math.sqrt(decays)
        extents = cells.extents[systems]
        padded = extents + gap if dimensions == 2 else np.maximum(extents + gap, 3 * extents)
        padded = _rounded_up(padded, 8)
        vectors[:, dimensions:] *= padded[:, None, None]
    counts = cells.counts[systems]
    density = float((counts * (spacing / cells.spacings[systems]) ** 3).sum() / counts.sum())
    method = _fastest(vectors, spacing, float(counts.mean()), density, accuracy, rank, smearing)
    _check_proportions(cells, systems, method.cutoff, width)
    transforms = cells.transforms[systems]
    changed = (transforms != IDENTITY).any()
    return Plan(systems, method, dimensions, padded, transforms if changed else None)


def _check_proportions(cells: Cells, systems: np.ndarray, cutoff: float, width: float) -> None:
    """Mixed units would otherwise show as a hang, or as exhausted memory."""
    system = systems[cells.counts[systems].argmax()]
    atoms, spacing = int(cells.counts[system]), float(cells.spacings[system])
    neighbors = math.tau / 3 * (cutoff / spacing) ** 3
    if width > _ODD_WIDTH * spacing and atoms * neighbors > _MANY_PAIRS:
        raise ValueError(
            f"widths must be at most {_ODD_WIDTH:g} times the atoms' mean spacing, got {width:g}"
            f" for a spacing of {spacing:.3g} in system {system}: are they in the unit of coords?"
        )
    rows = cells.vectors[system, : cells.dimensions[system]].tolist()
    shortest = min(math.hypot(*row) for row in rows)
    if cutoff > _ODD_REACH * shortest and atoms**2 * cutoff / shortest > _MANY_PAIRS:
        raise ValueError(
            f"box must not be all but flat, got a lattice vector of {shortest:.3g} for the {atoms}"
            f" atoms of system {system}: if that axis is open, say so with periodic"
        )


def _fastest(
    vectors: np.ndarray,
    spacing: float,
    atoms: float,
    density: float,
    accuracy: float,
    rank: int,
    smearing: float,
) -> Method:
    cutoffs, alphas, wave_numbers, spacings = splittings(accuracy, rank, smearing)
    edges = np.sqrt((vectors**2).sum(2).max(0)) / spacing
    if rank:
        pairs = _MULTIPOLE_PAIR * cutoffs**3
    else:
        pairs = (_GAUSSIAN_PAIR if smearing else _CLUSTER_PAIR) * (cutoffs + _CLUSTER_SIZE) ** 3
    real = math.tau / 3 * density * atoms * pairs

    waves = np.floor(wave_numbers[:, None] * edges / math.tau + 0.5)
    by_waves = real + (waves + 0.5).prod(1) * 4 * (_WAVE + _WAVE_AND_ATOM * atoms * (1 + rank))
    by_waves[waves.max(1) > _MOST_WAVES] = math.inf
    points = np.maximum(edges / spacings[..., None] + 1, 8).prod(2)
    by_mesh = real + _MESH + _MESH_POINT * points + _STENCIL * atoms * (1 + rank)

    if by_waves.min() <= by_mesh.min():
        best = by_waves.argmin()
        cutoff, alpha = float(cutoffs[best] * spacing), float(alphas[best] / spacing)
        return Method("ewald", cutoff, alpha, waves=tuple(map(int, waves[best])))
    row, best = np.unravel_index(by_mesh.argmin(), by_mesh.shape)
    order, widest = ORDERS[row], float(spacings[row, best] * spacing)
    boxes = vectors[0].tolist() if len(vectors) == 1 else vectors.transpose(1, 2, 0)
    sizes = least_sizes(boxes, widest, order)
    if math.prod(sizes) > _MOST_POINTS:
        raise ValueError(
            f"the cell must need at most {_MOST_POINTS:,} mesh points, got one that needs"
            f" {math.prod(sizes):.2g}: lower the accuracy, or look for a stray atom or vector"
        )
    cutoff, alpha = float(cutoffs[best] * spacing), float(alphas[best] / spacing)
    return Method("pme", cutoff, alpha, mesh=tuple(map(fft_size, sizes)), order=order)
