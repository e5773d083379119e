"""The shape of each system, as plain numbers: what the choice of a method depends on."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...reference.geometry import reduction_matrix
from ...terms.mesh_sizes import REDUCED_SLANT

IDENTITY = np.eye(3)
_NEXT, _LAST = np.array([1, 2, 0]), np.array([2, 0, 1])


class Cells(NamedTuple):
    """For B systems. An empty system counts as a molecule."""

    counts: np.ndarray  # of atoms
    dimensions: np.ndarray  # the number of periodic axes
    transforms: np.ndarray  # (B, 3, 3), whole numbers that make reduced vectors of a box's rows
    vectors: np.ndarray  # (B, 3, 3), those vectors, and then a unit vector for each open axis
    spacings: np.ndarray  # the mean distance between neighboring atoms
    extents: np.ndarray  # a slab's thickness, or a wire's diameter
    centers: np.ndarray  # (B, 3), of slabs and wires


def as_numpy(values: Tensor) -> np.ndarray:
    """In float64. Under torch.func a tensor has no memory of its own to share."""
    if not torch._C._are_functorch_transforms_active():
        return values.numpy(force=True).astype(np.float64)
    try:
        return np.array(values.tolist(), dtype=np.float64).reshape(values.shape)
    except RuntimeError as error:
        raise ValueError(
            "a method cannot be chosen under vmap over boxes, widths, or the coordinates of slabs"
            " and wires: pass frames (B, N, 3) instead"
        ) from error


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a.take(_NEXT, -1) * b.take(_LAST, -1) - a.take(_LAST, -1) * b.take(_NEXT, -1)


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _completed(vectors: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
    """With unit vectors, normal to the others, in the rows of open axes."""
    if (dimensions == 3).all():
        return vectors
    vectors[dimensions == 0] = IDENTITY
    axes = vectors[dimensions == 1, 0]
    vectors[dimensions == 1, 1] = _unit(_cross(axes, IDENTITY[np.abs(axes).argmin(1)]))
    vectors[dimensions < 3, 2] = _unit(_cross(vectors[:, 0], vectors[:, 1])[dimensions < 3])
    return vectors


def _slants(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's largest ratio of an edge to the height along it, and its volume."""
    faces = _cross(vectors.take(_NEXT, 1), vectors.take(_LAST, 1))
    volumes = np.abs((vectors[:, 0] * faces[:, 0]).sum(1))
    return np.sqrt(((vectors**2).sum(2) * (faces**2).sum(2)).max(1)) / volumes, volumes


def _reductions(vectors: np.ndarray) -> np.ndarray:
    """The whole numbers (B, 3, 3) that shorten the vectors until they lean little."""
    transforms = np.tile(IDENTITY, (len(vectors), 1, 1))
    # Shortening by pairs takes all cells at once, and leaves few for the full search.
    for _ in range(4):
        for row, other in itertools.permutations(range(3), 2):
            now = transforms @ vectors
            steps = (now[:, row] * now[:, other]).sum(1) / (now[:, other] ** 2).sum(1)
            transforms[:, row] -= (0.99 * steps).round()[:, None] * transforms[:, other]
    now = transforms @ vectors
    for s in np.flatnonzero(_slants(now)[0] > REDUCED_SLANT):
        transforms[s] = as_numpy(reduction_matrix(torch.from_numpy(now[s]))) @ transforms[s]
    return transforms


def survey(
    boxes: np.ndarray, periodic: np.ndarray, counts: np.ndarray, coords: np.ndarray | None
) -> Cells:
    """One box may serve all systems. `coords` are needed only if there are slabs or wires."""
    periodic = periodic & (counts > 0)[:, None]
    dimensions = periodic.sum(1)
    boxes = np.where(periodic[..., None], boxes, 0.0)
    transforms = (IDENTITY * periodic[..., None])[
        np.arange(len(boxes))[:, None], np.argsort(~periodic, axis=1, kind="stable")
    ]
    with np.errstate(all="ignore"):
        vectors = _completed(transforms @ boxes, dimensions)
        slants, volumes = _slants(vectors)
    independent = slants < 1e9
    if not independent.all():
        bad = independent.argmin()
        raise ValueError(
            "box must hold finite, independent vectors for the periodic axes, got"
            f" {boxes[bad][periodic[bad]].tolist()} for system {bad}"
        )
    if (leaning := slants > REDUCED_SLANT).any():
        # A slab's normal is made too long to be added to the other two.
        is_open = (np.arange(3) >= dimensions[leaning, None])[..., None]
        tall = np.where(is_open, 4 * np.abs(boxes[leaning]).max(), 1.0) * vectors[leaning]
        reductions = _reductions(tall)
        transforms[leaning] = reductions @ transforms[leaning]
        vectors[leaning] = reductions @ vectors[leaning]

    extents, centers = np.zeros(len(boxes)), np.zeros((len(boxes), 3))
    shares = volumes / np.maximum(counts, 1)  # of the volume, area or length
    spacings = shares ** (1 / np.maximum(dimensions, 1))
    ends = counts.cumsum()
    for s in np.flatnonzero(dimensions % 3):
        assert coords is not None
        across = vectors[s, dimensions[s] :]
        places = across @ coords[ends[s] - counts[s] : ends[s]].T
        if not np.isfinite(places).all():
            raise ValueError(f"coords must be finite, got NaN or infinity in system {s}")
        middle = (places.max(1) + places.min(1)) / 2
        extents[s] = 2 * np.linalg.norm(places - middle[:, None], axis=0).max()
        centers[s] = middle @ across
        spacings[s] = max(spacings[s], (shares[s] * extents[s] ** len(across)) ** (1 / 3))
    return Cells(counts, dimensions, transforms, vectors, spacings, extents, centers)


def padded_cells(periodic_rows: Tensor, dimensions: int, vectors: Tensor, padded: Tensor) -> Tensor:
    """Cells (G, 3, 3) whose open axes have the lengths `padded`, and turn with the others.

    `vectors` are those of the survey, for the direction that a wire's cell is turned from.
    """
    first, second = periodic_rows[:, 0], periodic_rows[:, 1]

    def normal(a: Tensor, b: Tensor) -> Tensor:
        product = torch.linalg.cross(a, b)
        return product * (padded * product.square().sum(1).rsqrt())[:, None]

    if dimensions == 1:
        second = normal(vectors[:, 2], first)
    return torch.stack([first, second, normal(first, second)], 1)
