"""Records the force-field type that each value of a parameter came from."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import torch

from .. import terms
from ..terms import (
    HarmonicAngle,
    HarmonicBond,
    HarmonicTorsion,
    Nonbonded,
    ParameterTypes,
    PeriodicTorsion,
    Term,
)
from ..terms.bonded import BondedTerm
from ..terms.couplings import TorsionCoupling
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
    for term, forces in terms_and_forces(converted):
        name_bonded(term, types)
        if isinstance(term, Nonbonded):
            if "NonbondedForce" in forces:
                set_types(term, (f"Residue {each}" for each in types.charges), ["charges"])
            if has_atomic_lennard_jones(term):
                labels = (f"Atom {each}" for each in types.lennard_jones)
                set_types(term, labels, ["sigma", "epsilon"])


def name_bonded(term: Term, types: AtomTypes) -> None:
    """It leaves any other kind of term as it is."""

    def spelled(atoms: Iterable[int]) -> str:
        return either_way(types.bonded[atom] for atom in atoms)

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
    elif isinstance(term, BondedTerm) and type(term) in _AMOEBA:
        set_types(term, _amoeba_labels(term, types.bonded))


def _amoeba_labels(term: BondedTerm, types: Sequence[str]) -> Iterator[str]:
    tag, columns, spell = _AMOEBA[type(term)]
    periodicities = term.periodicity.tolist() if isinstance(term, TorsionCoupling) else []
    for row, n in zip_longest(term.atoms[:, columns].tolist(), periodicities):
        label = f"{tag} {spell(types[atom] for atom in row)}"
        yield label if n is None else f"{label} periodicity={n}"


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


# A tag, the columns of a row that choose its entry, and their spelling. A coupling that is read
# backwards has its constants in another order, and so another name.
_AMOEBA: dict[type, tuple[str, list[int], Callable[[Iterable[str]], str]]] = {
    terms.AmoebaBond: ("Bond", [0, 1], either_way),
    terms.AmoebaAngle: ("Angle", [0, 1, 2], either_way),
    terms.InPlaneAngle: ("InPlaneAngle", [0, 1, 2], either_way),
    terms.OutOfPlaneBend: ("OutOfPlaneBend", [3, 1], " ".join),
    terms.PiTorsion: ("PiTorsion", [2, 3], either_way),
    terms.StretchBend: ("StretchBend", [0, 1, 2], " ".join),
    terms.StretchTorsion: ("StretchTorsion", [0, 1, 2, 3], " ".join),
    terms.AngleTorsion: ("AngleTorsion", [0, 1, 2, 3], " ".join),
}
