"""Energies as a target: absolute, relative among conformers, or of interaction."""

from __future__ import annotations

import warnings
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from ...terms.arrays import checked_positive
from ..data.dataset import Dataset, Sample
from .base import checked_pieces
from .per_frame import FrameTarget, predict, predict_samples

if TYPE_CHECKING:
    from ..forcefield.molecule import Molecule

_QUANTITIES = {
    "absolute": "energies",
    "relative": "relative energies",
    "interaction": "interaction energies",
}
_LOWEST_OF_A_FORCE_FIELD = -1500.0  # kJ/mol for each atom: below the lattice energy of most salts


class Energies(FrameTarget):
    """`scale` and `window` are in kJ/mol.

    A "relative" energy is measured from the `zero` of its molecule: the training frame that is
    "lowest" in the data, or the "mean" of the training frames. The mean ties a molecule's frames
    together, so they are then one piece. Frames more than `window` above the lowest are left out.

    An "interaction" energy is that of the frame less those of its connected parts, each alone and
    as it stands. It is compared with the data's interaction energy.
    """

    _unit = "kJ/mol"

    def __init__(
        self, data: Dataset, kind: str = "absolute", *, weight: float = 1.0, scale: float = 1.0,
        window: float | None = None, zero: str = "lowest", name: str | None = None,
    ) -> None:  # fmt: skip
        if not isinstance(kind, str) or kind not in _QUANTITIES:
            raise ValueError(f"kind must be absolute, relative or interaction, got {kind!r}")
        if zero not in ("lowest", "mean"):
            raise ValueError(f"zero must be lowest or mean, got {zero!r}")
        if zero == "mean" and kind != "relative":
            raise ValueError(f"zero is for relative energies, but kind is {kind!r}")
        self._kind, self._zero = kind, zero
        self._window = np.inf if window is None else checked_positive("window", window)
        label = "interaction" if kind == "interaction" else "energy"
        super().__init__(data, label, _QUANTITIES[kind], weight, scale, name)
        self._check_frames()

    def __len__(self) -> int:
        return len(self._groups if self._zero == "mean" else self._frames)

    def _frames_of(self, pieces: Sequence[int]) -> list[int]:
        if self._zero != "mean":
            return super()._frames_of(pieces)
        return [frame for each in checked_pieces(self, pieces) for frame in self._groups[each]]

    def _energy(self, frame: int) -> float:
        return float(self._samples[frame].labels[self._label])

    def _select(self, labelled: list[int], training: FrameTarget | None) -> None:
        """The zero and the window come from the training frames alone."""
        self._lowest: dict[int, int] = {}
        self._zeros: dict[int, list[int]] = {}
        self._groups: list[list[int]] = []
        if isinstance(training, Energies):
            self._lowest, self._zeros = training._lowest, training._zeros
        is_relative, self._anchors = self._kind == "relative", 0
        for molecule, frames in self._by_molecule(labelled).items():
            lowest = self._lowest.get(molecule, min(frames, key=self._energy))
            kept = [e for e in frames if self._energy(e) <= self._energy(lowest) + self._window]
            if training is None:
                self._lowest[molecule] = lowest
                self._zeros[molecule] = kept if self._zero == "mean" else [lowest]
            if is_relative and (molecule not in self._zeros or kept == self._zeros[molecule][:1]):
                continue
            if is_relative and training is None and self._zero == "lowest":
                kept.remove(lowest)  # its error is zero whatever the parameters
                self._anchors += 1
            if kept:
                self._groups.append(kept)
        super()._select(sorted(each for group in self._groups for each in group), training)

    def _frames_used(self) -> int:
        return len(self._frames) + self._anchors

    def _options(self) -> list[object]:
        return [self._zero, self._window, *self._zeros.values()]

    def _pairs(self, frames: list[int]) -> Iterator[tuple[list[int], Tensor, np.ndarray]]:
        if self._kind != "relative":
            yield from super()._pairs(frames)
            return
        for molecule, group in self._by_molecule(frames).items():
            zeros = self._zeros[molecule]
            predicted, reference = self._values(group if group == zeros else group + zeros)
            shares = self._weights(zeros) / self._weights(zeros).sum()
            predicted = predicted - predicted.new_tensor(shares) @ predicted[-len(zeros) :]
            reference = reference - shares @ reference[-len(zeros) :]
            yield group, predicted[: len(group)], reference[: len(group)]

    def _predict(self, samples: list[Sample]) -> Tensor:
        energy = predict_samples(samples).energy.double()
        if self._kind != "interaction":
            return energy
        coords = np.stack([each.coords for each in samples])
        for fragment, atoms in self._fragments[id(samples[0].molecule)]:
            alone = predict(fragment, coords[:, atoms].reshape(-1, atoms.shape[1], 3), None).energy
            energy = energy - alone.reshape(len(samples), -1).sum(1, dtype=torch.float64)
        return energy

    def _check_frames(self) -> None:
        left_out = len(self._labelled(self._scope)) - self._frames_used()
        causes = [f"above the window of {self._window:g} kJ/mol"] * (self._window < np.inf)
        causes += ["the only ones of their molecule"] * (self._kind == "relative")
        if not self._frames:
            raise ValueError(f"{self.name}: no frame can be used: all are {' or '.join(causes)}")
        if left_out:
            warnings.warn(
                f"{self.name}: left out {left_out} of {len(self._scope)} frames, which are"
                f" {' or '.join(causes)}",
                stacklevel=3,
            )
        firsts = [self._samples[group[0]] for group in self._groups]
        if self._kind == "interaction":
            self._fragments = {id(each.molecule): _like_fragments(each) for each in firsts}
        elif self._kind == "absolute":
            for each in firsts:
                if each.labels["energy"] < _LOWEST_OF_A_FORCE_FIELD * len(each.coords):
                    warnings.warn(
                        f"{each.origin}: {each.labels['energy']:.6g} kJ/mol looks like a total"
                        ' electronic energy, which no force field gives: use kind="relative"',
                        stacklevel=3,
                    )
                    break


def _like_fragments(sample: Sample) -> list[tuple[Molecule, np.ndarray]]:
    """Each kind of fragment, with a row of atoms for each of its copies."""
    fragments = sample.molecule.fragments()
    if len(fragments) < 2:
        raise ValueError(
            f"{sample.origin}: an interaction energy needs two or more parts that no bond joins,"
            f" but {sample.molecule.name} is one"
        )
    rows = defaultdict(list)
    for atoms, fragment in fragments:
        rows[id(fragment)].append(list(atoms))
    kinds = {id(fragment): fragment for _, fragment in fragments}
    return [(kinds[key], np.array(atoms)) for key, atoms in rows.items()]
