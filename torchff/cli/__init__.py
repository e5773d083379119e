"""The `torchff` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Collection, Sequence
from importlib import import_module
from types import ModuleType
from typing import Any, NoReturn

from .outputs import describe_os_error, report

# Only the command that is named is imported, so `torchff --help` needs no PyTorch.
_COMMANDS = {
    "energy": "Compute the energy and forces of a structure, or the energies of a trajectory.",
    "run": "Minimise a structure and run molecular dynamics, or continue from a checkpoint.",
    "fit": "Fit a force field's parameters to the data that a TOML file describes.",
    "new-term": "Write an installable package for a term of your own, with its test.",
    "info": "Show the versions, SIMD level, threads, back ends and graphics cards.",
}

# As a shell reports a process that these signals ended.
_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # A later release's new flag could make an abbreviation ambiguous.
        super().__init__(allow_abbrev=False, **options)

    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status. Bad input gives one line on stderr."""
    words = sys.argv[1:] if argv is None else argv
    try:
        arguments = _parser([word for word in words if word in _COMMANDS][:1]).parse_args(words)
        with warnings.catch_warnings(record=True) as caught:
            status = _module(arguments.command).run(arguments)
        sys.stdout.flush()
    except _UsageError as error:
        report("error", error)
        return 2
    except KeyboardInterrupt:
        report("error", "interrupted")
        return _INTERRUPTED
    except BrokenPipeError:
        # Python flushes stdout once more as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _BROKEN_PIPE
    except OSError as error:
        report("error", describe_os_error(error))
        return 1
    except MemoryError:
        report("error", "there is not enough memory for this system")
        return 1
    except (ValueError, RuntimeError, ImportError) as error:
        report("error", error)
        return 1
    for warning in caught:
        report("warning", warning.message)
    return status or 0


def _module(command: str) -> ModuleType:
    return import_module(f".{command.replace('-', '_')}", __name__)


def _parser(wanted: Collection[str] = _COMMANDS) -> argparse.ArgumentParser:
    """It knows the arguments of the `wanted` commands."""
    parser = _Parser(prog="torchff", description="Fast, differentiable force fields.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, summary in _COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if name in wanted:
            _module(name).add_arguments(subparser)
    return parser
