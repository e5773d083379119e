"""The loss and its gradient, as functions of one flat vector."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ..targets.base import Target
from ..targets.per_frame import split_all
from .distributed import Team
from .settings import Settings

if TYPE_CHECKING:
    from ..forcefield.parameters import Parameters


class Evaluation(NamedTuple):
    point: np.ndarray
    losses: np.ndarray  # of each target, then the penalty
    gradient: np.ndarray

    @property
    def loss(self) -> float:
        return float(self.losses.sum())

    @property
    def is_finite(self) -> bool:
        return math.isfinite(self.loss) and bool(np.isfinite(self.gradient).all())


class Objective:
    def __init__(
        self,
        parameters: Parameters,
        targets: Sequence[Target],
        settings: Settings,
        team: Team,
        check_stop: Callable[[], None],
    ) -> None:
        self.parameters, self.settings, self.team = parameters, settings, team
        self.check_stop = check_stop
        self.leaves = [each for each in parameters.parameters() if each.requires_grad]
        self.size = sum(each.numel() for each in self.leaves)
        if not self.size:
            raise ValueError("there is nothing to train: no molecule uses a trained parameter")
        parts = split_all(targets, settings.validation, settings.seed)
        self.training = [training for training, _ in parts]
        self.held_out = [held_out for _, held_out in parts]
        self._reached: set[int] = set()  # the targets that have shown this process a gradient
        for target in self.training:
            if not len(target):
                raise ValueError(f"the target {target.name} has no data to train on")

    @property
    def validates(self) -> bool:
        return any(self.held_out)

    @property
    def steps_per_pass(self) -> int:
        return max(map(self._batch_count, self.training))

    def point(self) -> np.ndarray:
        return _flat(self.leaves)

    def move_to(self, point: np.ndarray) -> None:
        parts = torch.from_numpy(point).split([each.numel() for each in self.leaves])
        with torch.no_grad():
            for leaf, part in zip(self.leaves, parts, strict=True):
                leaf.copy_(part.view(leaf.shape))

    def evaluate(self, point: np.ndarray, step: int = 0) -> Evaluation:
        """On all the training data, or on this step's minibatches."""
        self.move_to(point)
        batches = [self._batch(target, step) for target in self.training]
        with torch.enable_grad():
            return Evaluation(point, *self._sum(self.training, batches))

    def losses(self, point: np.ndarray, targets: Sequence[Target | None]) -> np.ndarray:
        """Of each whole target, without the penalty."""
        self.move_to(point)
        present = [each for each in targets if each]
        with torch.no_grad():
            return self._sum(present, [range(len(each)) for each in present])[0][:-1]

    def validation_loss(self, point: np.ndarray) -> float:
        return float(self.losses(point, self.held_out).sum()) if self.validates else math.nan

    def blame(self, evaluation: Evaluation, step: int = 0) -> str:
        """Finds what is not finite. Every process searches alone, since the fit is ending."""
        self.move_to(evaluation.point)
        with torch.enable_grad():
            for target in self.training:
                pieces = self._batch(target, step)
                for chunk in self._chunks(pieces):
                    if not self._fault(target.loss(chunk)):
                        continue
                    for piece in chunk:
                        if fault := self._fault(target.loss([piece])):
                            where = target.origin(piece)
                            return f"the {fault} of {target.name} is not finite at {where}"
            if fault := self._fault(self.parameters.penalty()):
                return f"the {fault} of the priors is not finite"
        return "the loss or its gradient is not finite"

    def beyond_reach(self) -> list[Target]:
        """The targets that have a loss and no gradient at all. Most have shown one already."""
        reached = set().union(*self.team.gather(sorted(self._reached)))
        doubtful = [each for index, each in enumerate(self.training) if index not in reached]
        with self.team.together():
            return [each for each in doubtful if self._is_flat(each)]

    def _is_flat(self, target: Target) -> bool:
        has_loss = False
        with torch.enable_grad():
            for chunk in self._chunks(range(len(target))):
                self.check_stop()
                if self._gradient(loss := target.loss(chunk)).any():
                    return False
                has_loss |= loss.item() > 0
        return has_loss

    def _fault(self, loss: Tensor) -> str:
        if not loss.isfinite():
            return "loss"
        return "" if np.isfinite(self._gradient(loss)).all() else "gradient"

    def _sum(
        self, targets: Sequence[Target], batches: Sequence[Sequence[int]]
    ) -> tuple[np.ndarray, np.ndarray]:
        totals = np.zeros(len(targets) + 1 + self.size)
        losses, gradient = np.split(totals, [len(targets) + 1])

        def add(index: int, loss: Tensor) -> None:
            losses[index] += loss.item()
            gradient[:] += (own := self._gradient(loss))
            if targets is self.training and own.any():
                self._reached.add(index)

        with self.team.together(), np.errstate(all="ignore"):
            for index, (target, pieces) in enumerate(zip(targets, batches, strict=True)):
                for chunk in self._chunks(self.team.portion(pieces, index)):
                    self.check_stop()
                    add(index, target.loss(chunk) * (len(target) / len(pieces)))
            if self.team.writes:
                add(-1, self.parameters.penalty())
        losses, gradient = np.split(self.team.sum(totals), [len(targets) + 1])
        return losses, gradient

    def _gradient(self, loss: Tensor) -> np.ndarray:
        if not loss.requires_grad:
            return np.zeros(self.size)
        return _flat(torch.autograd.grad(loss, self.leaves, materialize_grads=True))

    def _chunks(self, pieces: Sequence[int]) -> list[list[int]]:
        size = self.settings.chunk_size
        return [list(pieces[first : first + size]) for first in range(0, len(pieces), size)]

    def _batch_count(self, target: Target) -> int:
        return math.ceil(len(target) / (self.settings.batch_size or len(target)))

    def _batch(self, target: Target, step: int) -> Sequence[int]:
        """A function of the seed and the step alone, so a checkpoint needs no generator."""
        if (count := self._batch_count(target)) == 1:
            return range(len(target))
        epoch, place = divmod(step, count)
        order = np.random.default_rng([self.settings.seed, epoch]).permutation(len(target))
        return sorted(order[place::count].tolist())


def _flat(tensors: Sequence[Tensor]) -> np.ndarray:
    return torch.cat([each.detach().flatten().cpu().double() for each in tensors]).numpy()
