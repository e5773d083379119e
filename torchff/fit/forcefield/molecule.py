"""A system whose predictions follow the parameters of a fit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Hashable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...connected import connected_labels
from ...io.extras import require
from ...io.frames import Frame
from ...model import Model
from ...terms import Nonbonded, PolarizableMultipoles
from ..geometry import bonds_of, joining_shifts
from .linked_model import LinkedModel
from .links import Structure

_OF_A_BOX = ("nonbonded", "cutoff", "switch_distance", "tolerance", "vdw_cutoff", "box")


class Prediction(NamedTuple):
    """For B frames. What was not asked for is None."""

    energy: Tensor  # (B,), kJ/mol
    forces: Tensor | None  # (B, N, 3), kJ/mol/nm
    stress: Tensor | None  # (B, 3, 3), kJ/mol/nm³, positive under tension
    dipole: Tensor | None  # (B, 3), e·nm


class Molecule:
    """What `Parameters.add` returns: one molecule, a cluster or a periodic box.

    `atomic_numbers`, `bonds`, `coords` and `predict` leave out virtual sites. `topology` and
    `model()` have them, and `real_atoms` holds the other atoms' rows there.
    """

    def __init__(
        self,
        structure: Structure,
        link: Callable[[Structure], LinkedModel],
        values: Callable[[], Tensor],
        has_coords: bool = True,
    ) -> None:
        self._structure, self._link, self._slot_values = structure, link, values
        self._linked = linked = link(structure)
        model, coords, box, topology = linked.system
        assert topology is not None and model.masses is not None
        self.name, self.topology = structure.name, topology
        self.real_atoms = model._has_own_position().nonzero()[:, 0]
        self.mass = float(model.masses.cpu().double().sum())

        atoms, self._rows = list(topology.atoms()), self.real_atoms.cpu().numpy()
        elements = (atoms[row].element for row in self._rows)
        self.atomic_numbers = [each.atomic_number if each else 0 for each in elements]
        pairs = _pairs([(first.index, second.index) for first, second in topology.bonds()])
        real = np.searchsorted(self._rows, pairs[np.isin(pairs, self._rows).all(1)])
        self.bonds = [(first, second) for first, second in real.tolist()]
        if model.virtual_sites is not None:
            pairs = np.concatenate([pairs, model.virtual_sites._arrays().links.cpu().numpy()])
        self._part_labels = connected_labels(len(atoms), pairs)

        self.coords = self._own(coords[self._rows]) if has_coords else None
        self.box = None if box is None else self._own(box)
        self._fragments: list[tuple[list[int], Molecule]] = []

    def predict(
        self,
        coords: Tensor,
        box: Tensor | None = None,
        *,
        forces: bool = False,
        stress: bool = False,
        dipole: bool = False,
    ) -> Prediction:
        """For `coords` (B, N, 3), and `box` (B, 3, 3) or (3, 3) if the molecule is periodic."""
        coords, box = self._checked(coords, box)
        if stress and box is None:
            raise ValueError(f"{self.name}: a stress needs a periodic box, and this has none")
        padded, has_graph = self._padded(coords), torch.is_grad_enabled()

        def compute(model: Model) -> Prediction:
            on_atoms = on_box = None
            if stress:
                assert box is not None
                energy, on_atoms, on_box = model.energy_forces_and_stress(padded, box, has_graph)
            elif forces:
                energy, on_atoms = model.energy_and_forces(padded, box, has_graph)
            else:
                energy = model(padded, box)
            if on_atoms is not None and padded is not coords:
                on_atoms = on_atoms[..., self.real_atoms, :]
            moment = self._dipole(model, coords, box) if dipole else None
            return Prediction(energy, on_atoms if forces else None, on_box, moment)

        return self._linked.call(self._slot_values(), compute)

    def model(self) -> Model:
        """A copy with the present values, which later training leaves as it is."""
        return self._linked.detached(self._slot_values())

    def place_sites(self, coords: Tensor, box: Tensor | None = None) -> Tensor:
        """The coordinates that `model()` takes, from those of the real atoms."""
        coords, box = self._checked(coords, box)
        return self._linked.model.place_sites(self._padded(coords), box)

    def fragments(self) -> list[tuple[list[int], Molecule]]:
        """The atoms of each connected part, and that part alone and with no box.

        Parts that are alike share one `Molecule`, with the coordinates of the first.
        """
        if self.box is None and not self._part_labels.any():
            return [(list(range(len(self._rows))), self)]
        if not self._fragments:
            self._fragments = self._split()
        return list(self._fragments)

    def __repr__(self) -> str:
        return f"Molecule({self.name!r}, {len(self._rows)} atoms)"

    def _own(self, values: Any) -> Tensor:
        return torch.as_tensor(values, dtype=self._linked.dtype, device=self._linked.device)

    def _checked(self, coords: Tensor, box: Tensor | None) -> tuple[Tensor, Tensor | None]:
        coords, atoms = self._own(coords), len(self._rows)
        if coords.dim() not in (2, 3) or coords.shape[-2:] != (atoms, 3):
            raise ValueError(
                f"{self.name}: coords must have shape (B, {atoms}, 3), without virtual sites, got"
                f" {tuple(coords.shape)}"
            )
        if box is None and self.box is not None:
            raise ValueError(f"{self.name}: it is periodic, so the frames need a box, got None")
        if box is not None and self.box is None:
            raise ValueError(
                f"{self.name}: it is not periodic, but the frames have a box: add it with a box"
            )
        return coords, None if box is None else self._own(box)

    def _padded(self, coords: Tensor) -> Tensor:
        if len(self._rows) == len(self._part_labels):
            return coords
        zeros = coords.new_zeros(*coords.shape[:-2], len(self._part_labels), 3)
        return zeros.index_copy(-2, self.real_atoms, coords)

    def _whole(self, coords: Tensor, box: Tensor | None) -> Tensor:
        if box is None:
            return coords
        frames = coords.detach().reshape(-1, len(self._rows), 3)
        shifts = joining_shifts(frames, box.detach().expand(len(frames), 3, 3), bonds_of(self))
        return coords + shifts.reshape(coords.shape) @ box

    def _dipole(self, model: Model, coords: Tensor, box: Tensor | None) -> Tensor:
        placed = model.place_sites(self._padded(self._whole(coords, box)), box)
        for term in model.terms.values():
            if isinstance(term, PolarizableMultipoles):
                return term.total_dipole(placed, box)
        for term in model.terms.values():
            if isinstance(term, Nonbonded):
                return (term._atom_values()[0][:, None] * placed).sum(-2)
        raise ValueError(f"{self.name}: a dipole needs charges, and the force field has none")

    def _split(self) -> list[tuple[list[int], Molecule]]:
        members, bonds = defaultdict(list), defaultdict(list)
        for atom in self.topology.atoms():
            members[self._part_labels[atom.index]].append(atom)
        for first, second in self.topology.bonds():
            bonds[self._part_labels[first.index]].append((first.index, second.index))
        options, coords = self._structure.options, self._linked.system.coords.numpy()
        if self.box is not None:
            options = replace(options, **dict.fromkeys(_OF_A_BOX))  # type: ignore[arg-type]
            if self.coords is not None:
                whole = self._whole(self.coords, self.box)
                coords = self.place_sites(whole, self.box).cpu().double().numpy()

        known: dict[Hashable, Molecule] = {}
        places = {row: place for place, row in enumerate(self._rows.tolist())}
        found = []
        for label, atoms in members.items():
            rows = [atom.index for atom in atoms]
            pairs = np.searchsorted(rows, _pairs(bonds[label]))
            first = atoms[0].residue.index
            names = ((a.name, a.element, a.residue.name, a.residue.index - first) for a in atoms)
            if (key := (*names, pairs.tobytes())) not in known:
                name = f"{atoms[0].residue.name} of {self.name}"
                part = Structure(name, _topology(atoms, pairs), Frame(coords[rows], None), options)
                known[key] = Molecule(part, self._link, self._slot_values, self.coords is not None)
            found.append(([places[row] for row in rows if row in places], known[key]))
        return found


def _pairs(pairs: list[tuple[int, int]]) -> np.ndarray:
    return np.array(pairs, dtype=np.int64).reshape(-1, 2)


def _topology(atoms: list[Any], bonds: np.ndarray) -> Any:
    topology = require("openmm.app").Topology()
    chains: dict[Any, Any] = {}
    residues: dict[Any, Any] = {}
    added = []
    for atom in atoms:
        if (old := atom.residue) not in residues:
            if old.chain not in chains:
                chains[old.chain] = topology.addChain(old.chain.id)
            residues[old] = topology.addResidue(old.name, chains[old.chain], old.id)
        added.append(topology.addAtom(atom.name, atom.element, residues[old]))
    for first, second in bonds:
        topology.addBond(added[first], added[second])
    return topology
