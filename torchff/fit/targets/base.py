"""What a fit aims at."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from torch import Tensor


@dataclass(frozen=True)
class Comparison:
    """The model's values beside the reference's, as 1-d arrays in `unit`.

    `notes` holds plain numbers, such as the effective sample size.
    """

    quantity: str
    unit: str
    predicted: np.ndarray
    reference: np.ndarray
    notes: dict[str, float] = field(default_factory=dict)

    @property
    def rmse(self) -> float:
        return float(np.sqrt(np.mean(np.square(self.predicted - self.reference))))


class Target(ABC):
    """A loss that adds up over pieces, so that minibatches and processes can share it."""

    name: str

    @abstractmethod
    def __len__(self) -> int:
        """The number of pieces."""

    @abstractmethod
    def loss(self, pieces: Sequence[int]) -> Tensor:
        """The share of these pieces, weighted and normalised, as a float64 scalar.

        The sum over any partition is the loss of all. No pieces give a zero that has no graph.
        """

    def split(self, share: float, seed: int) -> tuple[Target, Target | None]:
        """The parts for training and for validation, which gets about `share` of the data."""
        return self, None

    def origin(self, piece: int) -> str:
        """Where a piece comes from, for messages."""
        return f"piece {piece}"

    @abstractmethod
    def compare(self) -> list[Comparison]:
        """At the present parameters."""

    @abstractmethod
    def fingerprint(self) -> str:
        """A digest of the data and options, by which a checkpoint knows its fit."""

    def _sample(self) -> str | None:
        """A digest of data that were drawn at random, and that the fingerprint only describes."""
        return None

    def _first_energies(self) -> list[float]:
        """Where its simulations began. These show another force field, as new frames cannot."""
        return []


def checked_pieces(target: Target, pieces: Sequence[int]) -> list[int]:
    listed = [int(each) for each in pieces]
    if outside := [each for each in listed if not 0 <= each < len(target)]:
        raise ValueError(f"pieces must be from 0 to {len(target) - 1}, got {outside[0]}")
    return listed
