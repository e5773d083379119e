"""Joins terms that one pass over the pairs can serve."""

from __future__ import annotations

from ...terms import Term


def fuse(terms: dict[str, Term]) -> tuple[dict[str, Term], dict[str, str]]:
    """The new terms, and for each name that is gone, that of the term which took it in."""
    return terms, {}
