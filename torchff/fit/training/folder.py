"""The folder that holds a fit's files."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path


class FitFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.checkpoint = path / "checkpoint.safetensors"
        self.forcefield = path / "forcefield.xml"
        self.text = path / "report.md"
        self.numbers = path / "report.json"
        self.plot = path / "report.png"

    def results(self) -> list[Path]:
        return [self.forcefield, self.text, self.numbers, self.plot]

    def files(self) -> list[Path]:
        return [self.checkpoint, *self.results()]

    def check(self, resume: bool, overwrite: bool, dashes: str = "") -> None:
        """`dashes` turns the names of arguments into those of flags."""
        if resume and overwrite:
            both = f"{dashes}resume continues a fit and {dashes}overwrite replaces it"
            raise ValueError(f"{both}: give one of them")
        nearest = next(each for each in (self.path, *self.path.parents) if each.exists())
        if not nearest.is_dir():
            raise ValueError(f"{nearest}: expected a folder for the fit's files, got a file")
        if resume and not self.checkpoint.is_file():
            raise ValueError(f"there is no fit to continue in {self.path}: no {self.checkpoint}")
        if not (resume or overwrite) and (taken := [f for f in self.files() if f.exists()]):
            go_on = f"{dashes}resume continues that fit, " if self.checkpoint.exists() else ""
            raise ValueError(
                f"{taken[0]} already exists: {go_on}{dashes}overwrite replaces it, and"
                f" {dashes}output names another folder"
            )

    def check_inputs(self, inputs: Iterable[Path]) -> None:
        """A fit may well start from the force field that an earlier one left here."""
        for path in (each for each in inputs if each.exists()):
            if any(each.exists() and each.samefile(path) for each in self.files()):
                raise ValueError(f"{path}: this is an input of the fit: choose another output")

    def clear_results(self) -> None:
        for each in self.results():
            each.unlink(missing_ok=True)
