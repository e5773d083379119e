"""A structure with force-field XML files."""

from __future__ import annotations

import copy
import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...terms import ScaledPairs
from ..convert import Converted
from ..files import FilePath
from ..frames import Frame
from ..labels import describe_atom, describe_residue
from ..options import Options
from ..source import Source
from ..topologies import water_topology
from .documents import installed_file, read_forcefield
from .extra_particles import add_extra_particles, has_extra_particles, water_model
from .preparation import Preparation, add_hydrogens, remove_residues, solvate
from .recorder import TypeRecorder

_NO_TEMPLATE = re.compile(
    r"No template found for residue (\d+) \((.*?)\)\.\s*(.*?)\s*(For more information.*)?$",
    re.DOTALL,
)


class ForceFieldSource(Source):
    def __init__(
        self,
        topology: Any,
        frame: Frame,
        names: Sequence[FilePath],
        implicit_solvent: str | None = None,
        forcefield: Any = None,  # in place of what the files hold
    ) -> None:
        self.topology, self.frame = topology, frame
        self.names = ", ".join(map(str, names))
        self.forcefield = forcefield or read_forcefield(names)
        kinds = (type(each).__name__ for each in self.forcefield.getGenerators())
        self.is_amoeba = "AmoebaMultipoleGenerator" in kinds
        # The file cannot say that this model was fitted for direct polarization.
        self.is_direct = any(Path(name).name == "iamoeba.xml" for name in names)
        self.has_implicit_solvent = bool(_solvents(self.forcefield))
        if implicit_solvent:
            self.forcefield.loadFile(installed_file(f"implicit/{implicit_solvent}.xml"))
        if len(_solvents(self.forcefield)) > 1:
            given = f" and implicit_solvent {implicit_solvent}" if implicit_solvent else ""
            raise ValueError(f"there must be only one implicit solvent, got {self.names}{given}")
        self.recorder = TypeRecorder(self.forcefield)

    def complete(self, options: Options) -> Options:
        is_open = self.is_direct and not options.polarization
        return replace(options, polarization="direct") if is_open else options

    def prepare(self, preparation: Preparation, seed: int) -> None:
        if names := preparation.remove:
            self.topology, self.frame = remove_residues(self.topology, self.frame, names)
        with self._naming_residues():
            if preparation.add_hydrogens:
                self._add_hydrogens(preparation.ph, seed)
            if preparation.solvate:
                self._add_extra_particles()
                water = water_model(self.forcefield)
                self.topology, self.frame = solvate(
                    self.topology, self.frame, self.forcefield, water, preparation, seed
                )

    def _add_hydrogens(self, ph: float, seed: int) -> None:
        if self.is_amoeba:  # OpenMM would ask it for a kind of cutoff that it lacks
            self.topology, self.frame = add_hydrogens(self.topology, self.frame, None, ph, seed)
            return
        # OpenMM relaxes them with the force field, which implicit solvent would slow a great deal.
        vacuum, solvents = copy.copy(self.forcefield), _solvents(self.forcefield)
        vacuum._forces = [each for each in vacuum._forces if each not in solvents]
        vacuum._scripts = [each for each in vacuum._scripts if each not in solvents]
        try:
            self.topology, self.frame = add_hydrogens(self.topology, self.frame, vacuum, ph, seed)
        except ValueError as error:
            if not self._may_lack_particles(error):
                raise
            self.topology, self.frame = add_hydrogens(self.topology, self.frame, None, ph, seed)

    def _may_lack_particles(self, error: ValueError) -> bool:
        return bool(_NO_TEMPLATE.match(str(error))) and has_extra_particles(self.forcefield)

    def _water_lacks_sites(self) -> bool:
        return (
            has_extra_particles(self.forcefield)
            and any(each.name == "HOH" and len(each) == 3 for each in self.topology.residues())
            and bool(self.forcefield.getUnmatchedResidues(water_topology(1)))
        )

    def _add_extra_particles(self) -> None:
        if has_extra_particles(self.forcefield):
            completed = add_extra_particles(self.topology, self.frame, self.forcefield)
            self.topology, self.frame, self.added = completed

    def create_system(self, **arguments: Any) -> Any:
        arguments.pop("implicitSolvent", None)  # its file is among the others
        is_scripted = any(isinstance(each, str) for each in _solvents(self.forcefield))
        if "implicitSolventKappa" in arguments and not is_scripted:
            raise ValueError(
                f"salt does not apply to the implicit solvent of {self.names}: use"
                " implicit_solvent in its place"
            )
        with self._naming_residues():
            try:
                if not self._water_lacks_sites():  # a failure takes long where there are patches
                    return self.forcefield.createSystem(self.topology, **arguments)
            except ValueError as error:
                if not self._may_lack_particles(error):
                    raise
            self._add_extra_particles()  # only now, since it matches every residue once more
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
                    " water too, such as amber14/tip3p.xml"
                ) from error
            residue, cause = describe_residue(residues[index]), match[3]
            if "extra site" in cause and any(a.element is None for a in residues[index].atoms()):
                cause = (
                    "Its virtual sites are those of another model: name that model's force field,"
                    " or delete them from the file."
                )
            raise ValueError(f"no template for {residue} in {self.names}. {cause}") from error

    def one_four(self) -> ScaledPairs | None:
        return self.recorder.one_four()

    def name_parameters(self, converted: Converted) -> None:
        self.recorder.name_parameters(converted)
        data = self.recorder.data
        sites = {atom.index for atom in data.virtualSites}  # their bonds only give exclusions
        bonds = (bond for bond in data.bonds if sites.isdisjoint((bond.atom1, bond.atom2)))
        if unmatched := [bond for bond in bonds if not bond.length]:
            first, second = data.atoms[unmatched[0].atom1], data.atoms[unmatched[0].atom2]
            warnings.warn(
                f"{self.names}: {len(unmatched)} bonds have no parameters and add no energy, such"
                f" as the one from {describe_atom(first)} to {describe_atom(second)}",
                stacklevel=4,
            )


def _solvents(forcefield: Any) -> list[Any]:
    """The generators and scripts that add implicit solvent."""
    kinds = ("GBSAOBCGenerator", "CustomGBGenerator")
    generators = [each for each in forcefield.getGenerators() if type(each).__name__ in kinds]
    return generators + [script for script in forcefield._scripts if "customgbforces" in script]
