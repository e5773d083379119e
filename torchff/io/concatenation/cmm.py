"""The arrays of joined CMM water, whose molecules all share one set of parameters."""

from __future__ import annotations

import torch
from torch import Tensor

from ...terms import Term
from ..saving.kinds import Kind


def join_cmm_water(kind: Kind, terms: dict[int, Term], systems: int) -> dict[str, Tensor]:
    if lacking := [i for i in range(systems) if i not in terms]:
        raise ValueError(
            f"a CMMWater must be in every model or in none, got none in model {lacking[0]}"
        )
    joined = {name: terms[0].get_parameter(name).detach().cpu() for name in kind.parameters}
    for i, term in terms.items():
        for name, values in joined.items():
            if not torch.equal(term.get_parameter(name).cpu(), values):
                raise ValueError(f"{name} must be the same in every model, got others in model {i}")
    return joined
