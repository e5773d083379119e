"""One view of a single system, of frames and of concatenated systems, and their interactions."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor

from ..reference.precision import widest


class Interactions(NamedTuple):
    """Row m joins `atoms[m]` in the system or frame `systems[m]`, and has `energies[m]`.

    Pairs from a neighbor search have `shifts`: their vector is x[j] − x[i] + shift @ box.
    """

    atoms: Tensor
    energies: Tensor
    systems: Tensor
    shifts: Tensor | None = None


class Systems(NamedTuple):
    """The checked arguments of a call."""

    coords: Tensor
    box: Tensor | None
    offsets: Tensor | None

    @property
    def shape(self) -> tuple[int, ...]:
        """That of the energy."""
        return self.coords.shape[:-2] if self.offsets is None else (len(self.offsets) - 1,)

    def numbers(self) -> Tensor:
        """0, 1, … for the systems. A single one is number 0."""
        return torch.arange(self.shape[0] if self.shape else 1, device=self.coords.device)

    def of_atoms(self) -> Tensor:
        """The system of each atom, in the shape of `coords[..., 0]`."""
        size = self.coords.shape[-2]
        if self.offsets is not None:
            atoms = torch.arange(size, device=self.coords.device)
            return torch.bucketize(atoms, self.offsets[1:-1], right=True)
        return self.numbers()[:, None].expand(-1, size).reshape(self.coords.shape[:-1])

    def for_frames(self, values: Tensor) -> Tensor:
        """Values for each row or atom, expanded so that each frame has a gradient of its own."""
        return values.expand(*self.coords.shape[:-2], values.shape[-1])

    def sum_atoms(self, values: Tensor) -> Tensor:
        """From a matrix for each atom to one for each system."""
        if self.offsets is None:
            return values.sum(-3)
        total = values.new_zeros(*self.shape, *values.shape[1:])
        return total.index_add(0, self.of_atoms(), values)

    def listed(self, rows: Tensor, energies: Tensor) -> Interactions:
        """From a table that frames share, and its energies (M,) or (B, M)."""
        if self.coords.dim() == 2:
            return Interactions(rows.clone(), energies, self.of_atoms()[rows[:, 0]])
        frames = self.numbers().repeat_interleave(len(rows))
        return Interactions(rows.repeat(len(self.coords), 1), energies.flatten(), frames)

    def collective(self, energies: Tensor) -> Interactions:
        """An energy that belongs to no atoms in particular: an empty row for each system."""
        numbers = self.numbers()
        atoms = numbers.new_empty(len(numbers), 0)
        return Interactions(atoms, energies.to(self.coords.dtype).reshape(-1), numbers)

    def split(self, rows: Interactions) -> Tensor:
        """Shares each row's energy equally among its atoms: (N,), or (B, N) for frames."""
        atoms, shape = rows.atoms, self.coords.shape[:-1]
        if self.coords.dim() == 3:
            atoms = atoms + shape[1] * rows.systems[:, None]
        shares = (rows.energies / atoms.shape[1])[:, None].expand(atoms.shape)
        total = shares.new_zeros(shape).flatten().index_add(0, atoms.flatten(), shares.flatten())
        return total.view(shape)


def owners_of(atoms: Tensor, offsets: Tensor | None) -> Tensor | None:
    """The concatenated system that each atom is in."""
    if offsets is None:
        return None
    return torch.bucketize(atoms.contiguous(), offsets[1:-1], right=True)


def sum_by_system(energies: Tensor, systems: Tensor | None, count: int) -> Tensor:
    """Over the last axis, in float64: all of it, or for each of `count` systems."""
    if systems is None:
        return energies.sum(-1, dtype=widest(energies))
    wide = energies.to(widest(energies))
    return wide.new_zeros(count).index_add(0, systems, wide)


def sum_by_atoms(energies: Tensor, atoms: Tensor | None, offsets: Tensor | None) -> Tensor:
    """The same, where each energy is that of one of `atoms`. None is all atoms in turn."""
    if offsets is None:
        return sum_by_system(energies, None, 0)
    if atoms is None:
        atoms = torch.arange(energies.shape[0], device=energies.device)
    return sum_by_system(energies, owners_of(atoms, offsets), offsets.shape[0] - 1)
