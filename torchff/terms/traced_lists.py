"""Keeps a term's cluster list while the term runs as a compiled or exported graph.

A graph holds no Python state. So an operator keeps the list, for as long as the memory of the
term's `exclusions` lives. That only finds the list: the search still checks every value.
"""

from __future__ import annotations

import weakref
from typing import Any

import torch
from torch import Tensor

from .. import ops
from .lists import KeptLists

_kept: weakref.WeakKeyDictionary[Any, KeptLists] = weakref.WeakKeyDictionary()


@torch.library.custom_op("torchff::_kept_cluster_list", mutates_args=())
def kept_cluster_list(
    coords: Tensor,
    box: Tensor | None,
    cutoff: float,
    skin: float,
    exclusions: Tensor,
    leading: Tensor | None,
    offsets: Tensor | None = None,
) -> Tensor:
    if coords is None or exclusions is None:  # which the dispatcher lets through
        raise ValueError("coords and exclusions must be tensors, got None")

    def refresh(previous: Tensor | None) -> Tensor:
        return ops.cluster_list(coords, box, cutoff, skin, exclusions, previous, leading, offsets)

    lists = _kept.setdefault(exclusions.untyped_storage(), KeptLists())
    return lists.refreshed(coords, refresh).clone()  # a graph may reuse a result's memory


@kept_cluster_list.register_fake
def _(coords: Tensor, *_: Any) -> Tensor:
    return coords.new_empty(torch.library.get_ctx().new_dynamic_size(), dtype=torch.uint8)
