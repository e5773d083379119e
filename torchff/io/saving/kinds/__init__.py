"""The kinds of term that a file can hold, and what it holds of each.

The names here are the file format. They stay, even if a class or an attribute is renamed.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from torch import nn

from .... import terms
from ....model import Model
from ....terms import Term
from . import bonded, cmm, custom, mapped, model, pairs, polarizable, solvent
from .base import Kind

KINDS = model.KINDS | bonded.KINDS | pairs.KINDS | solvent.KINDS | custom.KINDS | mapped.KINDS
KINDS |= polarizable.KINDS | cmm.KINDS

_KIND_NAMES = {kind.cls: name for name, kind in KINDS.items()}


def kind_name(term: Term) -> str:
    """Refuses a term that its kind does not describe in full."""
    if isinstance(term, terms.ModuleTerm):
        raise ValueError(
            f"the module {term._class_name} is not a built-in term: leave it out, and add it to the"
            " result with `with_terms`"
        )
    if type(term).__module__.startswith("torchff.extend."):
        raise ValueError(
            f"{term._class_name} is compiled from a header, and a model file holds no code: leave"
            " it out, keep its state_dict, and add it to the result with `with_terms`"
        )
    if type(term) not in _KIND_NAMES:
        raise ValueError(f"{type(term).__name__} is not a built-in term")
    name = _KIND_NAMES[type(term)]
    _check_members(term, KINDS[name])
    return name


def _check_members(term: Term, kind: Kind) -> None:
    """What was added to a built-in term would otherwise be lost in silence."""
    members = term._parameters.keys() | term._buffers.keys() | term._modules.keys()
    known = {*kind.arrays, *kind.collections, *kind.derived}
    known |= {"terms"} if isinstance(term, Model) else set()
    if extra := sorted(members - known):
        raise ValueError(f"{extra[0]} is no part of a built-in {type(term).__name__}")
    for name in kind.parameters:
        value = getattr(term, name, None)
        if not isinstance(value, nn.Parameter) and not (value is None and name in kind.optional):
            raise ValueError(f"{name} must be an nn.Parameter")


@contextmanager
def within(name: str) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"term {name!r}: {error}") from None
