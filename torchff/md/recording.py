"""Finds the operator calls that a built-in term makes, so that steps can repeat them directly."""

from __future__ import annotations

import copy
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ..terms import PME, Term
from ..terms.pairs import DEFAULT_SKIN, PairTerm

_TWIN = "_and_gradients"
# The CPU prunes a list as it goes, so over many steps a skin wider than the default pays.
_CPU_SKIN = 0.22


class Recording(NamedTuple):
    search: list[Any] | None  # the arguments of `refresh_cluster_list`
    energies: list[tuple[str, list[Any]]]  # operators' names and arguments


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


def record(stand_in: Term, coords: Tensor, box: Tensor | None) -> Recording:
    """Runs no kernel. The arguments are the very tensors that the term passes."""
    with torch.no_grad(), _Recorder() as recorder:
        stand_in.evaluate_batch(coords, box, True, None)
    return Recording(recorder.search, recorder.energies)


def record_search(stand_in: PairTerm, coords: Tensor, box: Tensor | None) -> list[Any]:
    """For a term whose other calls cannot be recorded."""
    with torch.no_grad(), _Recorder() as recorder:
        stand_in.clusters(coords, stand_in.own_box(box))
    assert recorder.search is not None
    return recorder.search


class _Recorder(TorchFunctionMode):
    def __init__(self) -> None:
        super().__init__()
        self.search: list[Any] | None = None
        self.energies: list[tuple[str, list[Any]]] = []

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        library, _, name = getattr(func, "_qualified_op_name", "").partition("::")
        if library != "torchff":
            return func(*args, **(kwargs or {}))
        assert not kwargs
        if name == "refresh_cluster_list":
            self.search = list(args)
            return args[0].new_empty(1, dtype=torch.uint8)
        assert name.endswith(_TWIN)
        self.energies.append((name.removesuffix(_TWIN), list(args[1:])))
        return [args[1].new_zeros(())] * 2
