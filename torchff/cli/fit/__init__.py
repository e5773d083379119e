"""`torchff fit`: its arguments. The fit itself loads only once they are read."""

from __future__ import annotations

import argparse
import os
from pathlib import Path

from .. import flags
from ..outputs import warnings_at_once

__all__ = ["add_arguments", "run"]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="the fit's description, in TOML")
    parser.add_argument(
        "--list-types", action="store_true", help="list what can be trained, and fit nothing"
    )
    add = parser.add_argument_group("output").add_argument
    add("--output", "-o", type=Path, metavar="FOLDER", help="default: the file's, or torchff-fit")
    add("--resume", action="store_true", help="continue the fit that is in the folder")
    add("--overwrite", action="store_true", help="replace the fit that is in the folder")
    add("--no-plot", dest="plot", action="store_false", default=None, help="leave out report.png")
    add("--quiet", "-q", action="store_true", help="print only warnings and errors")
    add = parser.add_argument_group("training", "Each replaces its key in [fit].").add_argument
    add("--optimizer", type=str.lower, choices=("lbfgs", "adam"), help="default: lbfgs")
    add("--steps", type=int, metavar="N", help="of the whole fit (default: 200; Adam: 1000)")
    add("--learning-rate", type=float, metavar="X", help="of Adam (default: 0.02)")
    add("--batch-size", type=int, metavar="N", help="of Adam (default: all the data)")
    add("--validation", type=float, metavar="SHARE", help="that is held out (default: 0.2)")
    add("--seed", type=int, metavar="N", help="of the split and the minibatches (default: 0)")
    flags.add_computation_arguments(parser, precision="double")


def run(arguments: argparse.Namespace) -> int:
    from .command import run_fit  # here, so that --help and a mistyped flag do not wait

    with warnings_at_once(shown=os.environ.get("RANK", "0") == "0"):
        return run_fit(arguments)
