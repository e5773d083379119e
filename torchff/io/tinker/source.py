"""A Tinker xyz file with AMOEBA's parameter files, and perhaps a key file."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from ...units import ANGSTROM
from .. import files
from ..extras import require
from ..options import AMOEBA_VDW_CUTOFF, Options
from ..source import Source
from . import keywords, nonbonded
from .coordinates import read_structure
from .fields import cell_vectors
from .parameters import Parameters, named_files
from .residues import make_topology
from .valence import Valence, torsions_of

_COUNTS = ("getNumBonds", "getNumAngles", "getNumTorsions", "getNumTorsionTorsions")


def companions(path: Path, given: Sequence[Path]) -> tuple[list[Path], Path | None]:
    """The parameter files and the key file of a structure. Given ones replace the others."""
    keys = [each for each in given if files.suffix(each) == ".key"]
    if len(keys) > 1:
        raise ValueError(f"{path}: expected one key file, got {', '.join(map(str, keys))}")
    stem = Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem
    beside = (path.with_name(name) for name in (f"{stem}.key", f"{stem}.KEY", "tinker.key"))
    key = keys[0] if keys else next(filter(Path.is_file, beside), None)
    parameters = [each for each in given if each not in keys]
    return parameters or (named_files(key) if key else []), key


class TinkerSource(Source):
    is_amoeba = True

    def __init__(self, path: Path, given: Sequence[Path]) -> None:
        self.structure = read_structure(path)
        paths, self.key = companions(path, given)
        self.parameters = Parameters(paths, self.key)
        if not self.parameters.types:
            raise ValueError(
                f"{path}: a Tinker structure needs parameters with atom types, such as"
                " amoebabio18.prm, as the forcefield or through a key file, got none"
            )
        self.frame, self.knows_its_box = self.structure.frame, self.key is not None
        with files.blame(f"{path} with {', '.join(map(str, filter(None, [*paths, self.key])))}"):
            self._check_parameters()
            elements = [self.parameters.types[each].atomic_number for each in self.structure.types]
            self.topology = make_topology(self.structure, elements)
            if self.frame.box is None:
                self.frame = self.frame._replace(box=self._key_box())

    def _check_parameters(self) -> None:
        parameters = self.parameters
        if not parameters.entries["multipole"]:
            raise ValueError("of Tinker's force fields torchff reads AMOEBA, but got no multipoles")
        for atom, own in enumerate(self.structure.types):
            if own not in parameters.types:
                name = self.structure.names[atom]
                raise ValueError(f"no atom entry defines the type {own} of atom {atom} ({name})")
        parameters.check_unsupported(set(self.structure.types))
        has_torsions = any(torsions_of(self.structure.neighbors))
        for name in keywords.CHOICES:
            needs_torsions = name.startswith(("vdw", "mpole", "polar")) and any(
                each in name for each in ("-14-", "-15-")
            )
            if name != "opbendtype" and (has_torsions or not needs_torsions):
                parameters.check_choice(name)

    def _key_box(self) -> np.ndarray | None:
        cell = [self._stated(name) for name in keywords.CELL]
        if not (longest := max(edge or 0.0 for edge in cell[:3])):
            return None
        edges = [edge or cell[0] or longest for edge in cell[:3]]
        return cell_vectors(edges + [angle or 90.0 for angle in cell[3:]])

    def _stated(self, name: str, unit: float = 1.0) -> float | None:
        return self.parameters.number(name) * unit if name in self.parameters.settings else None

    def complete(self, options: Options) -> Options:
        settings, polarization = self.parameters.settings, options.polarization
        if not polarization:
            polarization = self.parameters.word("polarization").lower()
            if polarization not in ("mutual", "direct"):
                raise ValueError(
                    f"polarization must be MUTUAL or DIRECT, got {polarization.upper()}"
                    f" ({settings['polarization'].where}): the option polarization replaces it"
                )
        tolerance = self._stated("polar-eps") if polarization == "mutual" else None
        tolerance = options.polarization_tolerance or tolerance
        options = replace(options, polarization=polarization, polarization_tolerance=tolerance)
        self.options = self._with_key(options) if self.key else options
        return self.options

    def _with_key(self, options: Options) -> Options:
        settings = self.parameters.settings
        method = options.nonbonded or ("pme" if "ewald" in settings else None)
        if method is None:
            if self.frame.box is not None:
                raise ValueError(
                    f"{self.key} lacks the keyword ewald, so Tinker would cut the multipoles off,"
                    " which torchff does not: add it, or give the nonbonded method"
                )
            for name in ("cutoff", "vdw-cutoff", "mpole-cutoff"):
                if name in settings:
                    raise ValueError(
                        f"{name} needs a box and ewald ({settings[name].where}): the nonbonded"
                        " method no-cutoff goes without it"
                    )
        if method != "pme":
            return options
        for name in keywords.KEY_CHOICES:
            self.parameters.check_choice(name)
        vdw_cutoff = options.vdw_cutoff or self._stated("vdw-cutoff", ANGSTROM)
        return replace(
            options,
            nonbonded=method,
            cutoff=options.cutoff or self._stated("ewald-cutoff", ANGSTROM),
            vdw_cutoff=vdw_cutoff or AMOEBA_VDW_CUTOFF,
        )

    def create_system(self, **arguments: Any) -> Any:
        system, parameters, types = (
            require("openmm").System(),
            self.parameters,
            self.structure.types,
        )
        for own in types:
            system.addParticle(parameters.types[own].mass)
        if vectors := self.topology.getPeriodicBoxVectors():
            system.setDefaultPeriodicBoxVectors(*vectors)
        valence = Valence(self.structure, parameters, self.topology)
        valence.add_to(system, self.options.constraints, arguments["rigidWater"])
        for index, force in reversed(list(enumerate(system.getForces()))):
            if not any(getattr(force, count, int)() for count in _COUNTS):
                system.removeForce(index)
        has_tail = not self.key or "vdw-correction" in parameters.settings
        arguments["useDispersionCorrection"] = has_tail
        nonbonded.add_vdw(system, parameters, types, self.topology, arguments)
        multipoles = nonbonded.add_multipoles(system, parameters, types, self.topology, arguments)
        if self.key and self.options.nonbonded == "pme" and not self.options.tolerance:
            assert self.frame.box is not None
            nonbonded.set_tinker_pme(multipoles, parameters, self.frame.box)
        return system
