"""The folder that a run or a fit writes to."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import ClassVar

from ..extras import require


class JobFolder(ABC):
    """`dashes` turns the names of arguments into those of flags, in messages."""

    job: ClassVar[str]

    def __init__(self, path: Path, dashes: str = "") -> None:
        self.path, self._dashes = path, dashes
        self.checkpoint = path / "checkpoint.safetensors"

    @abstractmethod
    def results(self) -> list[Path]:
        """All that the job may write, but its checkpoint."""

    def files(self) -> list[Path]:
        """The checkpoint comes first, so that it is never left without the others."""
        return [self.checkpoint, *self.results()]

    def check(self, *, resume: bool = False, overwrite: bool = False) -> None:
        """That the job can go on here, or else that it can begin and lose nothing."""
        job, dashes = self.job, self._dashes
        if resume and overwrite:
            both = f"{dashes}resume continues a {job} and {dashes}overwrite replaces it"
            raise ValueError(f"{both}: give one of them")
        nearest = next(each for each in (self.path, *self.path.parents) if each.exists())
        if not nearest.is_dir():
            raise ValueError(f"{nearest}: expected a folder for the {job}'s files, got a file")
        if resume and not self.checkpoint.is_file():
            raise ValueError(f"there is no {job} to continue in {self.path}: no {self.checkpoint}")
        if not (resume or overwrite) and (taken := [f for f in self.files() if f.exists()]):
            go_on = f"{dashes}resume continues that {job}, " if self.checkpoint.exists() else ""
            raise ValueError(
                f"{taken[0]} already exists: {go_on}{dashes}overwrite replaces it, and"
                f" {dashes}output names another folder"
            )

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Makes the folder, and keeps others out until this block or this process ends."""
        filelock = require("filelock")
        self.path.mkdir(parents=True, exist_ok=True)
        lock = filelock.FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except filelock.Timeout:
            raise ValueError(f"{self.path}: another {self.job} is writing here") from None
        except NotImplementedError:
            pass  # some clusters' file systems have no locks
        try:
            yield
        finally:
            lock.release()
