"""Atoms in a cell, and the index tables that the operators walk."""

from __future__ import annotations

import functools
import itertools
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from .. import ops

CUTOFF = 0.68
SPACING = 0.37  # between neighboring sites, roughly
TYPES = 3
# Odd, so that no SIMD width divides it, and more than one of the listed driver's blocks.
ROWS = 77

# One site's share of the cell. The first two are in the form that OpenMM wants.
ORTHORHOMBIC = np.diag([0.36, 0.38, 0.40])
TRICLINIC = np.array([[0.38, 0, 0], [0.11, 0.36, 0], [-0.09, 0.13, 0.37]])
ROTATION = np.array([[2, -1, 2], [2, 2, -1], [-1, 2, 2]]) / 3
# The lattice of the sites, and the whole-number matrix that makes the box's basis from it.
CELLS: dict[str, tuple[np.ndarray, np.ndarray | None]] = {
    "open": (TRICLINIC, None),
    "orthorhombic": (ORTHORHOMBIC, np.eye(3)),
    "triclinic": (TRICLINIC, np.eye(3)),
    "left_handed": (TRICLINIC @ ROTATION, np.eye(3)[[1, 0, 2]]),
    "unreduced": (TRICLINIC @ ROTATION, np.array([[1, 0, 0], [3, 1, 0], [-1, 1, 1]])),
}


def real(values: ArrayLike, dtype: torch.dtype = torch.float64) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=dtype)


def index(values: ArrayLike) -> Tensor:
    return torch.tensor(np.asarray(values), dtype=torch.int64)


def as_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


def grid(side: int) -> np.ndarray:
    return np.array(list(itertools.product(range(side), repeat=3)))


@dataclass(frozen=True)
class System:
    """Shared between checks: never change its tensors in place."""

    coords: Tensor
    box: Tensor | None
    pairs: Tensor  # these reach beyond CUTOFF
    shifts: Tensor
    exclusions: Tensor
    links: np.ndarray  # near neighbors in both directions, sorted by the first
    link_vectors: np.ndarray

    def chains(self, rng: np.random.Generator, count: int, atoms: int) -> Tensor:
        """Walks between near neighbors. No angle is near straight, where torsions lose digits."""
        starts = np.searchsorted(self.links[:, 0], np.arange(len(self.coords) + 1))
        walk = [rng.integers(len(self.links), size=20 * count + 20)]
        for _ in range(atoms - 2):
            last = self.links[walk[-1], 1]
            walk.append(rng.integers(starts[last], starts[last + 1]))
        steps = np.stack(walk, 1)
        rows = np.column_stack([self.links[steps[:, 0], 0], self.links[steps, 1]])
        units = self.link_vectors[steps]
        units /= np.linalg.norm(units, axis=2, keepdims=True)
        bent = (abs((units[:, 1:] * units[:, :-1]).sum(2)) < 0.9).all(1)
        rows = rows[bent & (rows[:, 0] != rows[:, -1])][:count]
        assert len(rows) == count
        return index(rows)

    def long_chain(self, rng: np.random.Generator, atoms: int) -> list[int]:
        """One such walk that meets no atom twice. It chooses each step among those that will do,
        where `chains` would draw ever more walks to find a long one."""
        units = self.link_vectors / np.linalg.norm(self.link_vectors, axis=1, keepdims=True)
        starts, ends = self.links.T
        row, heading = [int(rng.integers(len(self.coords)))], np.zeros(3)
        while len(row) < atoms:
            fits = (starts == row[-1]) & ~np.isin(ends, row) & (abs(units @ heading) < 0.9)
            if not fits.any():
                return self.long_chain(rng, atoms)
            step = rng.choice(fits.nonzero()[0])
            row, heading = [*row, int(ends[step])], units[step]
        return row


def _sorted_neighbors(
    coords: Tensor, box: Tensor | None, cutoff: float, full: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    pairs, shifts = map(as_numpy, ops.neighbor_list(coords, box, cutoff, full=full))
    order = np.lexsort((*shifts.T, pairs[:, 1], pairs[:, 0]))
    return pairs[order], shifts[order]


@functools.cache
def make_system(cell: str = "triclinic", side: int = 4) -> System:
    """side³ atoms near the sites of a lattice, in no order, and outside the cell if there is one.

    From a side of 4, CUTOFF is within half the cell.
    """
    rng = np.random.default_rng(side)
    site, basis = CELLS[cell]
    places = rng.permutation(grid(side)) + rng.uniform(-0.12, 0.12, (side**3, 3))
    if basis is not None:
        places += side * rng.integers(-1, 1, places.shape)
    coords = real(places @ site)
    box = None if basis is None else real(basis @ site * side)

    links, steps = _sorted_neighbors(coords, box, 0.5, full=True)
    vectors = (places[links[:, 1]] - places[links[:, 0]]) @ site
    if box is not None:
        vectors += steps @ as_numpy(box)
    exclusions = links[links[:, 0] < links[:, 1]][::3]
    pairs, shifts = _sorted_neighbors(coords, box, CUTOFF + 0.07)
    return System(coords, box, index(pairs), index(shifts), index(exclusions), links, vectors)
