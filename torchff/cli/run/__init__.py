"""`torchff run`: a new run, a new stage, or one that goes on from its checkpoint."""

from __future__ import annotations

import argparse
from dataclasses import replace

from ...io.extras import require
from ...io.jobs.stopping import StopRequest
from ...io.topologies import write_pdb
from .. import inputs
from ..outputs import report, warnings_at_once
from . import system
from .driver import drive
from .folder import RunFolder
from .options import DEFAULT_FOLDER, add_arguments
from .settings import Settings, new_settings, resumed_settings
from .state import Run, SavedRun, describe_machine, new_run, next_run
from .summary import Printer, summary

__all__ = ["add_arguments", "run"]


def run(arguments: argparse.Namespace) -> int:
    for module in ("openmm.app", "safetensors.numpy", "filelock", "tqdm"):
        require(module, "run")
    with warnings_at_once():
        command = _resume if arguments.resume else _begin
        return command(arguments, Printer(arguments.quiet))


def _begin(arguments: argparse.Namespace, say: Printer) -> int:
    folder = RunFolder(arguments.output or DEFAULT_FOLDER)
    if arguments.start_from:
        earlier = RunFolder(arguments.start_from)
        folder.check_free(arguments.overwrite, lambda: [earlier.checkpoint])
        run = _from_earlier(arguments, SavedRun(earlier))
    else:
        if model := next(filter(inputs.is_saved_model, arguments.files), None):
            raise ValueError(
                f"{model}: a run cannot begin with a saved model: give --resume or --start-from"
                " the folder of its run"
            )
        settings = new_settings(arguments)
        _set_up(settings)
        folder.check_free(arguments.overwrite, lambda: inputs.files_read(arguments))
        built, system_options = system.build(arguments, settings.seed, settings.device)
        is_polarizable = system.is_polarizable(built.model)
        may_be_flexible = is_polarizable or system.is_serialized(arguments)
        if may_be_flexible and system.has_free_hydrogens(built.model):
            flexible = new_settings(arguments, is_flexible=True, is_polarizable=is_polarizable)
            settings = replace(flexible, seed=settings.seed)
        run = new_run(built, system_options, settings)
    say(*summary(run))
    with folder.locked(), StopRequest() as stop:
        folder.check_free(arguments.overwrite)  # again, since building a system can take minutes
        folder.clear()
        try:
            run.save_model(folder)
            write_pdb(folder.topology, run.topology, run.frame())
            run.save_checkpoint(folder)
        except OSError:
            folder.clear()  # nothing could resume from these, and they would block the next try
            raise
        return drive(run, folder, stop, say)


def _from_earlier(arguments: argparse.Namespace, saved: SavedRun) -> Run:
    system.check_same_system(arguments, saved.system_options, "--start-from")
    settings = new_settings(arguments, saved.settings)
    _set_up(settings)
    return next_run(saved.restore(replace(saved.settings, device=settings.device)), settings)


def _resume(arguments: argparse.Namespace, say: Printer) -> int:
    # A folder's name may stand where the structure's did.
    if len(arguments.files) == 1 and not arguments.output:
        (named,) = arguments.files
        if named.name == RunFolder(named.parent).checkpoint.name:
            arguments.output, arguments.files = named.parent, []
        elif named.is_dir() or not named.suffix:
            arguments.output, arguments.files = named, []
    folder = RunFolder(arguments.output or DEFAULT_FOLDER)
    folder.check(resume=True, overwrite=arguments.overwrite)
    with folder.locked():
        saved = SavedRun(folder)
        system.check_same_system(arguments, saved.system_options, "--resume")
        settings = resumed_settings(arguments, saved.settings)
        _set_up(settings)
        run = saved.restore(settings)
        step = run.simulation.step_count
        if settings.time < step:
            raise ValueError(
                f"--time is the length of the whole run, which has reached"
                f" {settings.time_text(step)}, got {settings.time_text(settings.time)}"
            )
        if step < settings.time:
            _warn_of_changes(saved.machine, describe_machine(settings))
        done = ", which is the end: a longer --time extends it" * (step == settings.time)
        say(*summary(run), f"resuming   at step {step}, {settings.time_text(step)}{done}")
        with StopRequest() as stop:
            return drive(run, folder, stop, say, has_new_settings=settings != saved.settings)


def _set_up(settings: Settings) -> None:
    if settings.plot:
        require("matplotlib.figure")
    inputs.set_up(settings.device, settings.threads)


def _warn_of_changes(before: dict[str, object], now: dict[str, object]) -> None:
    changes = [
        f"{key} {before.get(key)} to {now[key]}" for key in now if before.get(key) != now[key]
    ]
    if changes:
        report("warning", f"the run goes on, but not bit for bit, with {', '.join(changes)}")
