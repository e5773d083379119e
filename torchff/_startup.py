"""Loads the kernels first. If that fails, the command line reports it in one line.

Python imports the package before any of `torchff.cli` runs, so the error cannot be caught there.
"""

from __future__ import annotations

import importlib
import re
import sys
from pathlib import Path


def _check_torch() -> None:
    version = importlib.import_module("torch").__version__
    if [int(number) for number in re.findall(r"\d+", version)[:2]] < [2, 10]:
        raise ImportError(
            f"torchff needs torch 2.10 or later, got {version}: run `pip install --upgrade torch`,"
            " or `conda update pytorch`"
        )


def _is_command_line() -> bool:
    program = sys.argv[0] if sys.argv else ""
    if program == "-m":  # Python is still looking for the module, whose name ends its own options
        return sys.orig_argv[-len(sys.argv)] in ("torchff", "-mtorchff")
    return Path(program).name in ("torchff", "torchff.exe")


if sys.argv[1:] in (["--help"], ["-h"]) and _is_command_line():
    importlib.import_module("torchff.cli").main()  # which exits, without the wait for PyTorch

try:
    _check_torch()
    importlib.import_module("torchff.ops")
except ImportError as error:
    if _is_command_line():
        sys.exit(f"torchff: error: {error}")
    raise
