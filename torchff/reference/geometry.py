"""Displacements between atoms, in any cell."""

from __future__ import annotations

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from .precision import back_to, in_float64, widest


def total(energies: Tensor) -> Tensor:
    return energies.sum(dtype=widest(energies)).to(energies.dtype)


def safe_sqrt(values: Tensor) -> Tensor:
    """The square root, with a derivative of zero in place of infinity at zero."""
    zero = values == 0
    return torch.where(zero, 0.0, torch.where(zero, 1.0, values).sqrt())


def symmetric(table: Tensor) -> Tensor:
    return (table + table.mT) / 2


def length(vectors: Tensor) -> Tensor:
    return safe_sqrt(vectors.square().sum(-1))


def combine(weights: Tensor, rows: Tensor) -> Tensor:
    """`weights @ rows` for three rows. Autocast would round a matrix product, and its backward
    too, wherever that happens to run."""
    x, y, z = weights[..., None].unbind(-2)
    return x * rows[0] + y * rows[1] + z * rows[2]


def inverse(box: Tensor) -> Tensor:
    """From cross products, since the backward of `Tensor.inverse` holds matrix products."""
    faces = torch.linalg.cross(box.roll(-1, 0), box.roll(-2, 0))
    return faces.T / (box[0] * faces[0]).sum()


def cell_volume(box: Tensor) -> Tensor:
    """A triple product, since `det` has wrong higher derivatives in forward mode."""
    a, b, c = box.unbind(-2)
    signed = (a * torch.linalg.cross(b, c)).sum(-1)
    # Not abs(), whose second derivative needs a kind of tensor that some devices lack.
    return torch.where(signed < 0, -signed, signed)


def _neighbors(like: Tensor) -> Tensor:
    """The 27 triples of -1, 0 and 1, with the zero triple first so that it wins ties."""
    return like.new_tensor(list(itertools.product((0, -1, 1), repeat=3)))


def reduction_matrix(box: Tensor) -> Tensor:
    """The integer matrix that turns `box` into a basis of shortest vectors."""
    transform = torch.eye(3, dtype=box.dtype, device=box.device)
    while True:
        before = transform
        for row in range(3):
            others = transform[[(row + 1) % 3, (row + 2) % 3]]
            vectors = others @ box
            single = (vectors @ (transform[row] @ box) / vectors.square().sum(1)).round()
            steps = torch.cat([_neighbors(box)[:9, 1:], -single.diag()])
            candidates = transform[row] + steps @ others
            lengths = (candidates @ box).square().sum(1)
            if lengths.min() < lengths[0] * (1 - 1e-12):
                transform = transform.clone()
                transform[row] = candidates[lengths.argmin()]
        if transform is before:
            return transform


def nearest_image_shifts(vectors: Tensor, box: Tensor) -> Tensor:
    """The whole numbers n that make `vectors + n @ box` shortest, placed by `in_float64`."""
    vectors, box = in_float64(vectors.detach()), in_float64(box.detach())
    transform = reduction_matrix(box)
    reduced = transform @ box
    shifts = -(vectors @ reduced.inverse()).round()
    steps = _neighbors(box)
    offsets = steps @ reduced
    squares = offsets.square().sum(1)
    # A few steps suffice, unless the vectors are so long that rounding hides whole cells.
    for _ in range(16):
        growth = 2 * (vectors + shifts @ reduced) @ offsets.T + squares * (1 + 1e-12)
        least, best = growth.min(-1)
        if not (shorter := least < 0).any():
            break
        shifts = shifts + steps[best] * shorter[..., None]
    return shifts @ transform


def links(coords: Tensor, rows: Tensor, box: Tensor | None) -> Tensor:
    """The vector from each atom of a row to the nearest image of the next: (M, atoms - 1, 3)."""
    vectors = coords[rows].diff(dim=1)
    if box is None:
        return vectors
    return vectors + combine(back_to(box, nearest_image_shifts(vectors, box)), box)


class Pairs(NamedTuple):
    """The rows of a pair list that count: not padding, and within the cutoff."""

    rows: Tensor
    first: Tensor
    second: Tensor
    distance: Tensor
    vector: Tensor  # from the first atom to the second

    def parameter(self, values: Tensor, atom_types: Tensor | None) -> Tensor:
        """One value for each pair, from one for each row or from a table of types."""
        if atom_types is None:
            return values[self.rows]
        return values[atom_types[self.first], atom_types[self.second]]

    def product(self, values: Tensor) -> Tensor:
        return values[self.first] * values[self.second]


def select_pairs(
    coords: Tensor, pairs: Tensor, box: Tensor | None, cutoff: float, shifts: Tensor | None = None
) -> Pairs:
    def vectors(rows: Tensor) -> Tensor:
        if shifts is None or box is None:
            return links(coords, pairs[rows], box)[:, 0]
        return links(coords, pairs[rows], None)[:, 0] + combine(shifts[rows].to(box.dtype), box)

    rows = (pairs >= 0).all(1).nonzero()[:, 0]
    rows = rows[length(vectors(rows).detach()) <= cutoff]
    within = vectors(rows)
    return Pairs(rows, pairs[rows, 0], pairs[rows, 1], length(within), within)
