"""What a model needs inside another program."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ..md.kinds import is_bonded
from ..sites import VirtualSites
from ..terms import Nonbonded, Term
from ..terms.arrays import first_real
from ..terms.custom.centroid import CustomCentroidBond
from ..terms.custom.listed import CustomExternal, CustomListed


def for_wrapped_atoms(model: Term) -> Term:
    """A copy that shares the parameters, and whose bonds and sites take the nearest image.

    A host may wrap atoms one by one, since it does not know the molecules.
    """
    if not isinstance(model, Term):
        raise TypeError(f"model must be a torchff.Model or Term, got {type(model).__name__}")
    hosted = copy.deepcopy(model, {id(each): each for each in model.parameters()})
    for term in hosted.modules():
        if isinstance(term, Term) and term.periodic is False and _joins_atoms(term):
            term.periodic = None
        if isinstance(term, Nonbonded) and term.periodic is not False:
            term.periodic_exceptions = True
        if isinstance(term, VirtualSites):
            term.periodic = True
    return hosted


def _joins_atoms(term: Term) -> bool:
    """A centroid needs its group whole in any case."""
    if isinstance(term, CustomListed):
        return not isinstance(term, CustomExternal | CustomCentroidBond)
    return is_bonded(term)


def sample(model: Term) -> Tensor:
    """A tensor with the dtype and device that the model takes."""
    return first_real(model, torch.empty(0, dtype=torch.float64))


def as_input(model: Term, values: Any) -> Tensor:
    like = sample(model)
    return torch.tensor(np.asarray(values), dtype=like.dtype, device=like.device)


def as_output(values: Tensor) -> np.ndarray:
    return values.detach().cpu().double().numpy()


def is_periodic(pbc: Sequence[bool]) -> bool:
    if any(pbc) and not all(pbc):
        raise ValueError(f"pbc must be true along all axes or none, got {list(pbc)}")
    return all(pbc)
