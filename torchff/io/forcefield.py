"""A structure with force-field XML files."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from ..model import Model
from ..terms import ScaledPairs
from .files import FilePath
from .forcefield_files import read_forcefield
from .forcefield_types import TypeRecorder
from .labels import describe_atom, describe_residue
from .preparation import Preparation, add_atoms, remove_residues
from .source import Frame, Source

_NO_TEMPLATE = re.compile(
    r"No template found for residue (\d+) \((.*?)\)\.\s*(.*?)\s*(For more information.*)?$",
    re.DOTALL,
)


class ForceFieldSource(Source):
    def __init__(self, topology: Any, frame: Frame, names: Sequence[FilePath]) -> None:
        self.topology, self.frame = topology, frame
        self.names = ", ".join(map(str, names))
        self.forcefield = read_forcefield(names)
        self.recorder = TypeRecorder(self.forcefield)

    def prepare(self, preparation: Preparation, seed: int) -> None:
        if names := preparation.remove:
            self.topology, self.frame = remove_residues(self.topology, self.frame, names)
        if preparation.add_hydrogens or preparation.solvate:
            with self._naming_residues():
                self.topology, self.frame = add_atoms(
                    self.topology, self.frame, self.forcefield, preparation, seed
                )

    def create_system(self, **arguments: Any) -> Any:
        with self._naming_residues():
            return self.forcefield.createSystem(self.topology, **arguments)

    @contextmanager
    def _naming_residues(self) -> Iterator[None]:
        try:
            yield
        except ValueError as error:
            if not (match := _NO_TEMPLATE.match(str(error))):
                raise
            # OpenMM counts residues from zero, which is not how the file numbers them.
            residues, index = list(self.topology.residues()), int(match[1])
            if index >= len(residues):
                raise ValueError(
                    f"the added {match[2]} has no template in {self.names}: name a force field for"
                    " three-site water too, such as amber14/tip3p.xml"
                ) from error
            residue = describe_residue(residues[index])
            raise ValueError(f"no template for {residue} in {self.names}. {match[3]}") from error

    def one_four(self) -> ScaledPairs | None:
        return self.recorder.one_four()

    def name_parameters(self, model: Model) -> None:
        self.recorder.name_parameters(model)
        data = self.recorder.data
        if unmatched := [bond for bond in data.bonds if not bond.length]:
            first, second = data.atoms[unmatched[0].atom1], data.atoms[unmatched[0].atom2]
            warnings.warn(
                f"{self.names}: {len(unmatched)} bonds have no parameters and add no energy, such"
                f" as the one from {describe_atom(first)} to {describe_atom(second)}",
                stacklevel=4,
            )
