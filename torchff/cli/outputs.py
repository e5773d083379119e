"""Writes output files whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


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


@contextmanager
def atomic_writer(target: Path, binary: bool = False) -> Iterator[IO[Any]]:
    """A stream whose content replaces `target` only if the block ends without an error."""
    mode, encoding = ("b", None) if binary else ("t", "utf-8")
    if target.exists() and not target.is_file():  # a pipe or a device must not be replaced
        with target.open("w" + mode, encoding=encoding) as stream:
            yield stream
        return
    final = Path(os.path.realpath(target))  # a symbolic link stays one
    draft = final.with_name(f".torchff-{secrets.token_hex(8)}.part")
    try:
        with draft.open("x" + mode, encoding=encoding) as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if final.exists():
            shutil.copymode(final, draft)
        draft.replace(final)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):
            raise OSError(error.errno, error.strerror, str(target)) from error
        raise
    finally:
        draft.unlink(missing_ok=True)
