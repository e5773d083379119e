"""What a simulation may assume of each term."""

from __future__ import annotations

from collections.abc import Iterator

from ..model import Model
from ..sites import VirtualSites
from ..terms import ModuleTerm, PositionRestraints, Term
from ..terms.bonded import BondedTerm
from ..terms.custom.base import CustomTerm
from ..terms.mapped import MappedTerm
from ..terms.pairs import PairTerm


def leaves(term: Term, placed: VirtualSites | None) -> Iterator[Term]:
    """The terms of a plain sum, which needs no sites but those that are `placed` already."""
    kind = type(term)
    is_sum = kind.evaluate is Model.evaluate and kind.evaluate_batch is Model.evaluate_batch
    if isinstance(term, Model) and is_sum and _has_no_other_sites(term, placed):
        for part in term.terms.values():
            assert isinstance(part, Term)
            yield from leaves(part, placed)
    else:
        yield term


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


def is_plain_sum(term: Term) -> bool:
    """Of operators' results, so that their calls can be recorded."""
    return getattr(term, "_plain_sum", True)


def conserves_momentum(term: Term) -> bool:
    declared = getattr(term, "_conserves_momentum", not isinstance(term, PositionRestraints))
    return is_built_in(term) and declared
