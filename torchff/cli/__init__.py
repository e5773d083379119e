"""The `torchff` command. Each subcommand is a module with `add_arguments` and `run`."""

from __future__ import annotations

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from . import energy, fit, info, new_term, run
from .outputs import describe_os_error, report

_COMMANDS = {"energy": energy, "run": run, "fit": fit, "new-term": new_term, "info": info}

# As a shell reports a process that these signals ended.
_INTERRUPTED = 130
_BROKEN_PIPE = 141


class _UsageError(Exception):
    pass


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise _UsageError(f"{message} (see {self.prog} --help)")


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command and returns its exit status. Bad input gives one line on stderr."""
    try:
        arguments = _parser().parse_args(argv)
        with warnings.catch_warnings(record=True) as caught:
            status = _COMMANDS[arguments.command].run(arguments)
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


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="torchff", description="Fast, differentiable force fields.")
    subparsers = parser.add_subparsers(dest="command", required=True)
    for name, command in _COMMANDS.items():
        summary = command.__doc__
        command.add_arguments(subparsers.add_parser(name, help=summary, description=summary))
    return parser
