"""Keeps two jobs from writing to one folder."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..extras import require


@contextmanager
def locked_folder(path: Path, job: str) -> Iterator[None]:
    """Makes the folder, and keeps others out. The lock ends with this process, however it ends."""
    filelock = require("filelock")
    path.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(path / ".lock")
    try:
        lock.acquire(timeout=0)
    except filelock.Timeout:
        raise ValueError(f"{path}: another {job} is writing here") from None
    except NotImplementedError:
        pass  # some clusters' file systems have no locks
    try:
        yield
    finally:
        lock.release()
