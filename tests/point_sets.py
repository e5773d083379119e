"""Cells and arrangements of points that strain a neighbor search.

Every number fits float32 exactly, so that one expected answer serves both precisions.
"""

import zlib

import numpy as np
import torch

DTYPES = {"float32": torch.float32, "float64": torch.float64}


def single(values):
    return np.asarray(values, dtype=np.float32).astype(np.float64)


def tensors(dtype, *arrays):
    return [None if each is None else torch.tensor(each, dtype=dtype) for each in arrays]


_TRICLINIC = np.array([[2.3, 0.0, 0.0], [0.7, 2.1, 0.0], [-0.9, 0.8, 2.6]])
_ROTATION = np.array([[2, -1, 2], [2, 2, -1], [-1, 2, 2]]) / 3

CELLS = {
    "no box": None,
    "orthorhombic": single(np.diag([2.1, 2.4, 2.9])),
    "triclinic": single(_TRICLINIC),
    "rotated": single(_TRICLINIC @ _ROTATION),
    "60 degrees": single(1.6 * (1 - np.eye(3))),
    "unreduced": single([[1, 0, 0], [3, 1, 0], [-1, 2, 1]] @ _TRICLINIC),
    "left-handed": single(_TRICLINIC[[1, 0, 2]]),
    "thin": single([[3.1, 0.0, 0.0], [0.4, 0.45, 0.0], [0.3, 0.1, 2.7]]),
    "small": single(0.37 * _TRICLINIC @ _ROTATION),
}


def _grid(*counts):
    return np.indices(counts).reshape(3, -1).T


def _clumped(rng, cell):
    centers = np.vstack([np.zeros(3), rng.random((2, 3)) @ cell])
    return np.repeat(centers, [24, 13, 6], axis=0) + rng.normal(0, 0.04, (43, 3))


def _with_outliers(rng, cell):
    far = [[3e4, 0, 0], [3e4, 0.5, 0], [-7e3, 9e3, 2e4], [0, 0, -5e5]]
    return rng.permutation(np.vstack([rng.random((37, 3)) @ cell, far]))


POINTS = {
    "uniform": lambda rng, cell: rng.random((61, 3)) @ cell,
    "unwrapped": lambda rng, cell: (rng.random((42, 3)) + rng.integers(-40, 40, (42, 3))) @ cell,
    "clumped": _clumped,
    "sparse": lambda rng, cell: 3 * rng.random((9, 3)) @ cell,
    "planar": lambda rng, cell: rng.random((38, 3)) * [2.5, 0, 2.5],
    "collinear": lambda rng, cell: rng.random((27, 1)) * [0, 0, 4.0],
    "coincident": lambda rng, cell: np.tile(rng.random((3, 3)) @ cell, (11, 1)),
    "lattice": lambda rng, cell: 0.375 * _grid(4, 3, 4),
    "on the faces": lambda rng, cell: 0.5 * (_grid(3, 3, 3) - 1) @ cell,
    "outliers": _with_outliers,
    "no atoms": lambda rng, cell: np.zeros((0, 3)),
    "one atom": lambda rng, cell: rng.random((1, 3)),
    "two atoms": lambda rng, cell: 0.5 * rng.random((2, 3)),
}


def make(points, cell):
    """The coordinates and the box of those names."""
    rng, box = np.random.default_rng(zlib.crc32(f"{points} {cell}".encode())), CELLS[cell]
    return single(POINTS[points](rng, _TRICLINIC if box is None else box)), box


def spaced(rng, box, count, gap):
    """Random points in a cell, of which no two come within `gap`, across the faces either."""
    cell = _TRICLINIC if box is None else box
    offsets = (_grid(9, 5, 3) - [4, 2, 1]) @ cell
    points = np.zeros((0, 3))
    while len(points) < count:
        trial = rng.random(3) @ cell
        direct = points - trial
        direct -= np.rint(direct @ np.linalg.inv(cell)) @ cell
        if (((direct[:, None] + offsets) ** 2).sum(2) > gap**2).all():
            points = np.vstack([points, trial])
    return single(points)


def some_pairs(rng, atoms, count):
    """Pairs of different atoms, in either order and with repeats."""
    first = rng.integers(atoms, size=count)
    return np.column_stack([first, (first + rng.integers(1, atoms, count)) % atoms])
