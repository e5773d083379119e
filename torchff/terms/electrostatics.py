"""Ways to treat charges beyond the cutoff, and the choice of PME's parameters."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from numbers import Integral

import numpy as np
import torch

from . import arrays
from .arrays import Array
from .mesh_sizes import (
    Vectors,
    check_points,
    ewald_waves,
    fft_size,
    least_sizes,
    length,
    mesh_error,
    widest_spacing,
)

COULOMB_CONSTANT = 138.93545764438198  # kJ·nm/(mol·e²), CODATA 2018

ORDERS = range(4, 9)


# Nanoseconds on one Zen 4 core, to spread and gather one atom and for one mesh point with
# torch's FFT. The CPU's own is faster, but on DHFR the same order still wins.
_ATOM_COST = {4: 38.0, 5: 60.0, 6: 70.0, 7: 88.0, 8: 100.0}
_POINT_COST = 11.0

# How far the estimated force error may exceed that of OpenMM's choice.
_ERROR_MARGIN = 1.02

# A mesh is kept until it is this much too coarse, so that a barostat's moves do not change it.
MESH_SLACK = 1.05

_MOST_POINTS = 2**28  # that the kernels take
# Unasked, a mesh grows to this many points or by this factor, whichever allows more.
_MOST_GROWN_POINTS, _MOST_GROWTH = 2**25, 8


@dataclass(frozen=True)
class ReactionField:
    """A uniform medium of the given relative permittivity beyond the cutoff."""

    dielectric: float = 78.3

    def __post_init__(self) -> None:
        if not self.dielectric > 0:
            raise ValueError(f"dielectric must be positive, got {self.dielectric}")


@dataclass(frozen=True)
class PME:
    """Smooth particle-mesh Ewald: the splitting, points along each lattice vector, and order.

    Parameters given here are used exactly, in any box. Those of `from_tolerance` also hold
    `spacing`, the widest that meets the tolerance, and so can follow the box: see `for_box`.
    """

    alpha: float
    mesh: tuple[int, int, int]
    order: int = 5
    spacing: float | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        _check_alpha(self.alpha)
        if not isinstance(self.order, Integral) or self.order not in ORDERS:
            raise ValueError(f"order must be from 4 to 8, got {self.order}")
        mesh = np.asarray(self.mesh)
        if mesh.shape != (3,) or mesh.dtype.kind not in "iu" or mesh.min() < 1:
            raise ValueError(f"mesh must be three positive integers, got {self.mesh}")
        object.__setattr__(self, "mesh", tuple(mesh.tolist()))  # a list or array could be edited

    @classmethod
    def from_tolerance(
        cls, box: Array, cutoff: float, num_atoms: int, tolerance: float = 5e-4
    ) -> PME:
        """The fastest order and mesh that are as accurate as OpenMM's at this tolerance.

        The tolerance is about the relative RMS error of the forces in a condensed phase.
        """
        alpha, vectors = _splitting(cutoff, tolerance), _vectors(box)
        # Squared errors, in units of (Σq²)²/(N·V). The first is Kolafa and Perram's estimate.
        real_space = 4 / cutoff * math.exp(-2 * (alpha * cutoff) ** 2)
        openmm = mesh_error(alpha, 1.5 * tolerance**0.2 / alpha, 5)
        allowed = _ERROR_MARGIN**2 * (real_space + openmm) - real_space

        spacings = {order: widest_spacing(alpha, order, allowed) for order in ORDERS}
        sizes = {order: least_sizes(vectors, spacings[order], order) for order in ORDERS}
        check_points(vectors, min(sizes.values(), key=math.prod), _MOST_POINTS)

        def candidate(order: int) -> PME:
            return cls._with_spacing(alpha, sizes[order], order, spacings[order])

        def cost(choice: PME) -> float:
            return num_atoms * _ATOM_COST[choice.order] + math.prod(choice.mesh) * _POINT_COST

        return min(map(candidate, ORDERS), key=cost)

    @classmethod
    def for_dispersion(cls, box: Array, cutoff: float, tolerance: float = 5e-4) -> PME:
        """For `dispersion_pme`: OpenMM's splitting and order, and a mesh at least as fine."""
        return cls._as_in_openmm(box, cutoff, tolerance, 3.0)

    @classmethod
    def for_multipoles(cls, box: Array, cutoff: float, tolerance: float = 5e-4) -> PME:
        """OpenMM's splitting and order for AMOEBA, and a mesh at least as fine."""
        return cls._as_in_openmm(box, cutoff, tolerance, 1.5)

    @classmethod
    def _as_in_openmm(cls, box: Array, cutoff: float, tolerance: float, coarseness: float) -> PME:
        alpha, vectors = _splitting(cutoff, tolerance), _vectors(box)
        spacing, order = coarseness * tolerance**0.2 / alpha, 5
        sizes = least_sizes(vectors, spacing, order)
        check_points(vectors, sizes, _MOST_POINTS)
        return cls._with_spacing(alpha, sizes, order, spacing)

    def for_box(self, box: Array) -> PME:
        """What a model uses in this box: the same parameters, unless they came from a tolerance
        and the box needs a clearly finer mesh. Then only the mesh differs.

        For boxes (B, 3, 3), it is the one mesh that serves them all.
        """
        if arrays.axes("box", box) == 3:
            boxes = arrays.reals_on_cpu("box", box, None, 3, 3, dtype=torch.float64)
            return self.for_boxes(boxes.numpy())
        return self.for_vectors(_vectors(box))

    def for_boxes(self, boxes: np.ndarray) -> PME:
        with np.errstate(all="ignore"):  # a box that is not finite is refused by name
            return self.for_vectors(boxes.transpose(1, 2, 0)) if len(boxes) else self

    def for_vectors(self, vectors: Vectors) -> PME:
        """`for_box` from Python numbers, fast enough for every call."""
        if self.spacing is None:
            return self
        sizes = least_sizes(vectors, self.spacing, self.order)
        if all(size <= MESH_SLACK * own for size, own in zip(sizes, self.mesh, strict=True)):
            return self
        check_points(vectors, sizes, max(_MOST_GROWN_POINTS, _MOST_GROWTH * math.prod(self.mesh)))
        return self._with_spacing(self.alpha, sizes, self.order, self.spacing)

    @classmethod
    def _with_spacing(cls, alpha: float, sizes: Sequence[float], order: int, spacing: float) -> PME:
        x, y, z = map(fft_size, sizes)
        method = cls(alpha, (x, y, z), order)
        object.__setattr__(method, "spacing", spacing)
        return method


