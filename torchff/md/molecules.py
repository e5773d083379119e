"""Which atoms belong together, so that they cross the box and follow the barostat as one."""

from __future__ import annotations

from collections import defaultdict

import numpy as np
import torch
from torch import Tensor

from ..model import Model
from ..terms import Nonbonded
from ..terms.bonded import BondedTerm


def connected_labels(count: int, pairs: np.ndarray) -> np.ndarray:
    """For each of `count` atoms, the lowest one that a chain of pairs joins it to."""
    labels = np.arange(count)
    while ((ends := labels[pairs])[:, 0] != ends[:, 1]).any():
        np.minimum.at(labels, ends.max(1), ends.min(1))
        while ((jumped := labels[labels]) != labels).any():
            labels = jumped
    return labels


class Molecules:
    """Atoms that constraints and bonded terms join. Positions are (B, N, 3), in float64."""

    def __init__(self, model: Model, masses: Tensor) -> None:
        by_image, as_given = _links(model, len(masses))
        self._by_image = by_image
        labels = connected_labels(len(masses), np.concatenate([by_image, as_given]))
        roots, index = np.unique(labels, return_inverse=True)
        self.count = len(roots)
        self._index = torch.as_tensor(index, device=masses.device)
        self._shares = (1 / torch.bincount(self._index).double())[self._index, None]

    def centres(self, positions: Tensor) -> Tensor:
        """For each atom, the mean position of its molecule."""
        sums = positions.new_zeros(len(positions), self.count, 3)
        return sums.index_add_(1, self._index, positions * self._shares)[:, self._index]

    def cells(self, positions: Tensor, box: Tensor) -> Tensor:
        """For each atom, the lattice vectors from the box to the cell that its molecule is in."""
        return (self.centres(positions) @ torch.linalg.inv(box.cpu()).to(box)).floor()

    def make_whole(self, positions: Tensor, box: Tensor) -> None:
        """Joins what a program that wraps single atoms has split."""
        for frame, cell in zip(positions, box.cpu().numpy(), strict=True):
            shifts = _joining_shifts(frame.cpu().numpy(), cell, self._by_image)
            frame += frame.new_tensor(shifts @ cell)


def _links(model: Model, atoms: int) -> tuple[np.ndarray, np.ndarray]:
    """The pairs that are measured to the nearest image, and those that are measured as given."""
    links: dict[bool, list[Tensor]] = {True: [], False: [model.constraint_pairs[:0]]}
    for term in model.modules():
        if isinstance(term, Model):
            links[True].append(term.constraint_pairs)
        elif isinstance(term, BondedTerm):
            links[term.periodic is not False].append(term.atoms.unfold(1, 2, 1).reshape(-1, 2))
        elif isinstance(term, Nonbonded) and not term.periodic_exceptions:
            links[False].append(term.exclusions)
    by_image, as_given = (torch.cat(links[kind]).cpu().numpy() for kind in (True, False))
    if (highest := max(by_image.max(initial=0), as_given.max(initial=0))) >= atoms:
        raise ValueError(f"the model's terms must stay within its {atoms} atoms, got {highest}")
    return by_image, as_given


def _joining_shifts(positions: np.ndarray, box: np.ndarray, links: np.ndarray) -> np.ndarray:
    vectors = positions[links[:, 1]] - positions[links[:, 0]]
    steps = -np.rint(vectors @ np.linalg.inv(box))
    steps[((vectors + steps @ box) ** 2).sum(1) >= (vectors**2).sum(1)] = 0
    shifts = np.zeros_like(positions)
    if not steps.any():
        return shifts
    labels = connected_labels(len(positions), links)
    split = np.unique(labels[links[steps.any(1), 0]])
    within = np.isin(labels[links[:, 0]], split)
    neighbors = defaultdict(list)
    for (first, second), step in zip(links[within].tolist(), steps[within], strict=True):
        neighbors[first].append((second, step))
        neighbors[second].append((first, -step))
    pending = split.tolist()
    seen = set(pending)
    while pending:
        atom = pending.pop()
        for other, step in neighbors[atom]:
            if other not in seen:
                seen.add(other)
                pending.append(other)
                shifts[other] = shifts[atom] + step
    return shifts
