"""Which atoms belong together, so that they cross the box and follow the barostat as one."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..connected import connected_labels
from ..model import Model, all_terms
from ..terms import Nonbonded
from .kinds import is_bonded


class Links(NamedTuple):
    """Pairs of atoms, in the order in which they must be brought together."""

    as_given: np.ndarray
    constrained: np.ndarray
    by_image: np.ndarray


def find_links(model: Model, constrained: np.ndarray, atoms: int) -> Links:
    links = {True: [constrained[:0]], False: [constrained[:0]]}
    for term in all_terms(model):
        if isinstance(term, Model) and (sites := term.virtual_sites):
            # A site goes wherever its first parent does.
            tables = sites._arrays()
            links[False].append(tables.atoms.cpu().numpy())
            links[sites.periodic].append(tables.links.cpu().numpy())
        elif callable(own_links := getattr(term, "links", None)):
            links[term.periodic is not False].append(own_links().cpu().numpy())
        elif is_bonded(term):
            pairs = term.get_buffer("atoms").unfold(1, 2, 1).reshape(-1, 2)
            links[term.periodic is not False].append(pairs.cpu().numpy())
        elif isinstance(term, Nonbonded) and not term.periodic_exceptions:
            links[False].append(term.exclusions.cpu().numpy())
    found = Links(np.concatenate(links[False]), constrained, np.concatenate(links[True]))
    if (highest := max(each.max(initial=0) for each in found)) >= atoms:
        raise ValueError(f"the model's terms must stay within its {atoms} atoms, got {highest}")
    return found


class Molecules:
    """Atoms that constraints, bonded terms and sites join. Positions are (B, N, 3), in float64."""

    def __init__(self, links: Links, is_atom: Tensor) -> None:
        self.links = links
        labels = connected_labels(len(is_atom), np.concatenate(links))
        roots, index = np.unique(labels, return_inverse=True)
        self.count = len(roots)
        self._index = torch.as_tensor(index, device=is_atom.device)
        sizes = torch.bincount(self._index[is_atom]).double()
        self._shares = (is_atom / sizes[self._index])[:, None]

    def centres(self, positions: Tensor) -> Tensor:
        """For each atom, the mean position of its molecule, in which sites do not count."""
        sums = positions.new_zeros(len(positions), self.count, 3)
        return sums.index_add_(1, self._index, positions * self._shares)[:, self._index]

    def cells(self, positions: Tensor, box: Tensor) -> Tensor:
        """For each atom, the lattice vectors from the box to the cell that its molecule is in."""
        return (self.centres(positions) @ torch.linalg.inv(box.cpu()).to(box)).floor()

    def joining_shifts(self, positions: Tensor, box: Tensor) -> Tensor:
        """The lattice vectors that join what a program that wraps single atoms has split."""
        frames, cells = positions.cpu().numpy(), box.cpu().numpy()
        shifts = np.zeros_like(frames)
        for stage in (1, 2):
            # What earlier links have joined moves as one.
            bodies = connected_labels(frames.shape[1], np.concatenate(self.links[:stage]))
            links = self.links[stage]
            for frame, cell, own in zip(frames, cells, shifts, strict=True):
                steps = _steps_to_nearest(frame + own @ cell, cell, links)
                own += _spread(steps, bodies[links], len(frame))[bodies]
        return positions.new_tensor(shifts)


def _steps_to_nearest(positions: np.ndarray, box: np.ndarray, links: np.ndarray) -> np.ndarray:
    vectors = positions[links[:, 1]] - positions[links[:, 0]]
    steps = -np.rint(vectors @ np.linalg.inv(box))
    steps[((vectors + steps @ box) ** 2).sum(1) >= (vectors**2).sum(1)] = 0
    return steps


def _spread(steps: np.ndarray, links: np.ndarray, count: int) -> np.ndarray:
    """A shift for each node, such that along a spanning tree each link gets its step."""
    shifts = np.zeros((count, 3))
    if not steps.any():
        return shifts
    labels = connected_labels(count, links)
    split = np.unique(labels[links[steps.any(1), 0]])
    within = np.isin(labels[links[:, 0]], split)
    neighbors = defaultdict(list)
    for (first, second), step in zip(links[within].tolist(), steps[within], strict=True):
        neighbors[first].append((second, step))
        neighbors[second].append((first, -step))
    pending = split.tolist()
    seen = set(pending)
    while pending:
        node = pending.pop()
        for other, step in neighbors[node]:
            if other not in seen:
                seen.add(other)
                pending.append(other)
                shifts[other] = shifts[node] + step
    return shifts
