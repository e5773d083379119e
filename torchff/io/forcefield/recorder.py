"""Names the force-field entry behind each parameter of a model that was built from XML files."""

from __future__ import annotations

import copy
from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...terms import Nonbonded, ScaledPairs
from ...terms.bonded import BondedTerm
from ..convert import Converted
from ..extras import require
from ..parameter_types import (
    AtomTypes,
    either_way,
    has_atomic_lennard_jones,
    name_bonded,
    set_types,
    terms_and_forces,
)
from ..tables import table


class TypeRecorder:
    """A generator that adds no force, and keeps the types and templates that OpenMM matched.

    To learn which entry OpenMM chose for each bonded row, it runs a copy of OpenMM's own generator
    in which each force constant is the number of its entry. So the rules for wildcards and for the
    order of impropers are not repeated here.
    """

    def __init__(self, forcefield: Any) -> None:
        self.forcefield = forcefield
        self.generators = {type(each).__name__: each for each in forcefield.getGenerators()}
        # An entry that names a class holds that class's own set of types.
        self.classes = {id(types): name for name, types in forcefield._atomClasses.items()}
        forcefield.registerGenerator(self)

    def createForce(self, system: Any, data: Any, method: Any, cutoff: Any, args: Any) -> None:
        self.system, self.data, self.args = system, data, args

    def one_four(self) -> ScaledPairs | None:
        generator, data = self.generators.get("NonbondedGenerator"), self.data
        if generator is None:
            return None
        # In a ring, the ends of a torsion may also be the ends of an angle or a bond.
        closer = [(bond.atom1, bond.atom2) for bond in data.bonds] + data.angles
        pairs = _ends(data.propers) - _ends(closer)
        if data.virtualSites:
            pairs = self._one_four_with_sites()
        return ScaledPairs(list(pairs), generator.coulomb14scale, generator.lj14scale)

    def _one_four_with_sites(self) -> set[tuple[int, int]]:
        """A site is in no torsion, but shares the 1-4 pairs of its parent."""
        bonds = require("openmm.app.forcefield")._findBondsForExclusions(self.data, self.system)
        force = require("openmm").NonbondedForce()
        for _ in self.data.atoms:
            force.addParticle(1, 1, 0)
        force.createExceptionsFromBonds(bonds, 1, 1)
        rows = table(force, "getExceptionParameters", force.getNumExceptions(), 5)
        return _ends(rows[rows[:, 2] != 0, :2].astype(np.int64).tolist())

    def name_parameters(self, converted: Converted) -> None:
        finders = {
            "HarmonicBondForce": self._bonds,
            "HarmonicAngleForce": self._angles,
            "PeriodicTorsionForce": self._torsions,
        }
        for term, forces in terms_and_forces(converted):
            if isinstance(term, BondedTerm) and self._is_amoebas(forces[0]):
                name_bonded(term, self._atom_classes())
            elif isinstance(term, BondedTerm) and forces[0] in finders:
                # Generators use the first force of their class. A script may add another.
                self._name_rows(term, finders[forces[0]]())
                finders[forces[0]] = lambda: iter(())
            elif "NonbondedForce" in forces and "NonbondedGenerator" in self.generators:
                self._name_atoms(term, has_own_lennard_jones=len(forces) == 1)

    def _is_amoebas(self, force: str) -> bool:
        """Its generators fill classes of force that have generators of their own elsewhere."""
        own = force.removesuffix("Force") + "Generator"
        return "AmoebaBondGenerator" in self.generators and own not in self.generators

    def _atom_classes(self) -> AtomTypes:
        known = self.forcefield._atomTypes
        classes = [f"class={known[self.data.atomType[atom]].atomClass}" for atom in self.data.atoms]
        return AtomTypes(classes, (), (), [(bond.atom1, bond.atom2) for bond in self.data.bonds])

    def _name_rows(self, term: BondedTerm, found: Iterator[tuple[list[int], str]]) -> None:
        entries: dict[tuple[int, ...], deque[str]] = defaultdict(deque)
        for atoms, entry in found:
            entries[tuple(atoms)].append(entry)
        types = [self.data.atomType[atom] for atom in self.data.atoms]

        def label(atoms: list[int]) -> str:
            if waiting := entries.get(tuple(atoms)):
                return waiting.popleft()
            # A script or another kind of entry added this row.
            return "Other " + either_way(f"type={types[atom]}" for atom in atoms)

        set_types(term, map(label, term.atoms.tolist()))

    def _bonds(self) -> Iterator[tuple[list[int], str]]:
        if generator := copy.copy(self.generators.get("HarmonicBondGenerator")):
            generator.k = _numbered(generator.k, first=1)
            force = self._rerun(generator)
            rows = table(force, "getBondParameters", force.getNumBonds(), 4)
            sides = zip(generator.types1, generator.types2, strict=True)
            yield from _look_up(rows, 2, [self._entry("Bond", *types) for types in sides])

    def _angles(self) -> Iterator[tuple[list[int], str]]:
        if generator := copy.copy(self.generators.get("HarmonicAngleGenerator")):
            generator.k = _numbered(generator.k, first=1)
            force = self._rerun(generator)
            rows = table(force, "getAngleParameters", force.getNumAngles(), 5)
            sides = zip(generator.types1, generator.types2, generator.types3, strict=True)
            yield from _look_up(rows, 3, [self._entry("Angle", *types) for types in sides])

    def _torsions(self) -> Iterator[tuple[list[int], str]]:
        if generator := copy.copy(self.generators.get("PeriodicTorsionGenerator")):
            generator.proper = [copy.copy(torsion) for torsion in generator.proper]
            generator.improper = [copy.copy(torsion) for torsion in generator.improper]
            entries: list[str] = []
            for tag, torsions in (("Proper", generator.proper), ("Improper", generator.improper)):
                for each in torsions:
                    each.k = _numbered(each.k, first=len(entries) + 1)
                    entry = self._entry(tag, each.types1, each.types2, each.types3, each.types4)
                    entries += [f"{entry} term={term + 1}" for term in range(len(each.k))]
            force = self._rerun(generator)
            rows = table(force, "getTorsionParameters", force.getNumTorsions(), 7)
            yield from _look_up(rows, 4, entries)

    def _rerun(self, generator: Any) -> Any:
        scratch = require("openmm").System()
        generator.createForce(scratch, self.data, None, None, self.args)
        if hasattr(generator, "postprocessSystem"):
            generator.postprocessSystem(scratch, self.data, self.args)
        return copy.copy(scratch.getForce(0))  # the system owns the original

    def _entry(self, tag: str, *sides: Any) -> str:
        def spell(types: Any) -> str:
            name = self.classes.get(id(types))
            return f"type={types[0]}" if name is None else f"class={name}" if name else "*"

        return " ".join([tag, *map(spell, sides)])

    def _name_atoms(self, term: Nonbonded, has_own_lennard_jones: bool) -> None:
        entries, data = self.generators["NonbondedGenerator"].params, self.data
        template_atoms = dict(self._template_atoms())

        def label(atom: Any, attribute: str) -> str:
            atom_type = data.atomType[atom]
            if attribute not in entries.paramsForType[atom_type]:
                unlisted = f"Other {atom.residue.name} {atom.name}"
                return template_atoms.get(id(data.atomParameters[atom]), unlisted)
            written = entries.extraParamsForType[atom_type]
            key = "class" if "class" in written else "type"
            return f"Atom {key}={written[key]}" if written[key] else "Atom *"

        named = ["sigma", "epsilon"] * (has_own_lennard_jones and term.atom_types is None)
        if "LennardJonesGenerator" in self.generators:  # it holds the values, and this one zeros
            named = named if has_atomic_lennard_jones(term) else []
        for parameter in ("charges", *named):
            labels = (label(atom, parameter.removesuffix("s")) for atom in data.atoms)
            set_types(term, labels, [parameter])

    def _template_atoms(self) -> Iterator[tuple[int, str]]:
        """A matched atom shares its dict of parameters with the template or patch that set them."""
        for template in self.forcefield._templates.values():
            for atom in template.atoms:
                yield id(atom.parameters), f"Residue {template.name} {atom.name}"
        for patch in self.forcefield._patches.values():
            for atoms in (*patch.addedAtoms, *patch.changedAtoms):
                for atom in atoms:
                    yield id(atom.parameters), f"Patch {patch.name} {atom.name}"


def _ends(chains: list[tuple[int, ...]]) -> set[tuple[int, int]]:
    return {(min(chain[0], chain[-1]), max(chain[0], chain[-1])) for chain in chains}


def _numbered(constants: list[float], first: int) -> list[int]:
    """A zero stays, since OpenMM adds no row for it."""
    return [number if k else 0 for number, k in enumerate(constants, first)]


def _look_up(rows: np.ndarray, atoms: int, entries: list[str]) -> Iterator[tuple[list[int], str]]:
    for row in rows.astype(np.int64).tolist():
        yield row[:atoms], entries[row[-1] - 1]
