"""Writes files whole or not at all."""

from __future__ import annotations

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any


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
