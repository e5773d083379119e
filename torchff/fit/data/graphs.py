"""Pairs the atoms of two bond graphs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import permutations

import numpy as np

from ...connected import connected_labels

_COST_OF_A_MIRROR_IMAGE = 10.0  # beside squared differences of distances, in nm²
_PLANAR = 0.1  # a product of two handednesses, each ±0.77 for a tetrahedral atom


class Graph:
    """`coords` must hold each connected part in one piece."""

    def __init__(self, numbers: np.ndarray, bonds: np.ndarray, coords: np.ndarray) -> None:
        self.numbers, self.coords = numbers, coords
        self.neighbors: list[list[int]] = [[] for _ in numbers]
        for first, second in bonds.tolist():
            self.neighbors[first].append(second)
            self.neighbors[second].append(first)
        parts = defaultdict(list)
        for atom, label in enumerate(connected_labels(len(numbers), bonds).tolist()):
            parts[label].append(atom)
        self.parts = list(parts.values())
        self.colours = self._colours()

    def signature(self, part: list[int]) -> tuple[int, ...]:
        return tuple(sorted(self.colours[atom] for atom in part))

    def handedness(self, centre: int, arms: list[int]) -> float:
        vectors = self.coords[arms[:3]] - self.coords[centre]
        return float(np.linalg.det(vectors) / (np.linalg.norm(vectors, axis=1).prod() or 1.0))

    def distances(self, atom: int, others: list[int]) -> np.ndarray:
        return np.linalg.norm(self.coords[others] - self.coords[atom], axis=1)

    def _colours(self) -> list[int]:
        """Atoms that a symmetry of the graph exchanges get the same (Weisfeiler and Leman)."""
        colours, count = self.numbers.tolist(), 0
        while len(set(colours)) > count:
            count = len(set(colours))
            colours = [
                hash((own, *sorted(colours[each] for each in around)))
                for own, around in zip(colours, self.neighbors, strict=True)
            ]
        return colours


def pair_atoms(model: Graph, frame: Graph) -> np.ndarray | None:
    """For each atom of `model`, that of `frame`; or None if the graphs differ.

    Like parts pair off in their order. Symmetric atoms are paired so as to keep the model's
    handedness at each atom, and then which of them is cis and which trans.
    """
    if sorted(model.colours) != sorted(frame.colours):
        return None
    unused = defaultdict(list)
    for part in frame.parts:
        unused[frame.signature(part)].append(part)
    order = np.empty(len(model.numbers), dtype=np.int64)
    for part in model.parts:
        candidates = unused[model.signature(part)]
        for candidate in candidates:
            if pairs := _pair_part(model, frame, part, candidate):
                order[list(pairs)] = list(pairs.values())
                candidates.remove(candidate)
                break
        else:
            return None
    return order


def _pair_part(model: Graph, frame: Graph, part: list[int], other: list[int]) -> dict[int, int]:
    """Walks outwards from one atom, and steps back where a ring fails to close."""
    sizes = Counter(model.colours[atom] for atom in part)
    root = min(part, key=lambda atom: (sizes[model.colours[atom]], len(model.neighbors[atom])))
    walk, parents = [root], {root: root}
    for atom in walk:
        for each in model.neighbors[atom]:
            if each not in parents:
                parents[each] = atom
                walk.append(each)
    starts = [{root: atom} for atom in other if frame.colours[atom] == model.colours[root]]
    options: list[Iterator[dict[int, int]]] = [iter(starts)]
    chosen: list[dict[int, int]] = []
    pairs: dict[int, int] = {}
    while options:
        if len(chosen) == len(options):
            for atom in chosen.pop():
                del pairs[atom]
        if (choice := next(options[-1], None)) is None:
            options.pop()
            continue
        chosen.append(choice)
        pairs.update(choice)
        if len(chosen) > len(walk):
            return _with_ends_again(model, frame, pairs, root)
        atom = walk[len(chosen) - 1]
        options.append(iter(_pairings_around(model, frame, pairs, atom, parents[atom])))
    return {}


def _with_ends_again(
    model: Graph, frame: Graph, pairs: dict[int, int], root: int
) -> dict[int, int]:
    """The root's end atoms were paired first, with nothing yet to be cis or trans to."""
    ends = {each for each in model.neighbors[root] if len(model.neighbors[each]) == 1}
    inner = next((each for each in model.neighbors[root] if each not in ends), root)
    rest = {atom: partner for atom, partner in pairs.items() if atom not in ends}
    return rest | _pairings_around(model, frame, rest, root, inner)[0]


def _pairings_around(
    model: Graph, frame: Graph, pairs: dict[int, int], centre: int, parent: int
) -> list[dict[int, int]]:
    """The ways to pair the neighbors of `centre` that have no partner yet, the best first."""
    arms, theirs = model.neighbors[centre], frame.neighbors[pairs[centre]]
    new = [each for each in arms if each not in pairs]
    taken = set(pairs.values())
    free = [each for each in theirs if each not in taken]
    if len(free) != len(new) or any(pairs[each] not in theirs for each in arms if each in pairs):
        return []
    colours = [model.colours[each] for each in new]
    ways = [
        dict(zip(new, way, strict=True))
        for way in permutations(free)
        if [frame.colours[each] for each in way] == colours
    ]
    behind = [each for each in model.neighbors[parent] if each != centre and each in pairs]

    def misfit(way: dict[int, int]) -> float:
        total = 0.0
        if len(arms) >= 3:
            images = [way[each] if each in way else pairs[each] for each in arms]
            hands = model.handedness(centre, arms) * frame.handedness(pairs[centre], images)
            total += _COST_OF_A_MIRROR_IMAGE * (hands < -_PLANAR)
        for atom in behind:
            theirs = frame.distances(pairs[atom], list(way.values()))
            total += float(np.square(model.distances(atom, new) - theirs).sum())
        return total

    return sorted(ways, key=misfit) if len(ways) > 1 else ways
