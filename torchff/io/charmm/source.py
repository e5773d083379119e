"""A CHARMM psf with its parameter files and coordinates."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...terms import ScaledPairs
from .. import files
from ..convert import Converted
from ..coordinates import read_coordinates
from ..labels import describe_atom
from ..listings import check_order
from ..parameter_types import AtomTypes, name_by_atom_types
from ..source import Source
from ..tables import exception_table
from .parameters import Parameters
from .psf import read_psf

_WITH_ONE_FOUR = 5  # of NBXMOD


class CharmmSource(Source):
    knows_its_box = False

    def __init__(
        self, path: Path, parameters: Sequence[Path], coordinates: Path, file_format: str
    ) -> None:
        self.psf, names, bonds, self.exclusions = read_psf(path)
        self.parameters = Parameters(parameters)
        with files.blame(f"{path} with {', '.join(map(str, parameters))}"):
            self._check_atom_types()
            self.psf.loadParameters(self.parameters.set)
            self.topology = self.psf.topology
            self.atoms = list(self.topology.atoms())
            self.types = [atom.type.name for atom in self.psf.atom_list]
            for atom, own in zip(self.atoms, self.psf.atom_list, strict=True):
                if not (own.type.atomic_number and own.mass):
                    atom.element = None  # OpenMM gives it that of the atom before
            self._check_entries()
            self._check_lone_pairs()
            self._check_bonds(bonds.tolist())
        self.frame, labels = read_coordinates(coordinates, file_format, path, len(names))
        check_order(coordinates, labels, path, names)

    def _check_atom_types(self) -> None:
        known = self.parameters.set.atom_types_str
        for kind in dict.fromkeys(atom.attype for atom in self.psf.atom_list):
            names = self.parameters.names_by_number[kind] if isinstance(kind, int) else {kind}
            if len(names) > 1:
                raise ValueError(
                    f"the atom type {kind} may be {' or '.join(sorted(names))}: give only the"
                    " files that the psf was made with, or a psf with named (XPLOR) types"
                )
            if not names & known.keys():
                raise ValueError(
                    f"no MASS record defines the atom type {kind}: a topology or stream file may"
                    " be missing"
                )
            if known[name := next(iter(names))].epsilon is None:
                raise ValueError(f"the atom type {name} has no NONBONDED entry")

    def _check_entries(self) -> None:
        psf, check, known = self.psf, self.parameters.check_used, self.parameters.set
        torsions = {id(each.dihedral_type) for each in psf.dihedral_parameter_list}
        check("DIHEDRALS", known.dihedral_types, torsions)
        check("IMPROPER", known.improper_types, {id(i.improper_type) for i in psf.improper_list})
        check("NONBONDED", known.atom_types_str, {id(atom.type) for atom in psf.atom_list})

    def _check_lone_pairs(self) -> None:
        sites = {row[0] for row in self.psf.lonepair_list}
        for atom in self.psf.atom_list:
            if not atom.mass and atom.idx not in sites:
                raise ValueError(
                    f"{self._describe(atom.idx)} has no mass, and the section !NUMLP does not"
                    " place it: the psf may be truncated"
                )
        for site, _, _, third, distance, scale, _ in self.psf.lonepair_list:
            if scale if third < 0 else not distance:
                raise ValueError(
                    f"{self._describe(site)} is a lone pair with a scale or without a distance,"
                    " which torchff does not read"
                )

    def _check_bonds(self, listed: list[list[int]]) -> None:
        """OpenMM drops bonds by the names of their atoms, expecting lone pairs or rigid water."""
        kept = {frozenset((bond.atom1.idx, bond.atom2.idx)) for bond in self.psf.bond_list}
        sites = {row[0] for row in self.psf.lonepair_list}
        for pair in listed:
            if frozenset(pair) not in kept and sites.isdisjoint(pair):
                entry = self.parameters.set.bond_types.get(
                    tuple(sorted(self.types[i] for i in pair))
                )
                is_in_water = all(self.atoms[i].name.startswith("H") for i in pair)
                if not is_in_water or (entry and entry.k):
                    raise ValueError(
                        f"OpenMM would drop the bond from {self._describe(pair[0])} to"
                        f" {self._describe(pair[1])} because of their names: rename them"
                    )
        for cmap in self.psf.cmap_list:  # its last number may be the file's last, and cut short
            last = [cmap.atom4, cmap.atom5] if cmap.consecutive else [cmap.atom7, cmap.atom8]
            if frozenset(atom.idx for atom in last) not in kept:
                raise ValueError(
                    f"a cross-term ends at {self._describe(last[1].idx)}, which is not bonded to"
                    " the atom before it: the psf may be truncated"
                )

    def _describe(self, index: int) -> str:
        return describe_atom(self.atoms[index])

    def create_system(self, **arguments: Any) -> Any:
        self.psf.box_vectors = self.topology.getPeriodicBoxVectors()
        system = self.psf.createSystem(
            self.parameters.set, flexibleConstraints=False, sasaMethod="ACE", **arguments
        )
        if self.exclusions:
            rows = exception_table(system).tolist()
            excluded = {frozenset(row[:2]) for row in rows if not (row[2] or row[4])}
            for first, second in self.exclusions:
                if frozenset((first, second)) not in excluded:
                    raise ValueError(
                        f"the section !NNB excludes atom {second} from atom {first}, though no"
                        " bonds do: torchff does not read explicit exclusions"
                    )
        return system

    def one_four(self) -> ScaledPairs | None:
        if abs(self.parameters.set.nbxmod) != _WITH_ONE_FOUR:
            return None
        return ScaledPairs(self.psf.pair_14_list, self.parameters.set.e14fac, 1.0)

    def name_parameters(self, converted: Converted) -> None:
        bonds = [(bond.atom1.idx, bond.atom2.idx) for bond in self.psf.bond_list]
        charges = [f"{atom.residue.name} {atom.name}" for atom in self.atoms]
        name_by_atom_types(converted, AtomTypes(self.types, self.types, charges, bonds))
