"""What the targets that compare frame by frame share."""

from __future__ import annotations

import copy
import warnings
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, ClassVar

import numpy as np
import torch
from torch import Tensor

from ...terms.arrays import checked_positive
from ..data.dataset import Dataset, Decisions, Sample, digest
from ..data.labels import key_arguments
from ..geometry import constraints_of
from .base import Comparison, Target, checked_pieces

if TYPE_CHECKING:
    from ..forcefield.molecule import Molecule, Prediction

ATOMS_AT_ONCE = 20_000
_FRAMES_NAMED = 3


class FrameTarget(Target):
    """weight · Σ wᵢ dᵢ² / (scale² Σ wᵢ), where dᵢ² is the mean squared error of frame i."""

    _unit: ClassVar[str]

    def __init__(
        self, data: Dataset, label: str, quantity: str, weight: float, scale: float,
        name: str | None,
    ) -> None:  # fmt: skip
        if not isinstance(data, Dataset):
            raise ValueError(f"data must be a Dataset, as from read_data, got {data!r}")
        self.name = name or f"{quantity} of {data.name}"
        self.weight = checked_positive("weight", weight, or_zero=True)
        self.scale = checked_positive("scale", scale)
        self._data, self._samples = data, data._samples
        self._label, self._quantity = label, quantity
        self._scope = list(range(len(data)))
        self._select(self._labelled(self._scope), None)
        self._report_gaps()

    def __len__(self) -> int:
        return len(self._frames)

    def loss(self, pieces: Sequence[int]) -> Tensor:
        shares = []
        for frames, predicted, reference in self._pairs(self._frames_of(pieces)):
            known = np.isfinite(reference)
            weights = self._weights(frames)[:, None] * known / known.sum(1, keepdims=True)
            errors = predicted - predicted.new_tensor(np.where(known, reference, 0.0))
            shares.append((predicted.new_tensor(weights) * errors.square()).sum())
        if not shares:
            return torch.zeros((), dtype=torch.float64)
        return torch.stack(shares).sum() * (self.weight / (self.scale**2 * self._total_weight))

    def split(self, share: float, seed: int) -> tuple[Target, Target | None]:
        return self._split(share, seed, {})

    def _split(self, share: float, seed: int, decided: Decisions) -> tuple[Target, Target | None]:
        held = self._data._held_out(share, seed, decided)
        training = self._part([each for each in self._scope if each not in held], None)
        validation = self._part([each for each in self._scope if each in held], training)
        if not len(training):
            raise ValueError(f"{self.name}: validation takes all the frames that can be used")
        return training, validation if len(validation) else None

    def origin(self, piece: int) -> str:
        first, *others = self._frames_of([piece])
        return self._samples[first].origin + " or another frame of its molecule" * bool(others)

    def compare(self) -> list[Comparison]:
        rows: dict[int, np.ndarray] = {}
        with torch.no_grad():
            for frames, predicted, reference in self._pairs(self._frames):
                both = np.stack([predicted.cpu().numpy(), reference], 1)
                rows.update(zip(frames, both, strict=True))
        ours, theirs = np.concatenate([rows[each] for each in self._frames], 1)
        known = np.isfinite(theirs)
        counts = {
            "frames": len(self._frames),
            "frames left out": len(self._scope) - self._frames_used(),
            "components left out": int((~known).sum()),
        }
        notes = {text: float(count) for text, count in counts.items() if count}
        return [Comparison(self._quantity, self._unit, ours[known], theirs[known], notes)]

    def fingerprint(self) -> str:
        parts: list[object] = [self._quantity, self.weight, self.scale, *self._options()]
        for each in (self._samples[index] for index in self._labelled(self._scope)):
            parts += [each.molecule.atomic_numbers, each.coords, each.box, each.weight]
            parts.append(each.labels[self._label])
        return digest(parts)

    @abstractmethod
    def _predict(self, samples: list[Sample]) -> Tensor:
        """For frames of one molecule."""

    def _reference(self, sample: Sample) -> np.ndarray:
        return sample.labels[self._label]

    def _options(self) -> list[object]:
        return []

    def _select(self, labelled: list[int], training: FrameTarget | None) -> None:
        self._frames = labelled
        self._total_weight = float(self._weights(labelled).sum())

    def _frames_used(self) -> int:
        return len(self._frames)

    def _frames_of(self, pieces: Sequence[int]) -> list[int]:
        return [self._frames[each] for each in checked_pieces(self, pieces)]

    def _pairs(self, frames: list[int]) -> Iterator[tuple[list[int], Tensor, np.ndarray]]:
        """Frames of one molecule at a time, with a row of each kind of values for each."""
        for group in self._by_molecule(frames).values():
            yield group, *self._values(group)

    def _values(self, frames: list[int]) -> tuple[Tensor, np.ndarray]:
        samples = [self._samples[each] for each in frames]
        size = max(1, ATOMS_AT_ONCE // len(samples[0].coords))
        parts = [self._predict(samples[at : at + size]) for at in range(0, len(frames), size)]
        predicted = torch.cat(parts).double().reshape(len(frames), -1)
        return predicted, np.stack([self._reference(each).ravel() for each in samples])

    def _by_molecule(self, frames: Iterable[int]) -> dict[int, list[int]]:
        groups = defaultdict(list)
        for each in frames:
            groups[id(self._samples[each].molecule)].append(each)
        return groups

    def _weights(self, frames: list[int]) -> np.ndarray:
        return np.array([self._samples[each].weight for each in frames])

    def _part(self, scope: list[int], training: FrameTarget | None) -> FrameTarget:
        part = copy.copy(self)
        part._scope = scope
        part._select(self._labelled(scope), training)
        return part

    def _labelled(self, scope: list[int]) -> list[int]:
        samples = ((index, self._samples[index]) for index in scope)
        return [
            index
            for index, each in samples
            if each.weight and np.isfinite(each.labels.get(self._label, np.nan)).any()
        ]

    def _report_gaps(self) -> None:
        label, gaps, components = self._label, [], 0
        for each in self._samples:
            if label in each.faults:
                raise ValueError(f"{each.origin}: {each.faults[label]}")
            if label not in each.labels:
                gaps.append(f"{each.origin} has no {label}")
            elif each.weight and not (known := np.isfinite(self._reference(each))).all():
                gaps.append(f"{each.origin} has {self._reference(each)[~known][0]} in its {label}")
                components += int((~known).sum()) * bool(known.any())
        usable = len(self._labelled(self._scope))
        if not usable:
            cause, first = gaps[0] if gaps else "all weights are zero", self._samples[0]
            if label == "stress" and first.box is None:
                cause += f", since {first.molecule.name} is not periodic"
            elif label not in first.labels and first.keys:
                cause += (
                    f"; name it with {key_arguments(label)} if it is one of {', '.join(first.keys)}"
                )
            raise ValueError(f"{self.name}: no frame can be used: {cause}")
        if gaps:
            count = f"{len(self._samples) - usable} of {len(self._samples)} frames"
            count += f" and {components} components of others" if components else ""
            more = f"; and {len(gaps) - _FRAMES_NAMED} more" if len(gaps) > _FRAMES_NAMED else ""
            listed = "; ".join(gaps[:_FRAMES_NAMED])
            warnings.warn(f"{self.name}: left out {count}: {listed}{more}", stacklevel=4)

    def _report_constraints(self) -> None:
        for first, *_ in self._by_molecule(self._frames).values():
            molecule = self._samples[first].molecule
            if len(constraints_of(molecule)[0]):
                warnings.warn(
                    f"{self.name}: the constraints of {molecule.name} exert no force, so other"
                    " parameters will make up for what the data hold along them: add it without"
                    " constraints or rigid_water",
                    stacklevel=3,
                )


def split_all(
    targets: Sequence[Target], share: float, seed: int
) -> list[tuple[Target, Target | None]]:
    """No frame that one target holds out is trained on by another, whatever its dataset."""
    decided: Decisions = {}
    return [
        each._split(share, seed, decided)
        if isinstance(each, FrameTarget)
        else each.split(share, seed)
        for each in targets
    ]


def predict(
    molecule: Molecule, coords: np.ndarray, box: np.ndarray | None, **wanted: bool
) -> Prediction:
    cells = None if box is None else torch.from_numpy(box)
    return molecule.predict(torch.from_numpy(coords), cells, **wanted)


def predict_samples(samples: list[Sample], **wanted: bool) -> Prediction:
    boxes = [each.box for each in samples if each.box is not None]
    coords = np.stack([each.coords for each in samples])
    return predict(samples[0].molecule, coords, np.stack(boxes) if boxes else None, **wanted)
