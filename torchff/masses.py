"""Moves mass to hydrogens, whose slower motion then allows a longer time step."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from torch import Tensor

from .model import Model, all_terms
from .terms import AmoebaBond, HarmonicBond, MorseBond, arrays
from .terms.mapped import MappedTerm
from .terms.mapped_forms import FORMS

# In daltons. A model has no elements, and its hydrogens may have been made heavier already.
HEAVIEST_HYDROGEN = 4.5
LIGHTEST_DONOR = 1.0


def repartition_hydrogen_mass(
    model: Model, hydrogen_mass: float = 3.024, *, include_rigid_water: bool = False
) -> Model:
    """A model that shares the terms, and whose hydrogens have `hydrogen_mass`, in daltons.

    Each takes the difference from the heavy atom that it is bonded or constrained to.
    """
    if not isinstance(model, Model):
        raise TypeError(f"model must be a torchff.Model, got {type(model).__name__}")
    if model.masses is None:
        raise ValueError("the model must have masses to repartition, got none")
    if not (hydrogen_mass := arrays.number("hydrogen_mass", hydrogen_mass)) > 0:
        raise ValueError(f"hydrogen_mass must be positive, got {hydrogen_mass}")

    masses = _numpy(model.masses).astype(np.float64)
    pairs, lengths, constrained = _links(model, len(masses))
    hydrogens, donors = _hydrogens_and_donors(masses, pairs, lengths)
    if not include_rigid_water:
        moved = ~_is_rigid_water(len(masses), pairs, constrained, hydrogens, donors)[donors]
        hydrogens, donors = hydrogens[moved], donors[moved]

    result = masses - np.bincount(donors, hydrogen_mass - masses[hydrogens], len(masses))
    result[hydrogens] = hydrogen_mass
    if len(too_light := donors[result[donors] < LIGHTEST_DONOR]):
        atom = too_light[0]
        raise ValueError(
            f"hydrogen_mass must leave each heavy atom at least {LIGHTEST_DONOR:g} dalton, got"
            f" {hydrogen_mass:g}, which takes atom {atom} from {masses[atom]:.4g} to"
            f" {result[atom]:.4g}"
        )
    return model._rebuilt(dict(model.terms), result)


def _numpy(values: Tensor) -> np.ndarray:
    return values.detach().cpu().numpy()


def _link_tables(model: Model) -> Iterator[tuple[Tensor, Tensor, bool]]:
    for term in all_terms(model):
        if isinstance(term, Model):
            yield term.constraint_pairs, term.constraint_lengths, True
        elif isinstance(term, HarmonicBond | MorseBond | AmoebaBond):
            yield term.atoms, term.b0, False
        elif isinstance(term, MappedTerm) and "b0" in (names := FORMS[term.form].parameters):
            yield term._rows(), term._form_parameters()[names.index("b0")], False


def _links(model: Model, count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each bond and constraint in both directions: its atoms, its length, and if it is rigid."""
    tables = list(_link_tables(model))
    pairs = np.concatenate([_numpy(atoms) for atoms, _, _ in tables])
    lengths = np.concatenate([_numpy(lengths) for _, lengths, _ in tables])
    constrained = np.concatenate([np.full(len(atoms), rigid) for atoms, _, rigid in tables])
    if len(pairs) and pairs.max() >= count:
        raise ValueError(f"bonds must be among the model's {count} atoms, got atom {pairs.max()}")
    # A spring of no length is a restraint, and a virtual site has no mass to give.
    real = np.tile((lengths > 0) & _numpy(model._has_own_position())[pairs].all(1), 2)
    both = np.concatenate([pairs, pairs[:, ::-1]])
    return both[real], np.tile(lengths, 2)[real], np.tile(constrained, 2)[real]


def _hydrogens_and_donors(
    masses: np.ndarray, pairs: np.ndarray, lengths: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    light = (masses > 0) & (masses <= HEAVIEST_HYDROGEN)
    # The shortest link is the bond. Urey-Bradley terms and constrained angles add longer ones.
    by_length = pairs[np.argsort(lengths, kind="stable")]
    by_length = by_length[light[by_length[:, 0]]]
    atoms, first = np.unique(by_length[:, 0], return_index=True)
    partners = by_length[first, 1]
    if len(loose := np.setdiff1d(np.flatnonzero(light & (masses < 4)), atoms)):  # not helium
        raise ValueError(
            "the model must have bonds or constraints to its hydrogens, got none for atom"
            f" {loose[0]}: nothing says which atom its mass should come from"
        )
    # An earlier repartition can leave a methyl carbon lighter than its hydrogens.
    heavy = ~light | (np.bincount(partners, minlength=len(masses)) > 1)
    chosen = ~heavy[atoms] & heavy[partners]
    return atoms[chosen], partners[chosen]


def _is_rigid_water(
    count: int,
    pairs: np.ndarray,
    constrained: np.ndarray,
    hydrogens: np.ndarray,
    donors: np.ndarray,
) -> np.ndarray:
    """For each atom: whether its only partners are two hydrogens, constrained to each other."""
    donor_of = np.full(count, -1)
    donor_of[hydrogens] = donors
    first, second = donor_of[pairs[constrained]].T
    closes_triangle = np.isin(np.arange(count), first[first == second])
    partners = np.bincount(np.unique(pairs, axis=0)[:, 0], minlength=count)
    return closes_triangle & (partners == 2)
