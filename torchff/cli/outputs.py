"""Checks the names of output files, and prints errors and warnings."""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path


def report(kind: str, message: object) -> None:
    print(f"torchff: {kind}: {' '.join(str(message).split())}", file=sys.stderr)


@contextmanager
def warnings_at_once(shown: bool = True) -> Iterator[None]:
    """For a command whose end, where `main` reports them, may be days away."""

    def show(message: object, *_: object, **__: object) -> None:
        if shown:
            report("warning", message)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield


def describe_os_error(error: OSError) -> str:
    return f"{error.filename}: {error.strerror}" if error.filename else str(error)


def check_targets(targets: Sequence[Path], inputs: Sequence[Path]) -> None:
    """Run before the work, so that a slip in a name costs neither time nor an input."""
    if len(set(map(os.path.realpath, targets))) < len(targets):
        raise ValueError(f"{targets[-1]}: two outputs cannot share one file")
    for target in targets:
        if target.is_dir():
            raise ValueError(f"{target}: expected a name for a file, got a folder")
        if not target.parent.is_dir():
            raise ValueError(f"{target}: there is no folder {target.parent}")
        if target.exists() and any(path.exists() and target.samefile(path) for path in inputs):
            raise ValueError(f"{target}: this is an input, and will not be overwritten")
