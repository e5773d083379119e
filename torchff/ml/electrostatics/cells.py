"""The shape of each system, as plain numbers: what the choice of a method depends on."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...reference.geometry import _reduction
from ...terms.electrostatics import _REDUCED_SLANT

_NEXT, _LAST = [1, 2, 0], [2, 0, 1]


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
    if torch._C._are_functorch_transforms_active():
        return np.array(values.tolist(), dtype=np.float64).reshape(values.shape)
    return values.numpy(force=True).astype(np.float64)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return a[..., _NEXT] * b[..., _LAST] - a[..., _LAST] * b[..., _NEXT]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _completed(vectors: np.ndarray, dimensions: np.ndarray) -> np.ndarray:
    """With unit vectors, normal to the others, in the rows of open axes."""
    if (dimensions == 3).all():
        return vectors
    vectors[dimensions == 0] = np.eye(3)
    axes = vectors[dimensions == 1, 0]
    vectors[dimensions == 1, 1] = _unit(_cross(axes, np.eye(3)[np.abs(axes).argmin(1)]))
    vectors[dimensions < 3, 2] = _unit(_cross(vectors[:, 0], vectors[:, 1])[dimensions < 3])
    return vectors


def survey(
    boxes: np.ndarray, periodic: np.ndarray, counts: np.ndarray, coords: np.ndarray | None
) -> Cells:
    """`coords` are needed only if there are slabs or wires."""
    periodic = periodic & (counts > 0)[:, None]
    dimensions = periodic.sum(1)
    boxes = np.where(periodic[..., None], boxes, 0.0)
    transforms = (np.eye(3) * periodic[..., None])[
        np.arange(len(boxes))[:, None], np.argsort(~periodic, axis=1, kind="stable")
    ]
    with np.errstate(all="ignore"):
        vectors = _completed(transforms @ boxes, dimensions)
        faces = _cross(vectors[:, _NEXT], vectors[:, _LAST])
        volumes = np.abs((vectors[:, 0] * faces[:, 0]).sum(1))
        edges = np.linalg.norm(vectors, axis=2)
        independent = volumes > 1e-9 * edges.prod(1)
    if not independent.all():
        bad = independent.argmin()
        raise ValueError(
            "box must hold finite, independent vectors for the periodic axes, got"
            f" {boxes[bad][periodic[bad]].tolist()} for system {bad}"
        )
    slants = (edges * np.linalg.norm(faces, axis=2)).max(1) / volumes
    for s in np.flatnonzero(slants > _REDUCED_SLANT):
        # A slab's normal is made too long to be added to the other two.
        lengths = np.where(np.arange(3) < dimensions[s], 1.0, 2 * edges[s].max())
        tall = torch.from_numpy(vectors[s] * lengths[:, None])
        transforms[s] = as_numpy(_reduction(tall)) @ transforms[s]
        vectors[s, : dimensions[s]] = (transforms[s] @ boxes[s])[: dimensions[s]]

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
