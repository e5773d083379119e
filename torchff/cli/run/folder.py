"""The folder that holds a run's files."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from pathlib import Path

from ...io.jobs.folder import JobFolder
from ...io.trajectory.writer import FORMATS
from ..outputs import check_targets


class RunFolder(JobFolder):
    job = "run"

    def __init__(self, path: Path) -> None:
        super().__init__(path, "--")
        self.model = path / "model.safetensors"
        self.topology = path / "topology.pdb"
        self.log = path / "log.csv"
        self.final = path / "final.pdb"
        self.plot = path / "plot.png"

    def trajectory(self, suffix: str) -> Path:
        return self.path / f"trajectory.{suffix}"

    def results(self) -> list[Path]:
        trajectories = map(self.trajectory, FORMATS)
        return [self.model, self.topology, self.log, *trajectories, self.final, self.plot]

    def check_free(self, overwrite: bool, inputs: Callable[[], Sequence[Path]] = tuple) -> None:
        """`inputs` is called only if the folder exists, since it reads the force field."""
        if self.path.is_dir():
            check_targets(self.files(), inputs())
        self.check(overwrite=overwrite)

    def clear(self) -> None:
        for each in self.files():
            each.unlink(missing_ok=True)
