"""Sorts a model's atoms by their constraints: free atoms, rigid waters, and other groups."""

from __future__ import annotations

from collections import defaultdict
from itertools import count

import numpy as np
import torch
from torch import Tensor

from ..connected import connected_labels
from ..model import Model, all_terms

# Small groups go to the kernels as one, so that a round has constraints to work on side by side.
_BUNDLE_ATOMS = 32


class Constraints:
    """`pairs` and `lengths` leave out repeats, and constraints between two fixed atoms."""

    def __init__(self, model: Model, masses: np.ndarray) -> None:
        self.pairs, self.lengths = _gather(model, masses)
        self.labels = connected_labels(len(masses), self.pairs)
        self._masses = masses

    def tables(self, device: torch.device) -> list[Tensor]:
        """As `_advance_atoms` takes them, from `free_atoms` to `lengths`."""
        bound = np.bincount(self.pairs.ravel(), minlength=len(self._masses)) > 0
        free_atoms = np.flatnonzero(~bound & (self._masses > 0))
        waters, water_lengths = self._waters()
        bound[waters.ravel()] = False
        rows = np.flatnonzero(bound[self.pairs[:, 0]])
        tables = free_atoms, waters, water_lengths, *self._groups(np.flatnonzero(bound), rows)
        return [torch.as_tensor(np.ascontiguousarray(each), device=device) for each in tables]

    def check_near(self, frames: np.ndarray) -> None:
        """The kernels would pull any two atoms together, and hide a wrong file or unit."""
        spans = np.linalg.norm(frames[:, self.pairs[:, 0]] - frames[:, self.pairs[:, 1]], axis=2)
        for frame, row in np.argwhere((spans > 2 * self.lengths) | (spans < self.lengths / 4))[:1]:
            first, second = self.pairs[row]
            raise ValueError(
                f"coords must be close to meeting the constraints, got {spans[frame, row]:.3g} nm"
                f" for the {self.lengths[row]:.3g} between atoms {first} and {second}: check the"
                " units, and that no ring of constraints closes through the box"
            )

    def groups_of_size(self, size: int) -> np.ndarray:
        """The rows of `pairs` for each group that has `size` of them: (G, size)."""
        labels = self.labels[self.pairs[:, 0]]
        rows = np.flatnonzero(np.bincount(labels)[labels] == size)
        return rows[np.argsort(labels[rows], kind="stable")].reshape(-1, size)

    def _waters(self) -> tuple[np.ndarray, np.ndarray]:
        """Triangles with two like atoms at one distance from the third, which comes first."""
        rows = self.groups_of_size(3)
        rows = rows[np.bincount(self.labels)[self.labels[self.pairs[rows[:, 0], 0]]] == 3]
        # Pairs are sorted, so the sides are ab, ac and bc.
        atoms = np.concatenate([self.pairs[rows[:, 0]], self.pairs[rows[:, 1], 1:]], 1)
        facing = self.lengths[rows[:, ::-1]]
        waters, lengths = [], []
        for apex in range(3):
            turned, sides = np.roll(atoms, -apex, 1), np.roll(facing, -apex, 1)
            masses = self._masses[turned]
            fits = (sides[:, 1] == sides[:, 2]) & (sides[:, 0] < 2 * sides[:, 1])
            fits &= (masses[:, 1] == masses[:, 2]) & (masses > 0).all(1)
            waters.append(turned[fits])
            lengths.append(sides[fits][:, [1, 0]])
            atoms, facing = atoms[~fits], facing[~fits]
        return np.concatenate(waters), np.concatenate(lengths)

    def _groups(self, atoms: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        atoms = atoms[np.argsort(self.labels[atoms], kind="stable")]
        bundles = np.zeros_like(self.labels)
        bundles[atoms] = np.searchsorted(self.labels[atoms], self.labels[atoms]) // _BUNDLE_ATOMS
        labels, rounds = bundles[self.pairs[rows, 0]], _rounds(self.pairs[rows])
        order = np.lexsort((rounds, labels))
        rows, labels, rounds = rows[order], labels[order], rounds[order]
        pair_starts = _run_starts(labels * len(rows) + rounds)
        starts = np.stack([_run_starts(bundles[atoms]), _run_starts(labels[pair_starts[:-1]])])
        return [starts, atoms, pair_starts, self.pairs[rows], self.lengths[rows]]


def _gather(model: Model, masses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    models = [each for each in all_terms(model) if isinstance(each, Model)]
    given = torch.cat([each.constraint_pairs for each in models]).cpu().numpy()
    lengths = torch.cat([each.constraint_lengths for each in models]).cpu().double().numpy()
    low, high = given.min(1), given.max(1)
    _, first, place = np.unique(low * len(masses) + high, return_index=True, return_inverse=True)
    if (conflicts := lengths != lengths[first][place]).any():
        row = conflicts.argmax()
        raise ValueError(
            f"constraints must give atoms {low[row]} and {high[row]} one distance,"
            f" got {lengths[first[place[row]]]:g} and {lengths[row]:g}"
        )
    first = first[(masses[given[first]] > 0).any(1)]
    return np.stack([low[first], high[first]], 1), lengths[first]


def _rounds(pairs: np.ndarray) -> np.ndarray:
    """For each pair, the first round in which both its atoms are idle."""
    busy: dict[int, set[int]] = defaultdict(set)
    rounds = np.zeros(len(pairs), np.int64)
    for row, (first, second) in enumerate(pairs.tolist()):
        rounds[row] = idle = next(n for n in count() if n not in busy[first] | busy[second])
        busy[first].add(idle)
        busy[second].add(idle)
    return rounds


def _run_starts(values: np.ndarray) -> np.ndarray:
    """Where each run of equal values begins, and then where the last ends."""
    return np.append(np.flatnonzero(np.diff(values, prepend=-1)), len(values))
