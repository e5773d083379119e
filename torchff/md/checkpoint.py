"""Saves and restores the state of a simulation, with no pickle. docs/run.md defines the format."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import torch
from torch import Tensor

from ..io.saving import container
from ..io.saving.container import CHECKPOINT, Tensors

if TYPE_CHECKING:
    from .simulation import Simulation

_STATE, _RUN = "state.", "run."


def save_checkpoint(simulation: Simulation, path: str | os.PathLike[str]) -> None:
    """Writes the simulation's state, whole or not at all. The model is not part of it."""
    write(Path(path), simulation)


def load_checkpoint(simulation: Simulation, path: str | os.PathLike[str]) -> None:
    """Restores a state into a simulation with the same model, integrator and options.

    It then continues bit for bit, on the same kind of CPU with the same number of threads.
    """
    read(Path(path)).restore(simulation)


class Checkpoint(NamedTuple):
    path: Path
    state: dict[str, Tensor]
    run: Any  # with `run_tensors`, what `torchff run` adds; None from `save_checkpoint`
    run_tensors: Tensors

    def restore(self, simulation: Simulation) -> None:
        try:
            simulation.load_state_dict(self.state)
        except ValueError as error:
            raise ValueError(f"{self.path}: does not fit this simulation: {error}") from None


def write(
    path: Path, simulation: Simulation, run: Any = None, run_tensors: Tensors | None = None
) -> None:
    state = simulation.state_dict()
    tensors = {_STATE + name: each.contiguous().numpy() for name, each in state.items()}
    tensors |= {_RUN + name: each for name, each in (run_tensors or {}).items()}
    record = {"step": simulation.step_count, "time": simulation.time, "run": run}
    container.write(path, record, tensors, CHECKPOINT)


def read(path: Path) -> Checkpoint:
    record, tensors = container.read(path, CHECKPOINT)
    if not isinstance(record, dict) or "run" not in record:
        raise ValueError(f"{path}: not a valid checkpoint: its description lacks 'run'")
    state = {name: torch.from_numpy(each.copy()) for name, each in _under(_STATE, tensors).items()}
    return Checkpoint(path, state, record["run"], _under(_RUN, tensors))


def _under(prefix: str, tensors: Mapping[str, Any]) -> Tensors:
    return {name.removeprefix(prefix): t for name, t in tensors.items() if name.startswith(prefix)}
