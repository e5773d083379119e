"""The folder that holds a run's files."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path

from ...io.jobs.folder import locked_folder
from ...io.trajectory.writer import FORMATS
from ..outputs import check_targets


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.safetensors"
        self.model = path / "model.safetensors"
        self.topology = path / "topology.pdb"
        self.log = path / "log.csv"
        self.final = path / "final.pdb"
        self.plot = path / "plot.png"

    def trajectory(self, suffix: str) -> Path:
        return self.path / f"trajectory.{suffix}"

    def files(self) -> list[Path]:
        """The checkpoint comes first, so that it is never left without the others."""
        results = [self.topology, self.log, *map(self.trajectory, FORMATS), self.final, self.plot]
        return [self.checkpoint, self.model, *results]

    def check_free(self, overwrite: bool, inputs: Sequence[Path] = ()) -> None:
        nearest = next(each for each in (self.path, *self.path.parents) if each.exists())
        if not nearest.is_dir():
            raise ValueError(f"{nearest}: expected a folder for the run's files, got a file")
        if nearest != self.path:
            return
        check_targets(self.files(), inputs)
        if not overwrite and (taken := [each for each in self.files() if each.exists()]):
            resume = "--resume continues that run, " if self.checkpoint.exists() else ""
            raise ValueError(
                f"{taken[0]} already exists: {resume}--overwrite replaces it, and --output names"
                " another folder"
            )

    def check_resumable(self) -> None:
        if not self.checkpoint.is_file():
            raise ValueError(f"there is no run to continue in {self.path}: no {self.checkpoint}")

    def clear(self) -> None:
        for each in self.files():
            each.unlink(missing_ok=True)

    def locked(self) -> AbstractContextManager[None]:
        return locked_folder(self.path, "torchff run")
