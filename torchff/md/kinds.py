"""What a simulation may assume of each term."""

from __future__ import annotations

from ..model import Model
from ..sites import VirtualSites
from ..terms import ModuleTerm, Term
from ..terms.bonded import BondedTerm
from ..terms.custom.base import CustomTerm
from ..terms.mapped import MappedTerm
from ..terms.pairs import PairTerm


def leaves(term: Term, placed: VirtualSites | None, name: str = "") -> dict[str, Term]:
    """The terms of a plain sum, which needs no sites but those that are `placed` already. Those of
    a model among the terms are named as in "model.term"."""
    kind = type(term)
    is_sum = kind.evaluate is Model.evaluate and kind.evaluate_batch is Model.evaluate_batch
    if not (isinstance(term, Model) and is_sum and _has_no_other_sites(term, placed)):
        return {name: term}
    found: dict[str, Term] = {}
    for own, part in term.terms.items():
        assert isinstance(part, Term)
        found |= leaves(part, placed, f"{name}.{own}" if name else own)
    return found


def _has_no_other_sites(model: Model, placed: VirtualSites | None) -> bool:
    own = model.virtual_sites
    return own is None or own is placed or (placed is not None and own._equals(placed))


def is_built_in(term: Term) -> bool:
    """Then it depends on nothing but its own attributes."""
    return type(term).__module__.startswith("torchff.") and not isinstance(term, Model | ModuleTerm)


def is_generic(term: Term) -> bool:
    """Whether PyTorch evaluates its formula. It may read positions, and wait for a GPU."""
    return isinstance(term, CustomTerm)


def takes_wrapped_molecules(term: Term, periodic: bool) -> bool:
    if not is_built_in(term) or is_generic(term):
        return False
    if isinstance(term, PairTerm):
        return not periodic or term.periodic is not False
    return is_bonded(term)


def is_bonded(term: Term) -> bool:
    """Whether it reads only the vectors along each row of its `atoms`."""
    return isinstance(term, BondedTerm) or (isinstance(term, MappedTerm) and term.atoms.size(1) > 1)


def conserves_momentum(term: Term) -> bool:
    return is_built_in(term) and term._conserves_momentum
