"""Runs a fit from start to report."""

from __future__ import annotations

import math
import signal
import time
import warnings
from collections.abc import Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from ...io.extras import require
from ...io.files import FilePath
from ...io.jobs.progress import StatusLine, clock_text
from ...io.jobs.stopping import Stopped, StopRequest
from ..targets.base import Target
from . import checkpoint, report
from .checkpoint import State
from .distributed import Team
from .folder import FitFolder
from .objective import Evaluation, Objective
from .optimizers import adam_step, lbfgs_step
from .result import Result, conclude
from .settings import DEFAULT_LEARNING_RATE, DEFAULT_TOLERANCE, Settings

if TYPE_CHECKING:
    from ..forcefield.parameters import Parameters

_CALM_STEPS = 5  # L-BFGS often creeps for a few steps before it finds a new direction


def fit(
    parameters: Parameters,
    targets: Target | Sequence[Target],
    *,
    optimizer: str = "lbfgs",
    steps: int | None = None,
    learning_rate: float | None = None,
    half_life: float | None = None,
    batch_size: int | None = None,
    tolerance: float | None = None,
    validation: float = 0.2,
    keep_best: bool = False,
    seed: int = 0,
    chunk_size: int = 256,
    output: FilePath | None = None,
    resume: bool = False,
    overwrite: bool = False,
    checkpoint_seconds: float = 60.0,
    plot: bool = True,
    progress: bool = True,
    distributed: bool = True,
) -> Result:
    """Minimises the targets' losses plus the priors, and leaves the result in `parameters`.

    Args:
        optimizer: "lbfgs" or "adam".
        steps: The most updates of the whole fit, resumed or not: 200 for L-BFGS, 1000 for Adam.
        learning_rate: Adam's, in the parameters' scales. The default is 0.02.
        half_life: The steps in which Adam's rate halves. By default it is constant.
        batch_size: The most pieces of each target in one of Adam's steps. The default is all.
        tolerance: L-BFGS ends when five steps lower the loss by less than this share: 1e-7.
        validation: The share of each data set that is held out.
        keep_best: Ends with the parameters of the lowest validation loss, not the last.
        seed: Of the validation split and the minibatches.
        chunk_size: The most pieces computed at once, which bounds the memory.
        output: A folder for the checkpoint, the report and the fitted force field.
        resume: Continues the fit whose checkpoint is in `output`.
        overwrite: Replaces a fit that is in `output`.
        checkpoint_seconds: The time between checkpoints. Ctrl-C and SIGTERM also leave one.
        plot: Whether the report gets plots, which need matplotlib.
        progress: Whether progress is shown on standard error.
        distributed: Whether the processes of torchrun, or of the process group, share this fit.
    """
    team = Team(distributed)
    folder = None if output is None else FitFolder(Path(output))
    try:
        with ExitStack() as stack:
            stop = stack.enter_context(StopRequest())
            with team.together():
                settings = Settings(
                    *(optimizer, steps, learning_rate, half_life, batch_size, tolerance),
                    *(validation, keep_best, seed, chunk_size, checkpoint_seconds),
                )
                targets = _as_list(targets)
                objective = Objective(parameters, targets, settings, team, stop.check)
                if keep_best and not objective.validates:
                    raise ValueError("keep_best needs validation data, and none is held out")
                if folder is None and resume:
                    raise ValueError("resume needs output, the folder of the fit, got none")
                if progress and team.writes:
                    require("tqdm", "fit")
                if folder and team.writes:
                    for module in ["safetensors.numpy", *["matplotlib.figure"] * plot]:
                        require(module, "fit")
                    folder.check(resume=resume, overwrite=overwrite)
                    folder.check_inputs(parameters._inputs)
                    stack.enter_context(folder.locked())
                    folder.check(resume=resume, overwrite=overwrite)  # again, under the lock
                trainer = _Trainer(objective, targets, folder)
            state, converged = trainer.train(resume, progress and team.writes)
            result = conclude(objective, state, converged)
            with team.together():
                if folder and team.writes:
                    parameters.write_xml(folder.forcefield)
                    report.write(result, folder, plot)
                stop.check()
            return result
    except Stopped as stopped:
        if stopped.signal == signal.SIGINT:
            raise KeyboardInterrupt from None
        raise SystemExit(128 + stopped.signal) from None


def _as_list(targets: Target | Sequence[Target]) -> list[Target]:
    targets = [targets] if isinstance(targets, Target) else list(targets)
    if not targets:
        raise ValueError("targets must hold at least one target, got none")
    for each in targets:
        if not isinstance(each, Target):
            raise ValueError(f"targets must be fit.Target objects, got {type(each).__name__}")
    return targets