@dataclass(frozen=True)
class Ewald:
    """The plain Ewald sum, over the waves with |n| ≤ `waves` along each axis, in any box."""

    alpha: float
    waves: tuple[int, int, int]

    def __post_init__(self) -> None:
        _check_alpha(self.alpha)
        waves = np.asarray(self.waves)
        if waves.shape != (3,) or waves.dtype.kind not in "iu" or waves.min() < 0:
            raise ValueError(f"waves must be three integers of 0 or more, got {self.waves}")
        object.__setattr__(self, "waves", tuple(waves.tolist()))

    @classmethod
    def from_tolerance(cls, box: Array, cutoff: float, tolerance: float = 5e-4) -> Ewald:
        """The splitting and the waves that OpenMM takes for this box."""
        alpha, vectors = _splitting(cutoff, tolerance), _vectors(box)
        # This refuses a flat box, and one that is too large for the search below.
        check_points(vectors, least_sizes(vectors, 1 / alpha, 5), _MOST_POINTS)
        x, y, z = (ewald_waves(alpha * length(vector), tolerance) for vector in vectors)
        return cls(alpha, (x, y, z))


def _check_alpha(alpha: float) -> None:
    if not 0 < alpha < math.inf:
        raise ValueError(f"alpha must be a positive number, got {alpha}")


def _splitting(cutoff: float, tolerance: float) -> float:
    if not 1e-12 <= tolerance < 0.5:
        raise ValueError(f"tolerance must be from 1e-12 to below 0.5, got {tolerance}")
    if not 0 < cutoff < math.inf:
        raise ValueError(f"cutoff must be a positive number, got {cutoff}")
    return math.sqrt(-math.log(2 * tolerance)) / cutoff


def _vectors(box: Array) -> Vectors:
    return arrays.reals_on_cpu("box", box, 3, 3, dtype=torch.float64).tolist()
