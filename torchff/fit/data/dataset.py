"""Frames with reference values, in torchff's units and in the order of their molecules' atoms."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ...io import files
from ...terms.arrays import Array, checked_count, number
from ...units import BAR
from ..geometry import as_array, bonds_of, checked_geometry

if TYPE_CHECKING:
    from ..forcefield.molecule import Molecule

Decisions = dict[tuple[int, str], bool]  # whether a molecule's geometry is held out


class Sample(NamedTuple):
    origin: str  # for messages
    molecule: Molecule
    coords: np.ndarray
    box: np.ndarray | None
    labels: dict[str, np.ndarray]  # which may hold NaN; the stress is in kJ/(mol·nm³)
    weight: float
    keys: tuple[str, ...]  # all that the file has for this frame
    faults: dict[str, str]  # why a label could not be read


class Dataset:
    """F frames of one molecule, from arrays. `read_data` makes one from files.

    `coords` (F, N, 3) and `box` (3, 3) or (F, 3, 3) are in nm, `energy` and `interaction` (F,) in
    kJ/mol, `forces` (F, N, 3) in kJ/(mol·nm), `stress` (F, 3, 3) in bar and positive under tension,
    and `dipole` (F, 3) in e·nm. NaN marks a value that is missing. `weights` are (F,).
    """

    def __init__(
        self, molecule: Molecule, coords: Array, box: Array | None = None, *,
        energy: Array | None = None, interaction: Array | None = None, forces: Array | None = None,
        stress: Array | None = None, dipole: Array | None = None, weights: Array | None = None,
        name: str | None = None,
    ) -> None:  # fmt: skip
        self.name = name or molecule.name
        frames, boxes = frame_arrays(molecule, coords, box)
        count = len(frames)
        given = {
            "energy": (energy, ()),
            "interaction": (interaction, ()),
            "forces": (forces, frames.shape[1:]),
            "stress": (stress, (3, 3)),
            "dipole": (dipole, (3,)),
        }
        labels = {
            label: _shaped(label, values, (count, *shape)) * (BAR if label == "stress" else 1.0)
            for label, (values, shape) in given.items()
            if values is not None
        }
        if stress is not None and box is None:
            raise ValueError("a stress needs a box, got none")
        shares = np.ones(count) if weights is None else _shaped("weights", weights, (count,))
        bonds, samples = bonds_of(molecule), []
        for index in range(count):
            origin = f"{self.name}, frame {index}"
            cell = None if boxes is None else boxes[index].copy()
            with files.blame(origin):
                whole = checked_geometry(molecule, bonds, frames[index].copy(), cell)
                weight = checked_weight(shares[index])
            own = {label: np.asarray(values[index]) for label, values in labels.items()}
            samples.append(Sample(origin, molecule, whole, cell, own, weight, (), {}))
        self._samples = samples

    @classmethod
    def _of_samples(cls, name: str, samples: Sequence[Sample]) -> Dataset:
        data = cls.__new__(cls)
        data.name, data._samples = name, list(samples)
        return data

    def __len__(self) -> int:
        return len(self._samples)

    def __repr__(self) -> str:
        molecules = Counter(each.molecule.name for each in self._samples)
        labels = Counter(label for each in self._samples for label in _usable_labels(each))
        listed = (", ".join(f"{k} {n}" for k, n in each.items()) for each in (molecules, labels))
        return "Dataset({!r}, frames: {}; labels: {})".format(self.name, *listed)

    def _held_out(self, share: float, seed: int, decided: Decisions | None = None) -> set[int]:
        """Each molecule gives its share but keeps two frames. Copies of a frame stay together.

        `decided` carries the choices from one dataset to the next, which may repeat its frames.
        """
        decided = {} if decided is None else decided
        if not 0 <= number("share", share) < 1:
            raise ValueError(f"the share for validation must be from 0 to below 1, got {share}")
        copies = defaultdict(list)
        for index, each in enumerate(self._samples):
            copies[id(each.molecule), digest([each.coords, each.box])].append(index)
        strata = defaultdict(list)
        for key, indices in copies.items():
            if key not in decided:
                strata[key[0], _usable_labels(self._samples[indices[0]])].append(indices)
        generator = np.random.default_rng(checked_count("seed", seed))
        held: set[int] = set()
        owed, trained = 0.0, set()
        for (_, labels), groups in strata.items():
            owed += share * len(groups)
            most = 1 if len(groups) == 1 and labels in trained else len(groups) - 2
            count = max(0, min(int(owed + 0.5), most))
            owed = min(owed - count, 0.5)
            held.update(i for k in generator.permutation(len(groups))[:count] for i in groups[k])
            trained.add(labels)
        for key, indices in copies.items():
            if decided.setdefault(key, indices[0] in held):
                held.update(indices)
        return held


def frame_arrays(
    molecule: Molecule, coords: Array, box: Array | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """(F, N, 3), and (F, 3, 3) or None."""
    frames, atoms = as_array("coords", coords), len(molecule.atomic_numbers)
    if frames.shape[1:] != (atoms, 3) or not len(frames):
        raise ValueError(
            f"coords must have shape (frames, {atoms}, 3) for {molecule.name}, without virtual"
            f" sites, got {frames.shape}"
        )
    if box is None:
        return frames, None
    boxes, shape = as_array("box", box), (len(frames), 3, 3)
    return frames, _shaped(
        "box", np.broadcast_to(boxes, shape) if boxes.shape == (3, 3) else boxes, shape
    )


def checked_weight(weight: float) -> float:
    if not 0 <= weight < np.inf:
        raise ValueError(f"a frame's weight must be finite and not negative, got {weight}")
    return float(weight)


def digest(parts: Iterable[object]) -> str:
    """Of arrays and plain values."""
    total = hashlib.sha256()
    for part in parts:
        is_array = isinstance(part, np.ndarray)
        total.update(np.ascontiguousarray(part).tobytes() if is_array else repr(part).encode())
    return total.hexdigest()


def _usable_labels(sample: Sample) -> tuple[str, ...]:
    return tuple(sorted(k for k, values in sample.labels.items() if np.isfinite(values).any()))


def _shaped(name: str, values: Array, shape: tuple[int, ...]) -> np.ndarray:
    array = as_array(name, values)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}, got {array.shape}")
    return array
