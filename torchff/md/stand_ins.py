"""The copies of built-in terms whose operator calls the steps repeat."""

from __future__ import annotations

import copy

from torch import Tensor

from ..terms import PME, Term
from ..terms.pairs import DEFAULT_SKIN, PairTerm

# The CPU prunes a list as it goes, so over many steps a skin wider than the default pays.
_CPU_SKIN = 0.22


def fixed_meshes(term: Term, box: Tensor | None) -> dict[str, PME]:
    """Attributes for meshes that do not follow the box: both sides of a barostat's trial need the
    same. They compare equal for as long as the meshes stay."""
    if box is None:
        return {}
    fitted = {name: each.for_box(box) for name, each in vars(term).items() if isinstance(each, PME)}
    return {name: PME(each.alpha, each.mesh, each.order) for name, each in fitted.items()}


def stand_in_for(term: Term, meshes: dict[str, PME], coords: Tensor) -> Term:
    """A copy that shares the term's tensors, with the meshes and the skin that steps use."""
    stand_in = copy.copy(term)
    vars(stand_in).update(meshes)
    if (
        isinstance(stand_in, PairTerm)
        and coords.is_cpu
        and stand_in.skin == DEFAULT_SKIN * stand_in.cutoff
    ):
        stand_in.skin = _CPU_SKIN * stand_in.cutoff
    return stand_in
