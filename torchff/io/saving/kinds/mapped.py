"""The kinds of term whose parameters follow from others."""

from __future__ import annotations

from typing import Any

from ....terms import Term
from ....terms.mapped import MappedTerm
from ..values import FLAG, NUMBER, TEXT, list_of, optional, row_of
from .base import Kind

_OPTIONS = {
    "form": TEXT,
    "expressions": list_of(list_of(row_of(TEXT, TEXT))),
    "constants": list_of(NUMBER),
    "periodic": optional(FLAG),
}


def _read(term: Any) -> dict[str, Any]:
    pairs = [list(each.items()) for each in term.expressions]
    return {name: getattr(term, name) for name in _OPTIONS} | {"expressions": pairs}


def _build(expressions: list[list[tuple[str, str]]], **given: Any) -> Term:
    return MappedTerm(expressions=[dict(each) for each in expressions], **given)


KINDS = {
    "MappedTerm": Kind(
        MappedTerm,
        _build,
        _read,
        _OPTIONS,
        indices=("atoms", "periodicity"),
        optional=("periodicity",),
        has_globals=True,
        named=("per_item",),
        derived=("formulas",),
    )
}
