"""The state of a fit, and its file. docs/fitting.md defines the format."""

from __future__ import annotations

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ...io.saving import container
from ...io.saving.container import FIT, Tensors
from ..targets.base import Target
from .objective import Evaluation, Objective
from .optimizers import Memory

_MEMORY = "optimizer."
_TENSORS = ("point", "losses", "gradient", "start", "start_losses", "best", "history")
# Another machine, or another number of processes, rounds the same loss in another way.
_SAME_LOSS = {torch.float64: 1e-8, torch.float32: 1e-3}


@dataclass
class State:
    now: Evaluation
    memory: Memory
    start: np.ndarray
    start_losses: np.ndarray  # of each target's training part
    best: np.ndarray  # where the validation loss was lowest
    history: list[tuple[float, float, float]]  # training, penalty and validation, from step 0
    lowest: float = math.inf

    @property
    def step(self) -> int:
        return len(self.history) - 1

    def record(self, now: Evaluation, memory: Memory, validation: float) -> None:
        self.now, self.memory = now, memory
        self.history.append((float(now.losses[:-1].sum()), float(now.losses[-1]), validation))
        if validation < self.lowest:
            self.best, self.lowest = now.point, validation

    def tensors(self) -> Tensors:
        values = (*self.now, self.start, self.start_losses, self.best, np.array(self.history))
        memory = {_MEMORY + name: each for name, each in self.memory.items() if each.size}
        return dict(zip(_TENSORS, values, strict=True)) | memory

    @classmethod
    def from_tensors(cls, tensors: Tensors) -> State:
        point, losses, gradient, start, start_losses, best, rows = map(
            tensors.__getitem__, _TENSORS
        )
        memory = {
            name.removeprefix(_MEMORY): each
            for name, each in tensors.items()
            if name.startswith(_MEMORY)
        }
        history = [tuple(row) for row in rows.tolist()]
        lowest = float(np.fmin.reduce(rows[:, 2], initial=math.inf))
        now = Evaluation(point, losses, gradient)
        return cls(now, memory, start, start_losses, best, history, lowest)


def identify(objective: Objective, targets: Sequence[Target]) -> dict[str, Any]:
    """What makes a fit this fit, as plain JSON values."""
    parameters = objective.parameters
    return {
        "settings": objective.settings.fixed(),
        "parameters": [[row.parameter, row.type, float(row.start)] for row in parameters.table()],
        "size": objective.size,
        "targets": [[each.name, each.fingerprint()] for each in targets],
        "samples": [each._sample() for each in targets],
        "first_energies": [each._first_energies() for each in targets],
    }


def difference(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    """The first way in which two identities differ."""
    for name, value in now["settings"].items():
        if (old := before["settings"].get(name)) != value:
            return f"{name} is {old} there, and {value} here"
    starts = [{(name, kind): x for name, kind, x in each["parameters"]} for each in (before, now)]
    for name, kind in sorted(starts[0].keys() ^ starts[1].keys()):
        where = "there, but not here" if (name, kind) in starts[0] else "here, but not there"
        return f"{name} of {kind} is trained {where}"
    if list(starts[0]) != list(starts[1]) or before["size"] != now["size"]:
        return "the trained parameters are in another order, or are tied in another way"
    for (name, kind), value in starts[1].items():
        if not math.isclose(old := starts[0][name, kind], value, rel_tol=1e-6, abs_tol=1e-12):
            return f"{name} of {kind} starts at {old:.8g} there, and at {value:.8g} here"
    names = [", ".join(name for name, _ in each["targets"]) for each in (before, now)]
    if names[0] != names[1]:
        return f"the targets are {names[0]} there, and {names[1]} here"
    for (name, old), (_, new) in zip(before["targets"], now["targets"], strict=True):
        if old != new:
            return f"the data or options of the target {name} differ"
    return None


def write(path: Path, state: State, identity: dict[str, Any]) -> None:
    tensors = {name: np.ascontiguousarray(each) for name, each in state.tensors().items()}
    container.write(path, {"step": state.step, **identity}, tensors, FIT)


def read(path: Path, objective: Objective, identity: dict[str, Any]) -> State:
    """One process reads for all, since machines need not share a disk."""
    team, lists, redrawn = objective.team, None, []
    with team.together():
        if team.writes:
            record, tensors = container.read(path, FIT)
            try:
                cause = difference(record, identity) or _other_start(record, identity, objective)
                State.from_tensors(tensors)
                samples = zip(record.get("samples", ()), identity["samples"], strict=False)
                redrawn = [place for place, (old, new) in enumerate(samples) if old != new]
            except (LookupError, TypeError) as error:
                raise ValueError(f"{path}: not a valid checkpoint of a fit: {error!r}") from None
            if cause:
                raise _refusal(path, cause)
            lists = {name: each.tolist() for name, each in tensors.items()}
    lists, redrawn = team.gather((lists, redrawn))[0]
    state = State.from_tensors({key: np.array(each) for key, each in lists.items()})
    start_losses = objective.losses(state.start, objective.training)
    now = objective.evaluate(state.now.point, state.step)
    for place in redrawn:
        state.start_losses[place], state.now.losses[place] = start_losses[place], now.losses[place]
    if cause := _hidden_difference(state, objective, [*start_losses, *now.losses]):
        raise _refusal(path, cause)
    if redrawn:
        names = ", ".join(objective.training[place].name for place in redrawn)
        message = f"the simulation for {names} gave other frames than when {path} was written"
        warnings.warn(f"{message}: the fit goes on with the new ones", stacklevel=5)
        state.now = now
    return state


def _other_start(before: dict[str, Any], now: dict[str, Any], objective: Objective) -> str | None:
    tolerance = _SAME_LOSS[objective.leaves[0].dtype]
    energies = before.get("first_energies", ()), now["first_energies"]
    for target, *both in zip(objective.training, *energies, strict=False):
        for old, new in zip(*both, strict=False):
            if not math.isclose(old, new, rel_tol=tolerance, abs_tol=tolerance):
                return (
                    f"the simulation for {target.name} starts at {old:.10g} kJ/mol there, and at"
                    f" {new:.10g} here: the force field, or a molecule's options or coordinates,"
                    " differ"
                )
    return None


def _hidden_difference(state: State, objective: Objective, found: list[float]) -> str | None:
    """The loss itself shows a change that no description holds, such as an untrained value's."""
    tolerance = _SAME_LOSS[objective.leaves[0].dtype]
    stored = [*state.start_losses, *state.now.losses]
    names = [f"the loss of {each.name}" for each in objective.training]
    floor = tolerance**2 * max(1.0, *state.start_losses) + tolerance * state.now.loss
    for name, old, new in zip([*names, *names, "the penalty"], stored, found, strict=True):
        if not math.isclose(old, new, rel_tol=tolerance, abs_tol=floor + 1e-12):
            return (
                f"{name} is {old:.10g} there, and {new:.10g} here: the force field, a molecule's"
                " options, or a bound, prior or scale differs"
            )
    return None


def _refusal(path: Path, cause: str) -> ValueError:
    return ValueError(f"{path} is the checkpoint of another fit: {cause}")
