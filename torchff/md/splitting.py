"""Which terms of a model take an integrator's inner steps."""

from __future__ import annotations

from collections.abc import Mapping

from ..terms import Term
from ..terms.custom.listed import CustomListed
from .integrators import Integrator
from .kinds import is_bonded


def fast_names(terms: Mapping[str, Term], integrator: Integrator) -> list[str]:
    """Among `terms`, which `kinds.leaves` gives. The name of an inner model means all its terms."""
    if integrator.inner_steps == 1:
        return []
    chosen, known = integrator.fast_terms, ", ".join(terms) or "none"
    if chosen is None:
        if found := [name for name, term in terms.items() if is_fast_by_default(term)]:
            return found
        raise ValueError(
            "inner steps need fast terms, and the model has no bonded ones: name some of its terms"
            f" ({known})"
        )
    for each in chosen:
        if not any(_is_within(name, each) for name in terms):
            raise ValueError(f"fast terms must be among the model's ({known}), got {each!r}")
    return [name for name in terms if any(_is_within(name, each) for each in chosen)]


def is_fast_by_default(term: Term) -> bool:
    return is_bonded(term) or (isinstance(term, CustomListed) and term.atoms.size(1) > 1)


def _is_within(name: str, chosen: str) -> bool:
    return f"{name}.".startswith(f"{chosen}.")