class _Trainer:
    def __init__(
        self, objective: Objective, targets: Sequence[Target], folder: FitFolder | None
    ) -> None:
        self.objective, self.folder = objective, folder
        self.settings, self.team = objective.settings, objective.team
        self.identity = checkpoint.identify(objective, targets)
        self._obstacle: Evaluation | None = None  # a trial of the last step that was not finite

    def train(self, resume: bool, shows_progress: bool) -> tuple[State, bool]:
        """However it ends, the parameters and the checkpoint are those of the last whole step."""
        given = self.objective.point()
        try:
            self._check_agreement()
            state = self._resume() if resume else self._begin()
        except BaseException:
            self.objective.move_to(given)
            raise
        try:
            converged = self._descend(state, shows_progress)
            if converged and self._obstacle:
                cause = self.objective.blame(self._obstacle)
                message = f"L-BFGS ended short of a minimum, beside parameters for which {cause}"
                warnings.warn(f"{message}: give them bounds or priors", stacklevel=3)
            return state, converged and not self._obstacle
        finally:
            self.objective.move_to(state.now.point)
            with self.team.together():
                self._save(state)

    def _check_agreement(self) -> None:
        identities = self.team.gather(self.identity)
        for rank, identity in enumerate(identities):
            is_alike = identity["samples"] == identities[0]["samples"]
            cause = checkpoint.difference(identities[0], identity)
            if cause := cause or (None if is_alike else "their simulations gave other frames"):
                raise ValueError(f"process 0 (there) and {rank} (here) have other fits: {cause}")

    def _begin(self) -> State:
        objective = self.objective
        start = np.array(self.team.gather(objective.point().tolist())[0])
        now = objective.evaluate(start)
        if not now.is_finite:
            raise ValueError(f"with the starting parameters, {objective.blame(now)}")
        if self.settings.last_step:
            self._check_reach()
        state = State(now, {}, start, objective.losses(start, objective.training), start, [])
        state.record(now, {}, objective.validation_loss(start))
        with self.team.together():
            if self.folder and self.team.writes:
                self._save(state)
                self.folder.clear_results()
        return state

    def _check_reach(self) -> None:
        """Without a gradient, L-BFGS would report that it had converged."""
        names = [each.name for each in self.objective.beyond_reach()]
        message = (
            f"no trained value changes {' or '.join(names)}: train parameters that do, and add the"
            " molecules to the Parameters that are fitted"
        )
        if len(names) == len(self.objective.training):
            raise ValueError(message)
        if names:
            warnings.warn(message, stacklevel=5)

    def _resume(self) -> State:
        assert self.folder
        state = checkpoint.read(self.folder.checkpoint, self.objective, self.identity)
        if self.settings.last_step < state.step:
            raise ValueError(
                f"steps is the length of the whole fit, which has reached {state.step},"
                f" got {self.settings.last_step}"
            )
        return state

    def _descend(self, state: State, shows_progress: bool) -> bool:
        """Returns whether it converged."""
        last, first = self.settings.last_step, state.step
        began = saved = time.monotonic()
        with ExitStack() as stack:
            if shows_progress:
                line = stack.enter_context(closing(StatusLine(False, last, first)))
            while state.step < last and not self._has_settled(state):
                if not self._step(state):
                    return True
                now = time.monotonic()
                with self.team.together():
                    if now - saved >= self.settings.checkpoint_seconds:
                        self._save(state)
                        saved = now
                    if shows_progress:
                        left = (last - state.step) * (now - began) / (state.step - first)
                        line.show(state.step, self._status(state, left))
        return self._has_settled(state)

    def _step(self, state: State) -> bool:
        objective, settings, step = self.objective, self.settings, state.step + 1
        if settings.optimizer == "lbfgs":
            self._obstacle = None
            if not (found := lbfgs_step(state.now, state.memory, self._try)):
                return False
        else:
            rate = settings.learning_rate or DEFAULT_LEARNING_RATE
            rate *= 0.5 ** (state.step / (settings.half_life or math.inf))
            evaluate = partial(objective.evaluate, step=step)
            found = adam_step(state.now, state.memory, step, rate, evaluate)
            if not found[0].is_finite:
                raise ValueError(
                    f"at step {step}, {objective.blame(found[0], step)}. The parameters are those"
                    f" of step {state.step}: try a lower learning_rate, or bounds"
                )
        now, memory = found
        is_due = step % objective.steps_per_pass == 0
        state.record(now, memory, objective.validation_loss(now.point) if is_due else math.nan)
        return True

    def _try(self, point: np.ndarray) -> Evaluation:
        if not (trial := self.objective.evaluate(point)).is_finite:
            self._obstacle = trial
        return trial

    def _has_settled(self, state: State) -> bool:
        if self.settings.optimizer != "lbfgs" or state.step < _CALM_STEPS:
            return False
        tolerance = self.settings.tolerance
        before, now = (sum(state.history[each][:2]) for each in (-1 - _CALM_STEPS, -1))
        share = DEFAULT_TOLERANCE if tolerance is None else tolerance
        return abs(before - now) <= share * abs(now)  # a new sample may have raised the loss

    def _status(self, state: State, seconds_left: float) -> str:
        text = f"step {state.step}, loss {state.history[-1][0]:.4g}"
        if self.objective.validates:
            checked = state.step - state.step % self.objective.steps_per_pass
            text += f", validation {state.history[checked][2]:.4g}"
        return f"{text}, at most {clock_text(seconds_left)} left"

    def _save(self, state: State) -> None:
        if self.folder and self.team.writes:
            checkpoint.write(self.folder.checkpoint, state, self.identity)
