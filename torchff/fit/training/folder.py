"""The folder that holds a fit's files."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from ...io.jobs.folder import JobFolder


class FitFolder(JobFolder):
    job = "fit"

    def __init__(self, path: Path, dashes: str = "") -> None:
        super().__init__(path, dashes)
        self.forcefield = path / "forcefield.xml"
        self.text = path / "report.md"
        self.numbers = path / "report.json"
        self.plot = path / "report.png"

    def results(self) -> list[Path]:
        return [self.forcefield, self.text, self.numbers, self.plot]

    def check_inputs(self, inputs: Iterable[Path]) -> None:
        """A fit may well start from the force field that an earlier one left here."""
        for path in (each for each in inputs if each.exists()):
            if any(each.exists() and each.samefile(path) for each in self.files()):
                raise ValueError(f"{path}: this is an input of the fit: choose another output")

    def clear_results(self) -> None:
        for each in self.results():
            each.unlink(missing_ok=True)
