"""Finds which molecule a frame shows, and in what order its atoms are."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch

from ... import ops
from ...io.extras import require
from ...io.units import LENGTHS
from ...units import ANGSTROM
from ..geometry import as_array, bonds_of, made_whole
from .graphs import Graph, pair_atoms

if TYPE_CHECKING:
    from ..forcefield.molecule import Molecule

# Distances are measured here in sums of two covalent radii.
_BONDED = 1.25, 1.15, 1.4  # tried in turn
_SURELY_BONDED, _LONGEST_BOND, _OVERLAP = 1.1, 1.6, 0.35
_SHORTEST_TYPICAL, _SHORTEST_IN_A_SCAN = 0.7, 0.55
_FEW_ATOMS = 4  # so few that one scanned bond sets their typical distance
_SAMPLED_ATOMS = 63


class Contacts(NamedTuple):
    """The pairs of a frame's atoms that are near enough for a bond, the nearest first."""

    pairs: np.ndarray
    stretch: np.ndarray


class _Template:
    def __init__(self, molecule: Molecule) -> None:
        self.molecule, self.bonds = molecule, bonds_of(molecule)
        self.numbers = np.array(molecule.atomic_numbers)
        self.formula = formula(self.numbers)
        box = None if molecule.box is None else as_array("box", molecule.box)
        coords = np.zeros((len(self.numbers), 3))
        if molecule.coords is not None:
            coords = made_whole(as_array("coords", molecule.coords), box, self.bonds)
        self.graph = Graph(self.numbers, self.bonds, coords)
        self._kinds = np.unique(_codes(self.numbers[self.bonds]))
        ends = self.bonds.ravel()
        self._has_bridges = np.bincount(ends[self.numbers[ends] == 1]).max(initial=0) > 1
        self._last_order = np.arange(len(self.numbers))

    def perceive(self, numbers: np.ndarray, contacts: Contacts, limit: float) -> np.ndarray:
        """Only elements that are bonded in the molecule can be: an ion's ligands are not."""
        pairs = contacts.pairs[contacts.stretch < limit]
        pairs = pairs[np.isin(_codes(numbers[pairs]), self._kinds)]
        if self._has_bridges:
            return pairs
        is_first = np.zeros(pairs.size, dtype=bool)
        is_first[np.unique(pairs, return_index=True)[1]] = True
        return pairs[(is_first.reshape(-1, 2) | (numbers[pairs] != 1)).all(1)]

    def known_orders(self, numbers: np.ndarray) -> list[np.ndarray]:
        """The molecule's own and the last frame's, which keeps symmetric atoms apart in a scan."""
        orders = np.arange(len(numbers)), self._last_order
        return [order for order in orders if np.array_equal(numbers[order], self.numbers)]

    def match(
        self, numbers: np.ndarray, coords: np.ndarray, box: np.ndarray | None, contacts: Contacts
    ) -> np.ndarray | None:
        for limit in _BONDED:
            bonds = self.perceive(numbers, contacts, limit)
            if len(bonds) != len(self.bonds):
                continue
            for known in self.known_orders(numbers):
                if np.isin(_codes(known[self.bonds]), _codes(bonds)).all():
                    return known
            order = pair_atoms(self.graph, Graph(numbers, bonds, made_whole(coords, box, bonds)))
            if order is not None:
                self._last_order = order
                return order
        return None

    def match_strained(self, numbers: np.ndarray, contacts: Contacts) -> np.ndarray | None:
        """For a frame with both long bonds and close contacts, which no one limit divides."""
        sure = _codes(self.perceive(numbers, contacts, _SURELY_BONDED))
        for order in self.known_orders(numbers):
            own = _codes(order[self.bonds])
            if np.isin(own, _codes(contacts.pairs)).all() and np.isin(sure, own).all():
                return order
        return None

    def difference(self, numbers: np.ndarray, contacts: Contacts) -> str:
        bonds = self.perceive(numbers, contacts, _BONDED[0])
        own = Counter(_surroundings(self.numbers, self.bonds))
        seen: Counter[str] = Counter()
        for atom, text in enumerate(_surroundings(numbers, bonds)):
            seen[text] += 1
            if seen[text] > own[text]:
                count = f"only {own[text]}" if own[text] else "none"
                return f"atom {atom} is {text}, of which {self.molecule.name} has {count}"
        return f"its atoms are joined in another way than in {self.molecule.name}"


