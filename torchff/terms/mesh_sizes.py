"""How fine a mesh, or how many waves, a box needs for a given error."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

Vectors = Any  # three rows of three floats, or an array (3, 3, B) of many boxes

# An edge over its height in the usual reduced cells is at most this. OpenMM's rule ignores it.
REDUCED_SLANT = 1.5


def least_sizes(vectors: Vectors, spacing: float, order: int) -> list[float]:
    """The points that each lattice vector needs: more, if it leans more than in a reduced cell.

    The force error from aliasing grows with an edge's ratio to the cell's height along it.
    """
    a, b, c = vectors
    faces = _cross(b, c), _cross(c, a), _cross(a, b)
    volume = abs(a[0] * faces[0][0] + a[1] * faces[0][1] + a[2] * faces[0][2])
    edges = length(a), length(b), length(c)
    independent = volume > 1e-9 * math.prod(edges)
    if isinstance(independent, np.ndarray):
        if not independent.all():
            _refuse_singular(vectors[..., independent.argmin()].tolist())
    elif not independent:
        _refuse_singular(vectors)
    sizes = []
    for edge, face in zip(edges, faces, strict=True):
        slant = edge * length(face) / volume / REDUCED_SLANT
        widest = max(_largest(edge), _largest(edge * slant ** (1 / (order - 1))))
        sizes.append(max(widest / spacing, order))
    return sizes


def _refuse_singular(vectors: Vectors) -> None:
    raise ValueError(f"box must hold independent lattice vectors, got {vectors}")


def length(u: Sequence[Any]) -> Any:
    return (u[0] * u[0] + u[1] * u[1] + u[2] * u[2]) ** 0.5


def _largest(values: Any) -> float:
    return values if isinstance(values, float) else float(values.max())


def _cross(u: Sequence[float], v: Sequence[float]) -> tuple[float, float, float]:
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


def check_points(vectors: Vectors, sizes: Sequence[float], most: int) -> None:
    if not math.prod(sizes) <= most:
        edges = " x ".join(f"{_largest(length(vector)):.4g}" for vector in vectors)
        raise ValueError(
            f"box must need at most {most:,} mesh points to meet PME's tolerance, got edges of"
            f" {edges}, which need {math.prod(sizes):.2g}: check its units, reduce the cell, or"
            " choose PME's parameters for this box"
        )


def mesh_error(alpha: float, spacing: float, order: int, rank: int = 0) -> float:
    """The squared force error from aliasing, for randomly placed charges on a cubic mesh.

    A spline passes a share (k / (k − G))^order of each wave k along an axis to its alias k − G.
    That spoils the source, and the force on the probe, which goes with the alias's wave number.
    Multipoles of a `rank` bring that power of each one's wave number.
    """
    period = math.tau / spacing
    steps = (np.arange(64) + 0.5) / 64
    along, across = (period / 2 * steps)[:, None], 10 * alpha * steps
    squared = along**2 + across**2
    green = 4 * math.pi / squared * np.exp(-squared / (4 * alpha**2))
    aliases = sum(
        (along / alias) ** (2 * order)
        * (squared + alias**2 + across**2)
        * (squared * (alias**2 + across**2)) ** rank
        for alias in (along - period, along + period)
    )
    volume = period * 10 * alpha * math.tau * across
    return float(3 * np.mean(green**2 * aliases * volume) / math.tau**3)


def widest_spacing(alpha: float, order: int, allowed: float) -> float:
    # Beyond 1/α, the waves that the mesh cannot hold at all begin to matter.
    low, high = 0.0, 1 / alpha
    for _ in range(24):
        middle = (low + high) / 2
        low, high = (middle, high) if mesh_error(alpha, middle, order) <= allowed else (low, middle)
    return low


def fft_size(least: float) -> int:
    """The next even size with no prime factor above 7."""
    size = 2 * math.ceil(least / 2)
    while pow(2 * 3 * 5 * 7, size.bit_length(), size):
        size += 2
    return size


def ewald_waves(width: float, tolerance: float) -> int:
    """OpenMM's bound is the odd number at or above where its error estimate meets the tolerance.

    That is sought from 10, and the wave at the bound is itself left out. `width` is α·edge.
    """

    def error(bound: int) -> float:
        return 0.05 * math.sqrt(width) * bound * math.exp(-((math.pi * bound / width) ** 2))

    bound = 10
    while error(bound) > tolerance:
        bound += 1
    while bound > 1 and error(bound - 1) < tolerance:
        bound -= 1
    return bound - bound % 2
