"""Carries out `torchff fit`, alone or as one of torchrun's processes."""

from __future__ import annotations

import argparse
import os
import signal
from pathlib import Path
from typing import Any

import torch

from ...fit import fit
from ...fit.training.distributed import Team
from ...fit.training.folder import FitFolder
from ...fit.training.result import markdown
from ...fit.training.settings import applies
from .. import flags, inputs
from ..outputs import report
from .description import Description

_DEFAULT_FOLDER = Path("torchff-fit")
_FLAGS = ("optimizer", "steps", "learning_rate", "batch_size", "validation", "seed", "plot")


def run_fit(arguments: argparse.Namespace) -> int:
    team = Team()
    with team.together():
        device = arguments.device
        if device == torch.device("cuda") and team.size > 1:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        inputs.set_up(device, arguments.threads)
        description = Description(arguments.file)
        dtype = inputs.choose_dtype(arguments.precision, device)
        if arguments.list_types:
            rows = [[*texts, f"{value:.6g}"] for *texts, value in description.trainable()]
            if team.writes:
                print(markdown([["parameter", "type", "unit", "value"], *rows], numeric=1))
            return 0
        options = _options(description.options, arguments)
        folder = FitFolder(arguments.output or description.output or _DEFAULT_FOLDER, "--")
        if team.writes:  # before the data, which may take minutes to read
            folder.check(resume=arguments.resume, overwrite=arguments.overwrite)
        parameters, targets = description.build(dtype, device)
    speaks = team.writes and not arguments.quiet
    try:
        result = fit(
            parameters,
            targets,
            output=folder.path,
            resume=arguments.resume,
            overwrite=arguments.overwrite,
            progress=speaks,
            **options,
        )
    except (KeyboardInterrupt, SystemExit) as stop:
        cause = signal.SIGINT if isinstance(stop, KeyboardInterrupt) else signal.SIGTERM
        if team.writes:
            go_on = f": --resume continues from {folder.checkpoint}" * folder.checkpoint.exists()
            report("stopped", f"{cause.name}{go_on}")
        return 128 + cause
    if speaks:
        print(f"{result}\n\nforce field  {folder.forcefield}\nreport       {folder.text}")
    return 0


def _options(from_file: dict[str, Any], arguments: argparse.Namespace) -> dict[str, Any]:
    """`--optimizer` sets aside those of the file's options that belong to the other one."""
    if arguments.optimizer:
        from_file = {key: x for key, x in from_file.items() if applies(key, arguments.optimizer)}
    return from_file | flags.given(arguments, _FLAGS)
