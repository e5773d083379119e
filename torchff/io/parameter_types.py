"""Records the force-field type that each value of a parameter came from."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import torch

from ..terms import (
    HarmonicAngle,
    HarmonicBond,
    HarmonicTorsion,
    Nonbonded,
    ParameterTypes,
    PeriodicTorsion,
    Term,
)
from ..terms.torsions import RBTorsion
from .convert import Converted


class AtomTypes(NamedTuple):
    """What a topology says of each atom, and of its bonds and torsions."""

    bonded: Sequence[str]
    lennard_jones: Sequence[str]
    charges: Sequence[str]  # a residue and a name, since charges do not belong to types
    bonds: Sequence[Sequence[int]]
    are_impropers: Sequence[bool] = ()  # for each periodic torsion, if any of them is


def name_by_atom_types(converted: Converted, types: AtomTypes) -> None:
    def spelled(atoms: Iterable[int]) -> str:
        return either_way(types.bonded[atom] for atom in atoms)

    for term, forces in terms_and_forces(converted):
        if isinstance(term, HarmonicBond):
            chains = _bond_chains(term.atoms.tolist(), types.bonds)
            tagged = (("Bond" if len(each) == 2 else "Urey-Bradley", each) for each in chains)
            set_types(term, (f"{tag} {spelled(atoms)}" for tag, atoms in tagged))
        elif isinstance(term, HarmonicAngle | HarmonicTorsion):
            tag = "Angle" if isinstance(term, HarmonicAngle) else "Improper"
            set_types(term, (f"{tag} {spelled(row)}" for row in term.atoms.tolist()))
        elif isinstance(term, RBTorsion):
            spellings = map(spelled, term.atoms.tolist())
            set_types(term, (f"Proper {each} power={n}" for each in spellings for n in range(6)))
        elif isinstance(term, PeriodicTorsion):
            flags = types.are_impropers or [False] * len(term.atoms)
            rows = zip(flags, term.atoms.tolist(), term.periodicity.tolist(), strict=True)
            labels = (
                f"{'Improper' if is_improper else 'Proper'} {spelled(atoms)} periodicity={n}"
                for is_improper, atoms, n in rows
            )
            set_types(term, labels)
        elif isinstance(term, Nonbonded):
            if "NonbondedForce" in forces:
                set_types(term, (f"Residue {each}" for each in types.charges), ["charges"])
            if has_atomic_lennard_jones(term):
                labels = (f"Atom {each}" for each in types.lennard_jones)
                set_types(term, labels, ["sigma", "epsilon"])


def terms_and_forces(converted: Converted) -> Iterator[tuple[Any, list[str]]]:
    """Each term, with the classes of the forces that it came from."""
    for name, term in converted.model.terms.items():
        yield term, [route.force.split()[0] for route in converted.routes if route.term == name]


def has_atomic_lennard_jones(term: Nonbonded) -> bool:
    """Not a table, nor the zeros that stand in where another force holds it."""
    return term.atom_types is None and bool(term.epsilon.any())


def _bond_chains(rows: list[list[int]], bonds: Sequence[Sequence[int]]) -> Iterator[list[int]]:
    """A row that is no bond is a Urey-Bradley term, and gets the atom between its ends."""
    neighbors = defaultdict(set)
    for first, second in bonds:
        neighbors[first].add(second)
        neighbors[second].add(first)
    seen = set()
    for first, second in rows:
        # In a ring of three, the bond comes first.
        is_bond = second in neighbors[first] and frozenset((first, second)) not in seen
        seen.add(frozenset((first, second)))
        between = [] if is_bond else sorted(neighbors[first] & neighbors[second])[:1]
        yield [first, *between, second]


def set_types(term: Term, labels: Iterable[str], parameters: Sequence[str] = ()) -> None:
    """Names each value of `parameters`, or of all the term's parameters.

    Rows with one label but different values become "label", "label #2", ..., so that values with
    one name are always equal.
    """
    parameters = parameters or [name for name, _ in term.named_parameters()]
    columns = [term.get_parameter(name).flatten().tolist() for name in parameters]
    known: dict[tuple[Any, ...], int] = {}
    variants: Counter[str] = Counter()
    names: list[str] = []
    index = []
    for row in zip(labels, *columns, strict=True):
        if row not in known:
            known[row], label = len(names), row[0]
            variants[label] += 1
            names.append(label if variants[label] == 1 else f"{label} #{variants[label]}")
        index.append(known[row])
    shape = term.get_parameter(parameters[0]).shape
    types = ParameterTypes(tuple(names), torch.tensor(index, dtype=torch.int64).reshape(shape))
    term.types.update(dict.fromkeys(parameters, types))


def either_way(types: Iterable[str]) -> str:
    """One spelling for a chain of atom types and for its reverse."""
    forward = list(types)
    return " ".join(min(forward, forward[::-1]))