class Matcher:
    def __init__(self, molecules: Sequence[Molecule], by_bonds: bool, length_unit: float) -> None:
        self._templates = [_Template(each) for each in molecules]
        self._by_bonds, self._length_unit = by_bonds, length_unit

    def match(
        self, numbers: np.ndarray, coords: np.ndarray, box: np.ndarray | None, name: str | None
    ) -> tuple[Molecule, np.ndarray]:
        """The molecule, and for each of its atoms that of the frame."""
        templates = self._candidates(numbers, box, name)
        radii = require("ase.data").covalent_radii[numbers] * ANGSTROM
        # Before the search, which would find all pairs if the unit were far too small.
        typical = _typical_stretch(radii, coords, box)
        self._check_scale(typical, len(numbers), all(map(_is_mostly_bonded, templates)))
        contacts = _find_contacts(radii, coords, box)
        if len(contacts.pairs) and contacts.stretch[0] < _OVERLAP:
            first, second = contacts.pairs[0]
            raise ValueError(f"atoms {first} and {second} lie on top of each other")
        if self._by_bonds:
            orders = [each.match(numbers, coords, box, contacts) for each in templates]
            if all(order is None for order in orders):
                orders = [each.match_strained(numbers, contacts) for each in templates]
        else:
            orders = [next(iter(each.known_orders(numbers)), None) for each in templates]
        found = [(t.molecule, o) for t, o in zip(templates, orders, strict=True) if o is not None]
        found = [each for each in found if (each[0].box is None) == (box is None)] or found
        if len(found) > 1:
            names = " and ".join(molecule.name for molecule, _ in found)
            raise ValueError(f"it fits {names} alike: name its molecule under a molecule_key")
        if found:
            return found[0]
        if not self._by_bonds:
            raise ValueError(
                f"its elements are not in the order of {templates[0].molecule.name},"
                " and match_atoms is false"
            )
        raise ValueError(
            "its bonds, as the distances show them, are those of none of the molecules:"
            f" {'; '.join(each.difference(numbers, contacts) for each in templates)}."
            " If bonds are stretched on purpose, pass match_atoms=False"
        )

    def _candidates(
        self, numbers: np.ndarray, box: np.ndarray | None, name: str | None
    ) -> list[_Template]:
        named = [each for each in self._templates if name in (None, each.molecule.name)]
        if not named:
            names = ", ".join(each.molecule.name for each in self._templates)
            raise ValueError(f"expected one of the molecules {names}, got {name!r}")
        own = formula(numbers)
        if not (alike := [each for each in named if each.formula == own]):
            expected = " or ".join(f"{each.formula} ({each.molecule.name})" for each in named)
            raise ValueError(f"expected {expected}, got {len(numbers)} atoms, {own}")
        if not (usable := [e for e in alike if box is not None or e.molecule.box is None]):
            raise ValueError(
                f"{alike[0].molecule.name} is periodic, so the frame needs a Lattice and"
                ' pbc="T T T"; or else add the molecule with nonbonded="no-cutoff"'
            )
        return usable

    def _check_scale(self, typical: float, atoms: int, is_bonded: bool) -> None:
        shortest, longest = _SHORTEST_IN_A_SCAN, np.inf
        if is_bonded and (self._by_bonds or atoms > _FEW_ATOMS):
            shortest, longest = _SHORTEST_TYPICAL, _LONGEST_BOND
        if not shortest <= typical <= longest:
            fitting = [u for u, x in LENGTHS.items() if 0.8 < typical * x / self._length_unit < 1.3]
            hint = f"; they would fit {fitting[0]!r}" if fitting and is_bonded else ""
            raise ValueError(
                f"neighboring atoms are {typical:.3g} times as far apart as in a bond:"
                f" check length_unit{hint}"
            )


def formula(numbers: np.ndarray) -> str:
    symbols = require("ase.data").chemical_symbols
    counts = sorted(Counter(symbols[each] for each in numbers.tolist()).items())
    counts.sort(key=lambda each: (each[0] != "C", each[0] != "H"))
    return "".join(f"{symbol}{count if count > 1 else ''}" for symbol, count in counts)


def _is_mostly_bonded(template: _Template) -> bool:
    return 2 * len(np.unique(template.bonds)) > len(template.numbers)


def _codes(pairs: np.ndarray) -> np.ndarray:
    return pairs.min(1).astype(np.int64) << 32 | pairs.max(1)


def _surroundings(numbers: np.ndarray, bonds: np.ndarray) -> list[str]:
    neighbors = Graph(numbers, bonds, np.empty(0)).neighbors
    return [
        f"{formula(numbers[[atom]])} bonded to {formula(numbers[around]) or 'nothing'}"
        for atom, around in enumerate(neighbors)
    ]


def _typical_stretch(radii: np.ndarray, coords: np.ndarray, box: np.ndarray | None) -> float:
    """The median distance from an atom to the next, over a sample of the atoms."""
    rows = np.random.default_rng(0).permutation(len(coords))[:_SAMPLED_ATOMS]
    vectors = coords[rows, None] - coords
    if box is not None:  # exact for what is nearer than half the cell's height
        vectors -= np.rint(vectors @ np.linalg.inv(box)) @ box
    stretch = np.linalg.norm(vectors, axis=2) / (radii[rows, None] + radii)
    stretch[np.arange(len(rows)), rows] = np.inf
    return float(np.median(stretch.min(1)))


def _find_contacts(radii: np.ndarray, coords: np.ndarray, box: np.ndarray | None) -> Contacts:
    cell = None if box is None else torch.from_numpy(box)
    found = ops.neighbor_list(
        torch.from_numpy(coords), cell, 2 * _LONGEST_BOND * float(radii.max())
    )
    pairs, shifts = (each.numpy() for each in found)
    vectors = coords[pairs[:, 1]] - coords[pairs[:, 0]] + (0 if box is None else shifts @ box)
    stretch = np.linalg.norm(vectors, axis=1) / radii[pairs].sum(1)
    rows = np.flatnonzero((stretch < _LONGEST_BOND) & (pairs[:, 0] != pairs[:, 1]))
    rows = rows[np.lexsort((_codes(pairs[rows]), stretch[rows]))]
    nearest_images = np.sort(np.unique(_codes(pairs[rows]), return_index=True)[1])
    return Contacts(np.sort(pairs[rows[nearest_images]], axis=1), stretch[rows[nearest_images]])
